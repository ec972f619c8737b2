"""The files of an output that the user may edit in place. One that has been edited is never touched again."""

import hashlib
from collections.abc import Collection
from itertools import count

from qdup_spark.storage.locations import Location, is_litter, resolve


def editable_files(output: str | Location, pattern: str | None) -> list[Location]:
    found: list[Location] = list(resolve(output).glob(pattern)) if pattern else []
    files = (file for file in found if not is_litter(file.name) and file.is_file())
    return sorted(files, key=lambda file: (len(file.name), file.name))


def file_digest(file: Location) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def free_name(file: Location, taken: Collection[str]) -> str:
    """`review.csv`, or else `review-2.csv` and so on."""
    names = (f"{file.stem}-{number}{file.suffix}" if number > 1 else file.name for number in count(1))
    return next(name for name in names if name not in taken)
