"""What the readers of all formats hand over: records, and rows that are malformed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qdup_spark.errors import UserError

Cells = list[str]
Record = tuple[int, Cells, str]
"""The line or row where it starts, its cells, and its text as the file has it."""


class NoRows(UserError):
    """An input that is there, but empty."""


class BadRow(NamedTuple):
    file: str
    row: int
    """The line of a text file, or the row of a sheet or a Parquet input, from 1."""
    cause: str
    text: str


Reject = Callable[[BadRow], None]
"""Stops the run, or sets the row aside."""


@dataclass
class CountedReject:
    reject: Reject
    count: int = 0

    def __call__(self, row: BadRow) -> None:
        self.count += 1
        self.reject(row)


@dataclass(frozen=True)
class Rows:
    """The data rows of one file, each as wide as `names`."""

    names: list[str]
    records: Iterator[Record]
    title_rows: int = 0
