"""The cluster, in a network of its own, and a local run to compare it with."""

import ctypes
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from qdup_spark.spark.jars import s3a_jars
from tests.cluster.harness import EXAMPLES, TEST, TICKETS, TRAIN
from tests.cluster.servers import running

_NEW_NETWORK = 0x40000000


@contextmanager
def without_network():
    """Moves this thread, and whatever it starts, to a network of its own that has only loopback."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original:
        if libc.unshare(_NEW_NETWORK):
            pytest.skip("A network of the test's own needs root.")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(original.fileno(), _NEW_NETWORK) == 0


@pytest.fixture(scope="module")
def local_features(tmp_path_factory):
    """Also fills the driver's cache, while there is a network."""
    output = tmp_path_factory.mktemp("local") / "features"
    inputs = [word for name in ("train", "test") for word in ("--input", EXAMPLES[name])]
    subprocess.run([Path(sys.executable).with_name("qdup"), "featurize", *inputs, "--output", output], check=True)
    s3a_jars({})
    return pd.read_parquet(output)


@pytest.fixture(scope="module")
def cluster(local_features, tmp_path_factory):
    with without_network(), running(tmp_path_factory.mktemp("servers"), bare=True) as started:
        for uri, path in zip((TRAIN, TEST, TICKETS), EXAMPLES.values(), strict=True):
            started.s3.write(uri, path.read_bytes())
        yield started
