"""A file or folder behind Hadoop, with the methods of a `Path`.

The driver calls the very file system that Spark's tasks use, so credentials, endpoints and encryption are set once.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

from qdup_spark.errors import Unavailable, UserError

_BLOCK_BYTES = 1 << 20
_OBJECT_STORES = ("s3", "s3a", "gs", "oss")
"""Where a file appears whole when it is closed, and a rename is a copy."""
_ABSENT = ("java.io.FileNotFoundException", "org.apache.hadoop.fs.ParentNotDirectoryException")
_MISTAKES = {
    "AccessDenied": "Check the credentials, and what they may do there",
    "NoAuthWithAWS": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or Spark's spark.hadoop.fs.s3a.* settings",
    "AccessControl": "Check what this user may do there",
    "UnknownStore": "Check the bucket's name and the endpoint",
    "UnsupportedFileSystem": "Check the scheme (S3 is s3a://), and that Spark has its connector's jars",
    "ClassNotFound": "Start Spark with the jars of this file system's connector",
}


def running_spark() -> Any:
    """The `SparkContext` of this process, or None. Imports nothing."""
    pyspark = sys.modules.get("pyspark")
    return pyspark and pyspark.SparkContext._active_spark_context


@dataclass(frozen=True, order=True)
class Remote:
    scheme: str
    authority: str
    path: PurePosixPath

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=self.path / name)

    @property
    def parent(self) -> Self:
        return replace(self, path=self.path.parent)

    @property
    def parents(self) -> list[Self]:
        return [replace(self, path=parent) for parent in self.path.parents]

    @property
    def parts(self) -> tuple[str, ...]:
        return (f"{self.scheme}://{self.authority}", *self.path.parts[1:])

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def stem(self) -> str:
        return self.path.stem

    @property
    def suffix(self) -> str:
        return self.path.suffix

    def exists(self) -> bool:
        with self._hadoop() as (_, files, path):
            return bool(files.exists(path))

    def is_dir(self) -> bool:
        with self._hadoop() as (_, files, path):
            return bool(files.isDirectory(path))

    def is_file(self) -> bool:
        with self._hadoop() as (_, files, path):
            return bool(files.isFile(path))

    def size(self) -> int:
        with self._hadoop() as (_, files, path):
            return int(files.getFileStatus(path).getLen())

    def modified(self) -> float:
        with self._hadoop() as (_, files, path):
            return float(files.getFileStatus(path).getModificationTime() / 1000)

    def iterdir(self) -> list[Self]:
        return self.glob("*")

    def glob(self, pattern: str) -> list[Self]:
        """The folder's own entries that match."""
        try:
            with self._hadoop() as (hadoop, files, path):
                return [
                    self / entry.getPath().getName() for entry in files.listStatus(path, hadoop.GlobFilter(pattern))
                ]
        except FileNotFoundError:
            return []

    def file_sizes(self) -> dict[str, int]:
        """Of all files below this folder, by relative path."""
        sizes = {}
        with self._hadoop() as (_, files, path):
            entries = files.listFiles(path, True)
            while entries.hasNext():
                entry = entries.next()
                sizes[str(PurePosixPath(entry.getPath().toUri().getPath()).relative_to(self.path))] = entry.getLen()
        return sizes

    def open(self, mode: Literal["rb"]) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), _BLOCK_BYTES)

    def read_bytes(self, attempts: int = 5) -> bytes:
        """For small files."""
        try:
            with self._hadoop() as (_, files, path), closing(files.open(path)) as stream:
                return bytes(stream.readAllBytes())
        except Unavailable as error:
            if attempts == 1 or "RemoteFileChangedException" not in str(error):  # Replaced between two requests.
                raise
            return self.read_bytes(attempts - 1)

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def write_bytes(self, content: bytes) -> None:
        """Others may see a part of it. `put_file` replaces a file in one step."""
        with self._hadoop() as (_, files, path):
            stream = files.create(path, True)
            for start in range(0, len(content), _BLOCK_BYTES):
                stream.write(content[start : start + _BLOCK_BYTES])
            stream.close()

    def write_text(self, text: str, encoding: str = "utf-8") -> None:
        self.write_bytes(text.encode(encoding))

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        with self._hadoop() as (_, files, path):
            files.mkdirs(path)

    def unlink(self, missing_ok: bool = True) -> None:
        """A folder too, with all that it holds."""
        with self._hadoop() as (_, files, path):
            files.delete(path, True)

    def download(self, target: Path) -> None:
        with self._hadoop() as (hadoop, files, path):
            files.copyToLocalFile(False, path, hadoop.Path("file", "", str(target)), True)

    def copy_from(self, source: "Path | Remote") -> None:
        """A file or a folder, which streams through the driver's JVM."""
        with self._hadoop() as (hadoop, files, path):
            if isinstance(source, Path):
                origin = hadoop.Path("file", "", str(source.absolute()))
                origin_files = hadoop.FileSystem.getLocal(files.getConf()).getRaw()
            else:
                origin = hadoop.Path(source.scheme, source.authority, str(source.path))
                origin_files = origin.getFileSystem(files.getConf())
            hadoop.FileUtil.copy(origin_files, origin, files, path, False, True, files.getConf())

    def replace_with(self, source: Path, scratch: "Remote") -> None:
        """Makes this file a copy of a local one, in one step."""
        if self.scheme in _OBJECT_STORES:
            with self._hadoop() as (hadoop, files, path):
                files.copyFromLocalFile(False, True, hadoop.Path("file", "", str(source.absolute())), path)
            return
        (draft := scratch / self.name).copy_from(source)
        with self._hadoop() as (hadoop, files, path):
            overwrite = running_spark()._gateway.new_array(hadoop.Options.Rename, 1)
            overwrite[0] = hadoop.Options.Rename.OVERWRITE
            context = hadoop.FileContext.getFileContext(files.getUri(), files.getConf())
            context.rename(hadoop.Path(draft.scheme, draft.authority, str(draft.path)), path, overwrite)

    @contextmanager
    def _hadoop(self) -> Iterator[tuple[Any, Any, Any]]:
        """Hadoop's `fs` package, and this place's file system and path."""
        context = running_spark()
        if context is None:
            raise UserError(f"{self} is reached through Spark, but no Spark session is running. Start one first.")
        with self._explained():
            hadoop = context._jvm.org.apache.hadoop.fs
            path = hadoop.Path(self.scheme, self.authority, str(self.path))
            yield hadoop, path.getFileSystem(context._jsc.hadoopConfiguration()), path

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from py4j.protocol import Py4JJavaError

        try:
            yield
        except Py4JJavaError as error:
            said = str(error.java_exception.toString()).partition("\n")[0].rstrip(".")[:400]
            if said.startswith(_ABSENT) or said.endswith("(is not a directory)"):  # HDFS, for a path below a file.
                raise FileNotFoundError(f"{self} does not exist") from None
            for kind, fix in _MISTAKES.items():
                if f"{kind}Exception" in said:
                    raise UserError(f"Cannot use {self}: {said}. {fix}.") from None
            raise Unavailable(f"{self} is out of reach: {said}. Check that it is up and has room.") from None


class _Reader(io.RawIOBase):
    """Never asks for a byte past the end, which Hadoop's file systems answer in different ways."""

    def __init__(self, file: Remote) -> None:
        self.name, self._file, self._position, self._stream = str(file), file, 0, None
        with file._hadoop() as (_, files, path):
            status = files.getFileStatus(path)
            if status.isDirectory():
                raise IsADirectoryError(f"{file} is a folder")
            self._size: int = status.getLen()
            self._stream = files.open(path)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(f"{self.name} is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position, 4 * _BLOCK_BYTES)
        if count <= 0:
            return 0
        stream: Any = self._stream
        with self._file._explained():
            stream.seek(self._position)
            block = stream.readNBytes(count)
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        super().close()
        if stream is not None and running_spark():  # A reader that an error left open may outlive the session.
            stream.close()
