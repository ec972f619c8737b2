"""Local copies of remote outputs. With no Spark running, S3 is read through Arrow and the `AWS_*` variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.storage.locations import Location, resolve
from qdup_spark.storage.remote import Remote, running_spark
from qdup_spark.storage.scratch import temporary_folder
from qdup_spark.storage.versions import published

WITHOUT_SPARK = ("s3", "s3a")
"""The schemes that `local_copy` reaches with no JVM."""


def local_copy(location: str | Location, inner: str | None = None) -> Path:
    """A file, or the current files of an output, on this machine: a download lasts until the process ends.

    Where the location holds something named `inner`, that is taken instead.
    """
    place = resolve(location)
    if isinstance(place, Remote) and place.scheme in WITHOUT_SPARK and not running_spark():
        place = _InBucket(place.scheme, place.authority, place.path)
    found = published(place / inner) if inner else None
    source = found if found and found.exists() else published(place)
    if isinstance(source, Path):
        return source
    if not source.exists():
        raise UserError(f"{location} does not exist. Check the path.")
    target = temporary_folder() / (place.name or "root")
    source.download(target)
    return target


class _InBucket(Remote):
    """Has only what `local_copy` needs."""

    def exists(self) -> bool:
        from pyarrow.fs import FileType

        with self._arrow() as (files, path):
            return bool(files.get_file_info(path).type != FileType.NotFound)

    def read_bytes(self, attempts: int = 1) -> bytes:
        with self._arrow() as (files, path), files.open_input_file(path) as stream:
            return bytes(stream.read())

    def download(self, target: Path) -> None:
        from pyarrow.fs import FileSelector, copy_files

        with self._arrow() as (files, path):
            found = files.get_file_info(path)
            for entry in [found] if found.is_file else files.get_file_info(FileSelector(path, recursive=True)):
                if entry.is_file:
                    copy = target / Path(entry.path).relative_to(path)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy_files(entry.path, str(copy), source_filesystem=files)

    @contextmanager
    def _arrow(self) -> Iterator[tuple[Any, str]]:
        from pyarrow.fs import S3FileSystem

        variables = os.environ.get
        endpoint = variables("AWS_ENDPOINT_URL_S3") or variables("AWS_ENDPOINT_URL")
        try:
            files = S3FileSystem(endpoint_override=endpoint, region=variables("AWS_REGION"))
            yield files, f"{self.authority}{self.path}".rstrip("/")
        except FileNotFoundError:
            raise
        except OSError as error:
            if "ACCESS_DENIED" in str(error):
                raise UserError(
                    f"Cannot use {self}: access is denied. With no Spark session, the credentials are "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and the server is AWS_ENDPOINT_URL."
                ) from None
            raise Unavailable(f"{self} is out of reach: {error}") from None
