"""Opens any table, of any format, as a stream of Arrow batches. No Spark."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.catalog import is_table, snapshot
from qdup_spark.io.delimited import delimited_records
from qdup_spark.io.files import content_suffix, open_bytes
from qdup_spark.io.finding import input_files, split_pattern
from qdup_spark.io.header import split_header
from qdup_spark.io.json_lines import json_rows
from qdup_spark.io.names import distinct, fill_blanks, listing
from qdup_spark.io.parquet import ParquetInput
from qdup_spark.io.records import BadRow, CountedReject, NoRows, Record, Reject, Rows
from qdup_spark.io.workbook import sheet_records
from qdup_spark.storage import Location, locate

_BATCH_CHARACTERS = 2 << 20
_UNDECODED = re.compile("[\ud800-\udfff]")

Check = Callable[["Batch"], dict[int, str]]
"""Finds a batch's malformed rows: each one's index, and the cause with its fix."""


@dataclass(frozen=True)
class Batch:
    file: str
    columns: list[pa.Array]
    numbers: Sequence[int]
    """Each row's line or row in the file."""
    texts: Sequence[str] | None = None
    """Each row as a text file has it."""

    def bad_row(self, index: int, cause: str) -> BadRow:
        text = self.texts[index] if self.texts else "\t".join(str(column[index]) for column in self.columns)
        return BadRow(self.file, self.numbers[index], cause, text)


@dataclass
class Table:
    """One input. Its batches can be read once."""

    path: str
    names: list[str]
    """As the user gave them, so they may repeat. A column without a name is `column_N`."""
    settings: InputSettings
    reject: CountedReject
    batches: Iterator[Batch] = field(default_factory=lambda: iter(()))
    title_rows: int = 0
    parquet: ParquetInput | None = None

    @property
    def set_aside(self) -> int:
        """The malformed rows so far."""
        return self.reject.count

    def require_rows(self, kept: int) -> None:
        """Call it once the file of malformed rows is written, which the message points to."""
        if not kept:
            fault = f"{self.path} holds no rows that can be read"
            if self.set_aside:
                raise UserError(f"{fault}. See {self.settings.bad_rows} for the causes.")
            raise NoRows(f"{fault}. Check that it is the right file.")

    def checked(self, check: Check = lambda batch: {}) -> Iterator[list[pa.Array]]:
        """The columns of each batch, less the malformed rows, which go to `reject`."""
        for batch in self.batches:
            causes = check(batch) | self._overlong(batch)
            for index in sorted(causes):
                self.reject(batch.bad_row(index, causes[index]))
            if causes:
                keep = pa.array([index not in causes for index in range(len(batch.numbers))])
                yield [column.filter(keep) for column in batch.columns]
            else:
                yield batch.columns

    def _overlong(self, batch: Batch) -> dict[int, str]:
        limit = self.settings.max_field_characters
        return {
            index: overlong_cause(name, limit)
            for name, column in zip(self.names, batch.columns, strict=True)
            if column.nbytes > limit and (pa.types.is_string(column.type) or pa.types.is_large_string(column.type))
            for index in pc.indices_nonzero(pc.greater(pc.utf8_length(column), limit)).to_pylist()
        }


def overlong_cause(column: str, limit: int) -> str:
    return f"'{column}' is over {limit:,} characters long. Shorten it, or raise --set input.max_field_characters=N"


def stop_at(row: BadRow) -> None:
    raise UserError(f"{row.file}, row {row.row}: {row.cause}. --bad-rows FILE sets such rows aside instead.")


def open_table(
    path: str,
    settings: InputSettings,
    expected: Collection[str] = (),
    reject: Reject = stop_at,
    scratch: Location | None = None,
) -> Table:
    """Opens a file, folder or glob, or with `scratch` a catalog table. `expected` names help to find the header."""
    root = snapshot(path, settings.where, scratch) if scratch and is_table(path) else locate(path)
    files, reject = input_files(root), CountedReject(reject)
    if _is_parquet(files[0]):
        parquet = ParquetInput(files, split_pattern(root)[0], path)
        batches = (Batch(path, columns, numbers) for columns, numbers in parquet.batches())
        return Table(path, fill_blanks(parquet.schema.names), settings, reject, batches, parquet=parquet)

    filled = _filled(files, settings, expected, reject)
    first_file, first = next(filled)
    table = Table(path, fill_blanks(first.names), settings, reject, title_rows=first.title_rows)

    def text_batches() -> Iterator[Batch]:
        yield from _batches(str(first_file), first.records, range(len(table.names)), reject)
        for file, rows in filled:
            table.title_rows += rows.title_rows
            yield from _batches(str(file), rows.records, _order(table.names, first_file, rows.names, file), reject)

    table.batches = text_batches()
    return table


def _is_parquet(file: Location) -> bool:
    with open_bytes(file) as stream:
        return stream.read(4) == b"PAR1" or file.suffix.lower() == ".parquet"


def _filled(
    files: list[Location], settings: InputSettings, expected: Collection[str], reject: Reject
) -> Iterator[tuple[Location, Rows]]:
    """Passes over empty files, such as that of a day with nothing new, unless all are."""
    empty = 0
    for file in files:
        try:
            rows = _open_rows(file, settings, expected, reject)
        except NoRows:
            if (empty := empty + 1) == len(files):
                raise
        else:
            yield file, rows


def _open_rows(file: Location, settings: InputSettings, expected: Collection[str], reject: Reject) -> Rows:
    suffix = content_suffix(file)
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".tar", ".tgz", ".7z", ".parquet"):
        raise UserError(f"{file}: a {suffix} file cannot be read here. Save or unpack it as a CSV or .xlsx file.")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return json_rows(file, settings, reject)
    is_sheet = suffix in (".xlsx", ".xlsm")
    records = sheet_records(file, settings.sheet) if is_sheet else delimited_records(file, settings, reject)
    return split_header(str(file), records, settings.header, expected, reject, ragged=is_sheet)


def _order(names: list[str], first: Location, other_names: list[str], other: Location) -> list[int]:
    """Where each of the first file's columns is in another file of the same input."""
    ours, theirs = ([name.lower() for name in distinct(fill_blanks(given))] for given in (names, other_names))
    if sorted(ours) != sorted(theirs):
        raise UserError(
            f"{other} has other columns ({listing(fill_blanks(other_names))}) than {first} ({listing(names)}). "
            "Give them as separate inputs, or pick the files with a pattern such as 'folder/*.csv'."
        )
    return [theirs.index(name) for name in ours]


def _batches(file: str, records: Iterator[Record], order: Sequence[int], reject: Reject) -> Iterator[Batch]:
    held: list[Record] = []
    size = 0
    for record in records:
        number, cells, text = record
        # A JSON escape can spell half a character in ASCII.
        if (not text.isascii() or "\\u" in text) and _UNDECODED.search("".join(cells)):
            cause = "it holds a broken character. Retype it, or name the file's encoding with --set input.encoding=NAME"
            reject(BadRow(file, number, cause, text.encode("utf-8", "backslashreplace").decode()))
            continue
        held.append(record)
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield _batch(file, held, order)
            held, size = [], 0
    if held:
        yield _batch(file, held, order)


def _batch(file: str, records: list[Record], order: Sequence[int]) -> Batch:
    columns = [pa.array([cells[index] for _, cells, _ in records], pa.string()) for index in order]
    return Batch(file, columns, [number for number, _, _ in records], [text for _, _, text in records])
