"""Finds the files of an input."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from qdup_spark.errors import UserError
from qdup_spark.io.files import is_hidden
from qdup_spark.io.records import NoRows
from qdup_spark.storage import Location, Remote, locate, published
from qdup_spark.storage.versions import MARKER, VERSIONS

_WILDCARD = re.compile(r"[*?\[]")


def input_files(path: str | Location) -> list[Location]:
    """The files that a file name, folder or glob stands for, with `part2` before `part10`."""
    root = locate(path)
    fixed, pattern = split_pattern(root)
    if not (matches := list(_matches(fixed, pattern))):
        where = f"; it is read from {Path.cwd()}" if isinstance(root, Path) else ""
        raise UserError(f"{path} does not exist. Check the path{where}.")
    files = {file for match in matches for file in _files_under(_current(match))}
    if not files:
        raise NoRows(f"{path} holds no files to read. Name a file, or a folder of tables.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def split_pattern(place: Location) -> tuple[Location, Sequence[str]]:
    """The folder before the first wildcard, and the names after it. A name that exists is never a pattern."""
    fixed = place
    while _WILDCARD.search(str(fixed)) and fixed != fixed.parent and not fixed.exists():
        fixed = fixed.parent
    return fixed, place.parts[len(fixed.parts) :]


def _current(place: Location) -> Location:
    """Paths stay as the user spelt them, except in an output that has versions."""
    found = published(place)
    return found if VERSIONS in found.parts else place


def _matches(place: Location, pattern: Sequence[str]) -> Iterator[Location]:
    if not pattern:
        if _current(place).exists():
            yield place
    elif not _WILDCARD.search(pattern[0]):
        yield from _matches(place / pattern[0], pattern[1:])
    elif (folder := _current(place)).is_dir():
        is_deep = pattern[0] == "**"
        if is_deep:
            yield from _matches(folder, pattern[1:])
        for child in folder.iterdir():
            if not is_hidden(child.name) and fnmatchcase(child.name, pattern[0]):
                yield from _matches(child, pattern if is_deep else pattern[1:])


def _files_under(place: Location) -> list[Location]:
    if not place.is_dir():
        return [place] if place.is_file() else []
    if isinstance(place, Remote):  # One listing, not a request for each file.
        paths = [name.split("/") for name in place.file_sizes()]
        seen = [place / "/".join(path) for path in paths if not any(map(is_hidden, path[:-1]))]
        outputs = [file.parent for file in seen if file.name == MARKER]
        versions = [folder for output in outputs if (folder := _current(output)) != output]
        return [*(file for file in seen if not is_hidden(file.name)), *chain.from_iterable(map(_files_under, versions))]
    return [file for child in place.iterdir() if not is_hidden(child.name) for file in _files_under(child)]
