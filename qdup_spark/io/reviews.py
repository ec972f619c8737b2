"""Reads what people hand back to `dedupe`: reviewed pairs, and the ids of rows to remove. No Spark."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import xxhash

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.labels import Labels, NotALabel
from qdup_spark.io.names import find_column, listing
from qdup_spark.io.records import BadRow, NoRows
from qdup_spark.io.tables import open_table
from qdup_spark.schema import HASH1, HASH2, LABEL, QUESTION1, QUESTION2
from qdup_spark.storage import Location

PAIR = "pair"
ORIGIN = "origin"
MOST_LABELS = 100_000
_MOST_IDS = 1_000_000
_PAIR_CODE = re.compile(r"p([0-9a-f]{16})-([0-9a-f]{16})", re.IGNORECASE)


def pair_code(first: int, second: int) -> str:
    """Names two texts by their hashes, in a form that no spreadsheet takes for a number or a date."""
    return f"p{first % 2**64:016x}-{second % 2**64:016x}"


def read_reviews(paths: Sequence[str]) -> pd.DataFrame:
    """Each labelled pair once: its two texts' hashes, its label and where that stands. A later file overrules."""
    found: dict[tuple[int, int], tuple[int, str]] = {}
    for path in paths:
        own: dict[tuple[int, int], tuple[int, str]] = {}
        for hashes, label, origin in _labelled(str(path)):
            if own.setdefault(hashes, (label, origin))[0] != label:
                raise UserError(f"{origin} gives a pair the opposite label of {own[hashes][1]}. Correct one of them.")
            if len(found) + len(own) > MOST_LABELS:
                raise UserError(f"--labels takes up to {MOST_LABELS:,} pairs. Train a model on them instead.")
        if not own:
            raise UserError(f"{path} has no label in its {LABEL} column. Fill in 1 or 0, and save it.")
        found |= own
    return pd.DataFrame([(*key, *value) for key, value in found.items()], columns=[HASH1, HASH2, LABEL, ORIGIN])


def _refuse(row: BadRow) -> None:
    """With no word of `--bad-rows`, which is for the corpus."""
    raise UserError(f"{row.file}, row {row.row}: {row.cause}.")


def _labelled(path: str) -> Iterator[tuple[tuple[int, int], int, str]]:
    settings = InputSettings()  # The options describe the corpus, which another program may have written.
    table, labels = open_table(path, settings, [PAIR, QUESTION1, QUESTION2, LABEL], _refuse), Labels(settings)
    code, first, second, label = (find_column(table.names, name, path) for name in (PAIR, QUESTION1, QUESTION2, LABEL))
    if label is None or (code is None and None in (first, second)):
        raise UserError(
            f"{path} needs the columns {LABEL} and {PAIR}, as in review.csv, or else {QUESTION1} and {QUESTION2}. "
            f"Its columns are {listing(table.names)}."
        )
    for batch in table.batches:
        for number, *cells in zip(batch.numbers, *(column.to_pylist() for column in batch.columns), strict=True):
            origin = f"{path}, row {number}"
            try:
                if (value := labels.read(cells[label])) is None:
                    continue
            except NotALabel:
                raise UserError(f"{origin}: '{cells[label]}' is not a label. Use 1, 0, yes, no or nothing.") from None
            given = "" if code is None else str(cells[code] or "").strip()
            if match := _PAIR_CODE.fullmatch(given):
                hashes = [int(part, 16) for part in match.groups()]
            elif given or first is None or second is None:
                raise UserError(f"{origin}: '{given[:40]}' is no {PAIR} code. Leave that column as it was written.")
            else:  # As Spark hashes a text.
                hashes = [xxhash.xxh64_intdigest(str(cells[side] or "").encode(), 42) for side in (first, second)]
            low, high = sorted((item + 2**63) % 2**64 - 2**63 for item in hashes)
            yield (low, high), value, origin


def read_ids(path: str, id_column: str | None, scratch: Location) -> list[str]:
    """The values of the corpus's id column, or of a table's only column, which needs no header."""
    wanted = [*filter(None, [id_column]), "id"]
    try:
        table = open_table(path, InputSettings(header="no"), (), _refuse, scratch)
        if len(table.names) > 1:
            table = open_table(path, InputSettings(), wanted, _refuse, scratch)
    except NoRows:
        return []
    places = (find_column(table.names, name, path) for name in [*wanted, *["1"] * (len(table.names) == 1)])
    if (place := next((place for place in places if place is not None), None)) is None:
        raise UserError(f"{path} has no column '{wanted[0]}' of ids to remove. Its columns are {listing(table.names)}.")
    ids: list[str] = []
    for columns in table.checked():
        ids += columns[place].cast(pa.string()).drop_null().to_pylist()
        if len(ids) > _MOST_IDS:
            raise UserError(f"--remove takes up to {_MOST_IDS:,} ids. Give the rows that stay as a --full-export.")
    return ids
