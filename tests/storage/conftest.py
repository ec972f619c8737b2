import shutil
import subprocess
from uuid import uuid4

import pytest

from qdup_spark.storage import locate
from tests.storage.hdfs import running_hdfs


@pytest.fixture
def bucket(s3, spark):
    """A new folder on the S3 server."""
    return locate(s3.root) / f"{uuid4().hex[:8]} é"


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    if not shutil.which("mvn"):
        pytest.skip("needs Maven to fetch Hadoop's servers")
    with running_hdfs(tmp_path_factory.mktemp("hdfs")) as address:
        yield address


@pytest.fixture
def hdfs_folder(hdfs, spark):
    return locate(hdfs) / f"{uuid4().hex[:8]} é"


@pytest.fixture(params=["disk", *(pytest.param(name, marks=pytest.mark.full) for name in ("s3", "hdfs"))])
def root(request):
    return request.getfixturevalue({"disk": "tmp_path", "s3": "bucket", "hdfs": "hdfs_folder"}[request.param])


@pytest.fixture
def small_disk():
    """Wraps a command so that, for it alone, a folder is a file system of this size."""

    def wrap(folder, size, *command):
        mounting = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
        return ["unshare", "-Urm", "sh", "-c", mounting, *map(str, (folder, *command))]

    if not shutil.which("unshare") or subprocess.run(wrap("/mnt", "4k", "true"), capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs in a user namespace")
    return wrap
