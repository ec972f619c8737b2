"""Checks a table on the driver and leaves it where Spark can read it in parallel. No Spark."""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from qdup_spark.config.input import InputSettings
from qdup_spark.io.csv_file import check_csv_output, write_batches
from qdup_spark.io.parquet import ParquetInput
from qdup_spark.io.records import BadRow, Reject
from qdup_spark.io.tables import Check, Table, stop_at
from qdup_spark.schema import SOURCE_ROW
from qdup_spark.storage import Location, Remote
from qdup_spark.storage.scratch import driver_scratch


@dataclass(frozen=True)
class StagedTable:
    names: list[str]
    rows: int
    title_rows: int
    folder: Location | None = None
    """Parts with the columns `c0`, `c1`... and `source_row`. None where Spark reads the user's own files."""
    all_text: bool = False
    own_files: dict[Location, int] = field(default_factory=dict)
    """The user's Parquet files, in order, with the rows of each."""


def stored_column(index: int) -> str:
    """Columns go by position until the end, since a user's names may repeat or hold anything."""
    return f"c{index}"


def stage_table(
    table: Table,
    scratch: Location,
    check: Check = lambda batch: {},
    observe: Callable[[list[pa.Array]], None] = lambda columns: None,
) -> StagedTable:
    """`check` finds further malformed rows, and `observe` sees the columns of the rows that are kept."""

    def kept() -> Iterator[list[pa.Array]]:
        for columns in table.checked(check):
            observe(columns)
            yield columns

    if table.parquet and _is_read_in_place(table.parquet, scratch) and not table.settings.bad_rows:
        rows = sum(len(columns[0]) for columns in kept())
        own_files = dict(zip(table.parquet.files, table.parquet.row_counts, strict=True))
        return StagedTable(table.names, rows, 0, own_files=own_files)

    folder = scratch / f"input-{uuid4().hex[:12]}"
    folder.mkdir(parents=True)
    names = [*map(stored_column, range(len(table.names))), SOURCE_ROW]
    rows = 0
    for number, columns in enumerate(kept()):
        start, rows = rows, rows + len(columns[0])
        part = pa.table([*columns, np.arange(start + 1, rows + 1, dtype=np.int64)], names=names)
        pq.write_table(part, content := io.BytesIO(), use_dictionary=False, write_statistics=False)
        (folder / f"part-{number:06}.parquet").write_bytes(content.getvalue())
    return StagedTable(table.names, rows, table.title_rows, folder, all_text=table.parquet is None)


def _is_read_in_place(parquet: ParquetInput, scratch: Location) -> bool:
    """Where scratch is remote, executors may not see the driver's own files."""
    return parquet.spark_can_read() and (isinstance(parquet.files[0], Remote) or not isinstance(scratch, Remote))


@contextmanager
def rejecting(settings: InputSettings, inputs: Sequence[str], scratch: Location) -> Iterator[Reject]:
    """Gives what to do with a malformed row: stop, or set it aside in the file that the settings name."""
    if settings.bad_rows is None:
        yield stop_at
        return
    check_csv_output(settings.bad_rows, inputs)
    scratch.mkdir(parents=True, exist_ok=True)
    schema = pa.schema([(name, pa.string()) for name in BadRow._fields])
    with driver_scratch(scratch) as local, tempfile.TemporaryFile(dir=local) as spool:
        with pa.ipc.new_stream(spool, schema) as writer:
            yield lambda row: writer.write(pa.record_batch([[str(value).rstrip("\n")] for value in row], schema=schema))
        spool.seek(0)
        write_batches(settings.bad_rows, pa.ipc.open_stream(spool), schema.names)
