"""Tells a table's title and header from its data, and checks the width of each row."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from statistics import mode

from qdup_spark.errors import UserError
from qdup_spark.io.names import listing, name_key
from qdup_spark.io.records import BadRow, Cells, NoRows, Record, Reject, Rows

_SAMPLE_ROWS = 50
_COMMON_NAMES = frozenset({"id", "testid", "question", "text", "title", "body", "label", "probability", "isduplicate"})
_NOT_A_NAME = re.compile(r"^[-+\d.,\s]+$|[.?!。？！؟]$|(\S+\s+){3}\S|.{41}", re.DOTALL)


def split_header(
    file: str, records: Iterator[Record], header: str, expected: Collection[str], reject: Reject, ragged: bool = False
) -> Rows:
    """`expected` names mark a row as the header. `ragged` records, from a sheet, lack their empty last cells."""
    sample = list(islice(records, _SAMPLE_ROWS))
    if not sample:
        raise NoRows(f"{file} holds no rows. Check that it is the right file.")
    rows = [cells for _, cells, _ in sample]
    width = max(map(len, rows)) if ragged else _usual_width(rows)
    known = _COMMON_NAMES | {name_key(name) for name in expected if not name.isdecimal()} - {""}
    place = None if header == "no" else _find_header(file, sample, width, known, certain=header == "yes")
    if place is None:
        names, start = [""] * width, 0
    else:
        names, start = [cell.strip() for cell in rows[place]], place + 1
        if ragged or _only_trailing_delimiters_differ(names, rows[start:], width):
            names = (names + [""] * width)[:width]
    header_cells = None if place is None or len(names) == 1 else rows[place]
    checked = _checked(file, chain(sample[start:], records), len(names), header_cells, reject, ragged)
    return Rows(names, checked, title_rows=place or 0)


def _usual_width(rows: list[Cells]) -> int:
    """Lines of one field are titles, unless the table has hardly any others."""
    widths = [len(cells) for cells in rows if len(cells) > 1]
    return mode(widths) if len(widths) > len(rows) / 4 else 1


def _find_header(file: str, sample: list[Record], width: int, known: Collection[str], certain: bool) -> int | None:
    rows = [cells for _, cells, _ in sample]
    # A title is narrower than the table or mostly empty, so the header is no later than the first full row.
    full = (place for place, cells in enumerate(rows) if len(cells) >= width and _filled(cells) >= min(width, 3))
    first_full = next(full, 0)
    for place, cells in enumerate(rows[: first_full + 2]):
        hits = len({name_key(cell) for cell in cells if len(cell) < 200 and name_key(cell) in known})
        if place <= first_full and hits >= 2:
            return place
        if place > first_full and hits >= 2 and len(cells) != len(rows[first_full]):
            return place  # A title with many commas in it.
    wide = (place for place, cells in enumerate(rows) if 2 * len(cells) > width and _filled(cells) >= min(width, 2))
    place = next(wide, 0)
    cells = rows[place]
    if certain:
        return place
    if not _could_be_names(cells, rows[place + 1 :]):
        return None
    if any(name_key(cell) in known for cell in cells):
        return place
    raise UserError(
        f"{file}, row {sample[place][0]}: cannot tell whether this is a header or data: {listing(cells)}. "
        "Name the columns to read, or pass --header or --no-header."
    )


def _filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def _could_be_names(cells: Cells, below: list[Cells]) -> bool:
    """False where a cell is a number or a sentence, or is a value that its column holds again."""
    again = any(cell and cell == other for row in below for cell, other in zip(cells, row, strict=False))
    return not again and not any(_NOT_A_NAME.search(cell.strip()) for cell in cells)


def _only_trailing_delimiters_differ(names: Cells, below: list[Cells], width: int) -> bool:
    shared = min(len(names), width)
    same_width = len(below) > 1 and all(len(cells) == width for cells in below)
    return same_width and not any(_filled(cells[shared:]) for cells in [names, *below])


def _checked(
    file: str, records: Iterator[Record], width: int, header: Cells | None, reject: Reject, ragged: bool
) -> Iterator[Record]:
    for record in records:
        number, cells, text = record
        if cells == header:
            reject(BadRow(file, number, "it repeats the header. Remove it", text))
        elif len(cells) == width:
            yield record
        elif ragged and len(cells) < width:
            yield number, cells + [""] * (width - len(cells)), text
        else:
            fix = "Give each row every field, and quote those that hold a delimiter or a line break"
            reject(BadRow(file, number, f"the table has {width} fields, but this row has {len(cells)}. {fix}", text))
