"""Writes a Spark DataFrame, or a stream of pandas ones, as one CSV file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from qdup_spark.io.csv_file import check_csv_output, write_batches
from qdup_spark.storage import Location, remove

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

_BATCH_BYTES = 8 << 20


def write_csv(
    frame: DataFrame, path: str | Location, scratch: Location, order_by: Sequence[str], in_draft: bool = False
) -> None:
    """Writes the rows in the order of the `order_by` columns, which are left out. Other names may repeat."""
    check_csv_output(path)
    with ordered_batches(frame, scratch, order_by) as (batches, names):
        write_batches(path, batches, names, in_draft)


@contextmanager
def ordered_batches(
    frame: DataFrame, scratch: Location, order_by: Sequence[str]
) -> Iterator[tuple[Iterator[pa.RecordBatch], list[str]]]:
    """Streams the rows to the driver as numbers and text, with the names of their columns."""
    from pyspark.sql import functions as F
    from pyspark.sql.types import DoubleType, FloatType, IntegralType

    from qdup_spark.io.frames import as_text, write_parquet
    from qdup_spark.spark.paths import read_path

    names = frame.columns
    frame = frame.toDF(*(f"c{index}" for index in range(len(names))))
    # The last of a name: the user's own `source` column may stand before ours.
    places = {name: index for index, name in enumerate(names)}
    keys = [frame.columns[places[name]] for name in order_by]
    shown = {field.name: name for field, name in zip(frame.schema, names, strict=True) if field.name not in keys}
    values = [
        F.col(field.name)
        if field.name in keys or isinstance(field.dataType, IntegralType | FloatType | DoubleType)
        else as_text(F.col(field.name), field.dataType).alias(field.name)
        for field in frame.schema
    ]
    frame = frame.select(*values)
    folder = scratch / f"csv-{uuid4().hex[:12]}"
    try:
        # A sort reads its input twice, so the costly rows are computed once before it.
        write_parquet(frame, folder / "rows")
        rows = frame.sparkSession.read.schema(frame.schema).parquet(read_path(folder / "rows"))
        write_parquet((rows.orderBy(*keys) if keys else rows).select(*shown), folder / "sorted")
        yield _part_batches(folder / "sorted"), list(shown.values())
    finally:
        remove(folder)


def _part_batches(folder: Location) -> Iterator[pa.RecordBatch]:
    parts: list[Location] = list(folder.glob("part-*"))
    for part in sorted(parts, key=str):
        with part.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            size = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
            rows = file.metadata.num_rows * _BATCH_BYTES // max(size, 1)
            yield from file.iter_batches(batch_size=min(max(rows, 1), 65_536), use_threads=False)


def write_pandas_csv(frames: Iterable[pd.DataFrame], path: str | Location, in_draft: bool = False) -> None:
    """As `write_csv`, with no Spark, for one or more frames that have the same columns."""
    check_csv_output(path)
    rest = iter(frames)
    first = next(rest)
    write_batches(path, map(_pandas_batch, chain([first], rest)), [str(name) for name in first.columns], in_draft)


def _pandas_batch(frame: pd.DataFrame) -> pa.RecordBatch:
    columns = [
        pa.array(values if values.dtype.kind in "iufb" else values.astype("string"), from_pandas=True)
        for _, values in frame.items()
    ]
    return pa.record_batch(columns, names=[str(name) for name in frame.columns])
