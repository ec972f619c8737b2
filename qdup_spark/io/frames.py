"""Hands staged tables, paths and users' column names to Spark."""

from itertools import accumulate
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, BinaryType, DataType, MapType, StructType

from qdup_spark.errors import UserError
from qdup_spark.io.staging import StagedTable, stored_column
from qdup_spark.schema import SOURCE_ROW
from qdup_spark.spark import is_local
from qdup_spark.spark.paths import SHARED_PLACES, read_path, require_shared, write_path
from qdup_spark.storage import Location, scratch_beside

PLAIN_PARQUET = {
    "parquet.enable.dictionary": "false",
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    "parquet.block.size": str(32 << 20),
}
"""Options for writing. Small row groups keep the writers, and later the readers, inside a 1 GB heap."""


def quoted(name: str) -> str:
    """A user's column name, safe in an expression."""
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    """The column of exactly this name. `F.col` would read dots and backticks as syntax."""
    return F.col(quoted(name))


def as_text(value: Column, kind: DataType) -> Column:
    if isinstance(kind, ArrayType | MapType | StructType):
        return F.to_json(value)
    return F.hex(value) if isinstance(kind, BinaryType) else value.cast("string")


def require_plain(name: str, kind: DataType) -> None:
    if isinstance(kind, ArrayType | MapType | StructType):
        raise UserError(f"{name} holds {kind.simpleString()}. Name a column of plain values.")


def write_parquet(frame: DataFrame, folder: Location, **options: str) -> None:
    """Adds the rows to a folder, which need not exist."""
    # Executors that do not share a folder write to their own disks, and Spark calls that a success with no rows.
    if isinstance(folder, Path) and not is_local(frame.sparkSession):
        visible = next(place for place in (folder, *folder.parents) if "/.qdup-" not in str(place))
        refusal = (
            f"The executors do not share the driver's folder {visible}, so they cannot write there. {SHARED_PLACES}"
        )
        with scratch_beside(folder) as scratch:
            require_shared(frame.sparkSession, scratch, refusal)
    frame.write.options(**options).parquet(write_path(folder), mode="append")


def read_staged(spark: SparkSession, table: StagedTable) -> DataFrame:
    """The table's columns as `c0`, `c1`..., and `source_row`, which counts its rows from 1."""
    stored = [stored_column(index) for index in range(len(table.names))]
    if table.folder:
        reader = spark.read
        if table.all_text:  # A stated schema saves a job.
            reader = reader.schema(", ".join([*(f"{name} string" for name in stored), f"{SOURCE_ROW} long"]))
        return reader.parquet(read_path(table.folder))
    starts = zip(table.own_files, accumulate(table.own_files.values(), initial=1), strict=False)
    first_rows = F.create_map(*(F.lit(value) for file, start in starts for value in (file.name, start)))
    row = first_rows[F.col("_metadata.file_name")] + F.col("_metadata.row_index")
    frame = spark.read.parquet(*map(read_path, table.own_files))
    return frame.select(*map(column, table.names), row).toDF(*stored, SOURCE_ROW)
