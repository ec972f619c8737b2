"""Finds the files of an input and opens them, whatever their compression and encoding."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from qdup_spark.errors import UserError

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
_BLOCK_BYTES = 1 << 18


def local_path(path: str | Path) -> Path:
    text = str(path).removeprefix("file://")
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", text):
        raise UserError(
            f"{path} is not on a local or mounted file system. Copy or mount it, "
            "or use the Python API, which takes and returns any Spark DataFrame."
        )
    return Path(text).expanduser()


def input_files(path: str) -> list[Path]:
    """The files that a file name, folder or glob stands for, with `part2` before `part10`."""
    root = local_path(path)
    matches = [root] if root.exists() else [Path(match) for match in glob.glob(str(root), recursive=True)]  # noqa: PTH207
    if not matches:
        raise UserError(f"{path} does not exist. Check the path; it is read from {Path.cwd()}.")
    files = {file for match in matches if match == root or not _hidden(match.name) for file in _files_under(match)}
    if not files:
        raise UserError(f"{path} holds no files to read. Name a file, or a folder of tables.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() else []
    return [file for child in path.iterdir() if not _hidden(child.name) for file in _files_under(child)]


def _hidden(name: str) -> bool:
    """Markers such as `_SUCCESS`, checksums, `__MACOSX` and Excel's lock files."""
    return name.startswith((".", "_", "~$"))


@contextmanager
def reading(file: Path | str) -> Iterator[None]:
    """Reports a damaged or unreadable file as the user's to fix."""
    try:
        yield
    except _DAMAGE as error:
        raise UserError(f"{file} cannot be read: {error}. Check that it is whole, and is what its name says.") from None


def content_suffix(file: Path) -> str:
    """The suffix of the table inside any compression: `.csv` for `train.csv.gz`."""
    suffix = file.suffix.lower()
    if suffix == ".zip":
        with reading(file), zipfile.ZipFile(file) as archive:
            return Path(_only_member(archive)).suffix.lower()
    return Path(file.stem).suffix.lower() if suffix in _DECOMPRESSORS else suffix


def _only_member(archive: zipfile.ZipFile) -> str:
    members = [item for item in archive.infolist() if not item.is_dir() and not _hidden(Path(item.filename).name)]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:5]) or "none"
        raise UserError(f"{archive.filename} must hold one file, but holds: {names}. Unzip it and name the table.")
    if members[0].flag_bits & 1:
        raise UserError(f"{archive.filename} is protected by a password. Unzip it and name the table.")
    return members[0].filename


@contextmanager
def open_bytes(file: Path) -> Iterator[IO[bytes]]:
    with reading(file):
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive, archive.open(_only_member(archive)) as member:
                yield member
        else:
            with _DECOMPRESSORS.get(file.suffix.lower(), open)(file, "rb") as stream:
                yield stream


@contextmanager
def open_text(file: Path, encoding: str) -> Iterator[IO[str]]:
    """Undecodable bytes become lone surrogates, so that the row that holds them can be named."""
    with open_bytes(file) as stream:
        yield io.TextIOWrapper(stream, re.sub(r"(?i)^utf-?8$", "utf-8-sig", encoding), errors="surrogateescape")


def detect_encoding(file: Path) -> str:
    with open_bytes(file) as stream:
        # The first accent may come a million rows in.
        blocks = iter(lambda: stream.read(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not sample.startswith(codecs.BOM_UTF32_LE):
        return "utf-16"
    text = sample.decode("utf-8", "replace")
    wide = sample.count(0) > len(sample) / 4
    # A few broken characters in UTF-8 are malformed rows, not a reason to garble all the others.
    if not wide and 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    candidates = ["utf_16_le", "utf_16_be", "utf_32"] if wide else ["cp1252"]
    match = charset_normalizer.from_bytes(sample, cp_isolation=candidates, threshold=0.5).best()
    if match is None:
        raise UserError(
            f"{file} is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8 CSV, or name its encoding, as in --set input.encoding=gbk."
        )
    return match.encoding
