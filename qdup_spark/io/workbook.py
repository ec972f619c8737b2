"""Streams the records of an Excel sheet."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any
from xml.etree.ElementTree import ParseError

from qdup_spark.errors import UserError
from qdup_spark.io.files import open_bytes
from qdup_spark.io.names import find_column
from qdup_spark.io.records import Record
from qdup_spark.storage import Location


def sheet_records(file: Location, wanted: str | None) -> Iterator[Record]:
    """Each record ends at its last filled cell."""
    import openpyxl  # Slow to import, and few inputs need it.

    with open_bytes(file) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            with closing(book):
                yield from _records(_choose_sheet(file, book.worksheets, wanted))
        except (KeyError, ParseError) as error:
            raise UserError(f"{file} is not a whole Excel workbook: {error}. Save it again as .xlsx.") from None


def _choose_sheet(file: Location, sheets: list[Any], wanted: str | None) -> Any:
    if wanted is not None:
        titles = [sheet.title for sheet in sheets]
        place = find_column(titles, wanted, str(file))
        if place is None:
            raise UserError(f"{file} has no sheet '{wanted}'. Give --sheet one of: {', '.join(titles)}.")
        return sheets[place]
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and next(_records(sheet), None)]
    if len(filled) > 1:
        listed = ", ".join(sheet.title for sheet in filled)
        raise UserError(f"{file} has several filled sheets: {listed}. Choose one with --sheet.")
    return (filled or sheets)[0]


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells, "\t".join(cells)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # Excel's spelling of the CR in a CRLF.
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        padded = set(cell.number_format) == {"0"}  # The id 7, shown as 007.
        return str(int(value)).zfill(len(cell.number_format) if padded else 0)
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
