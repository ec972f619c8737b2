"""Writes one CSV file whole, safe to open in a spreadsheet, and never over a file of the user's. No Spark.

A CSV file has no room for a marker, so a hidden receipt beside it holds a digest of what was written.
"""

import codecs
import hashlib
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from qdup_spark.errors import UserError
from qdup_spark.io.files import input_files
from qdup_spark.io.publish import output_path, scratch_beside

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def check_csv_output(path: str | Path, inputs: Sequence[str] = ()) -> None:
    """Refuses a path unless it is free, empty or just as this product wrote it, and is none of the `inputs`."""
    target = output_path(path)
    if not target.exists():
        return
    if not target.is_file():
        raise UserError(f"{path} is not a plain file. Name a CSV file to write, such as predictions.csv.")
    if any(target.samefile(file) for name in inputs for file in input_files(name)):
        raise UserError(f"{path} is an input of this run. Choose another name for the output.")
    receipt = _receipt(target)
    if target.stat().st_size and not (receipt.is_file() and _digest(target) in receipt.read_text().split()):
        raise UserError(
            f"{path} exists, and qdup did not write it or it has changed since. Remove it, or choose another name."
        )


def write_batches(path: str | Path, batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> None:
    check_csv_output(path)
    target = output_path(path)
    with scratch_beside(target) as scratch:
        draft, all_ascii = scratch / "plain.csv", True
        header = [pa.array([name]) for name in names]
        with draft.open("wb") as file:
            for columns in chain([header], (batch.columns for batch in batches if batch.num_rows)):
                text = _lines(columns)
                all_ascii &= text.isascii()
                file.write(text)
        if not all_ascii:  # Excel reads UTF-8 only after a byte-order mark, which some graders choke on.
            plain, draft = draft, scratch / "marked.csv"
            with plain.open("rb") as source, draft.open("wb") as file:
                file.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, file)
        check_csv_output(path)  # The work may have taken hours.
        receipt = _receipt(target)
        with receipt.open("a") as digests:  # Until the rename, the receipt must hold for both versions.
            digests.write(digest := f"{_digest(draft)}\n")
        draft.replace(target)
        receipt.write_text(digest)


def _receipt(target: Path) -> Path:
    return target.with_name(f".{target.name}.qdup")


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
