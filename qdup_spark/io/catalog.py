"""Reads a table of Spark's catalog, named as `table:db.name`."""

from uuid import uuid4

from qdup_spark.errors import UserError
from qdup_spark.io.records import NoRows
from qdup_spark.storage import Location
from qdup_spark.storage.remote import running_spark

_PREFIX = "table:"


def is_table(path: str) -> bool:
    return path.startswith(_PREFIX)


def snapshot(path: str, where: str | None, scratch: Location) -> Location:
    """Has Spark write the chosen rows as Parquet, so that they stay as they are while the table changes."""
    from pyspark.errors import AnalysisException
    from pyspark.sql import SparkSession

    from qdup_spark.io.frames import write_parquet
    from qdup_spark.spark.overrides import overriding

    if not running_spark():
        raise UserError(f"{path} is read through Spark, but no Spark session is running. Start one first.")
    spark, folder = SparkSession.builder.getOrCreate(), scratch / f"table-{uuid4().hex[:12]}"
    fix = "Check the name, and that Spark is set up for its catalog"
    try:
        frame = spark.table(path.removeprefix(_PREFIX))
        fix = "Check --where"
        frame = frame.where(where) if where else frame
    except AnalysisException as error:  # Also a mistake of syntax.
        cause = str(error).strip().partition("\n")[0].rstrip(";.")
        raise UserError(f"{path} cannot be read: {cause}. {fix}.") from None
    if frame.isEmpty():
        raise NoRows(f"{path} holds no rows" + (f" where {where}. Check --where." if where else ". Check the name."))
    # Arrow reads Spark's default type without its time zone.
    with overriding(spark, {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}):
        write_parquet(frame, folder)
    return folder
