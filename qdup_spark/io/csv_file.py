"""Writes one CSV file whole, safe to open in a spreadsheet, and never over a file of the user's. No Spark.

A CSV file has no room for a marker, so a hidden folder beside it holds a receipt, named by the file's digest.
"""

import codecs
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from qdup_spark.errors import UserError
from qdup_spark.io.catalog import is_table
from qdup_spark.io.finding import input_files
from qdup_spark.storage import Location, output_path, put_file, remove, scratch_beside
from qdup_spark.storage.editable import file_digest
from qdup_spark.storage.locations import resolve, size
from qdup_spark.storage.scratch import driver_scratch, is_alone

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_csv_output(path: str | Location, inputs: Sequence[str] = ()) -> None:
    """Refuses a path unless it is free, empty or just as this product wrote it, and is none of the `inputs`."""
    target = output_path(path)
    if not target.exists():
        return
    if not target.is_file():
        raise UserError(f"{path} is not a plain file. Name a CSV file to write, such as predictions.csv.")
    if any(_is_same(target, file) for name in inputs if not is_table(name) for file in input_files(name)):
        raise UserError(f"{path} is an input of this run. Choose another name for the output.")
    if size(target) and not (_receipts(target) / file_digest(target)).exists():
        raise UserError(
            f"{path} exists, and qdup did not write it or it has changed since. Remove it, or choose another name."
        )


def write_batches(
    path: str | Location, batches: Iterable[pa.RecordBatch], names: Sequence[str], in_draft: bool = False
) -> None:
    """A file `in_draft` is part of a folder that is being published, and needs no receipt."""
    target = output_path(path)
    with scratch_beside(target) as scratch, driver_scratch(scratch) as local:
        draft = _write_draft(local, batches, names)
        if not in_draft:
            check_csv_output(path)  # The work may have taken hours.
            _renew_receipts(target, file_digest(draft))
        put_file(draft, target, scratch)


def _write_draft(folder: Path, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Path:
    plain, marked, all_ascii = folder / "plain.csv", folder / "marked.csv", True
    header = [pa.array([name]) for name in names]
    with plain.open("wb") as file:
        for columns in chain([header], (batch.columns for batch in batches if batch.num_rows)):
            text = _lines(columns)
            all_ascii &= text.isascii()
            file.write(text)
    if all_ascii:
        return plain
    # Excel reads UTF-8 only after a byte-order mark, which some graders choke on.
    with plain.open("rb") as source, marked.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        shutil.copyfileobj(source, file)
    return marked


def _renew_receipts(target: Location, digest: str) -> None:
    """Keeps those of the present file and of other runs' drafts, as any of them may be the file that stays."""
    folder = _receipts(target)
    earlier: list[Location] = list(folder.glob("*"))
    if len(earlier) > 1 and is_alone(target):
        present = file_digest(target) if target.exists() else None
        for receipt in earlier:
            if receipt.name != present:
                remove(receipt)
    folder.mkdir(exist_ok=True)
    (folder / digest).write_text("")


def _receipts(target: Location) -> Location:
    return target.parent / f".{target.name}.receipts"


def _is_same(target: Location, file: Location) -> bool:
    return target.samefile(file) if isinstance(target, Path) and isinstance(file, Path) else target == resolve(file)


def _lines(columns: Sequence[pa.Array]) -> bytes:
    """Arrow's own CSV writer quotes every text, which a Kaggle submission's ids must not be."""
    lines = pc.binary_join_element_wise(*map(_cells, columns), ",")
    return ("\n".join(line or '""' for line in lines.to_pylist()) + "\n").encode()


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Some spreadsheets split at semicolons or tabs, which would start a new cell.
    return pc.if_else(pc.match_substring_regex(text, r'[",;\t\r\n]'), quoted, text)
