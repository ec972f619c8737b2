"""Opens the files of an input, whatever their compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from qdup_spark.errors import UserError
from qdup_spark.storage import Location

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
_BLOCK_BYTES = 1 << 18


def is_hidden(name: str) -> bool:
    """Markers such as `_SUCCESS`, checksums, `__MACOSX` and Excel's lock files."""
    return name.startswith((".", "_", "~$"))


@contextmanager
def reading(file: Location | str) -> Iterator[None]:
    """Reports a damaged or unreadable file as the user's to fix."""
    try:
        yield
    except _DAMAGE as error:
        raise UserError(f"{file} cannot be read: {error}. Check that it is whole, and is what its name says.") from None


def content_suffix(file: Location) -> str:
    """The suffix of the table inside any compression: `.csv` for `train.csv.gz`."""
    suffix = file.suffix.lower()
    if suffix == ".zip":
        with reading(file), file.open("rb") as stored, zipfile.ZipFile(stored) as archive:
            return Path(_only_member(archive)).suffix.lower()
    return Path(file.stem).suffix.lower() if suffix in _DECOMPRESSORS else suffix


def _only_member(archive: zipfile.ZipFile) -> str:
    members = [item for item in archive.infolist() if not item.is_dir() and not is_hidden(Path(item.filename).name)]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:5]) or "none"
        raise UserError(f"{archive.filename} must hold one file, but holds: {names}. Unzip it and name the table.")
    if members[0].flag_bits & 1:
        raise UserError(f"{archive.filename} is protected by a password. Unzip it and name the table.")
    return members[0].filename


@contextmanager
def open_bytes(file: Location) -> Iterator[IO[bytes]]:
    with reading(file), file.open("rb") as stored:
        if file.suffix.lower() == ".zip":
            with zipfile.ZipFile(stored) as archive, archive.open(_only_member(archive)) as member:
                yield member
        else:
            with _DECOMPRESSORS.get(file.suffix.lower(), nullcontext)(stored) as stream:
                yield stream


@contextmanager
def open_text(file: Location, encoding: str) -> Iterator[IO[str]]:
    """Undecodable bytes become lone surrogates, so that the row that holds them can be named."""
    with open_bytes(file) as stream:
        yield io.TextIOWrapper(stream, re.sub(r"(?i)^utf-?8$", "utf-8-sig", encoding), errors="surrogateescape")


def detect_encoding(file: Location) -> str:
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
