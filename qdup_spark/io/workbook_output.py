"""Writes a Spark DataFrame as an Excel workbook in which text stays text."""

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame

from qdup_spark.io.csv_output import ordered_batches
from qdup_spark.storage import Location, put_file
from qdup_spark.storage.scratch import driver_scratch

MOST_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_workbook(frame: DataFrame, path: Location, scratch: Location, order_by: Sequence[str]) -> None:
    """As `write_csv`, into the draft of an output."""
    import openpyxl  # Slow to import, and few outputs need it.
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(path.stem)
    sheet.freeze_panes = "A2"

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, _NOT_XML.sub(" ", value)[:_CELL_CHARACTERS])
        text.data_type = "s"  # Otherwise one that starts with "=" is a formula.
        return text

    with ordered_batches(frame, scratch, order_by) as (batches, names), driver_scratch(scratch) as local:
        sheet.append(list(map(cell, names)))
        for batch in batches:
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append(list(map(cell, row)))
        book.save(local / path.name)
        put_file(local / path.name, path, scratch)
