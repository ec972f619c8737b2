"""Hands places to Spark, and checks that its executors see the same ones as the driver."""

import re
from functools import reduce
from pathlib import Path

from pyspark.sql import SparkSession

from qdup_spark.errors import UserError
from qdup_spark.spark.cluster import task_slots
from qdup_spark.storage import Location

SHARED_PLACES = "Use an s3a:// or hdfs:// address, or a disk that every worker mounts."
LOST_WITH_DRIVER = "With --deploy-mode cluster, {} would be deleted with the driver's container. " + SHARED_PLACES
LEAST_PROBES = 4
_MOST_PROBES = 64
_UNREADABLE = re.compile(r"FileNotFound|FILE_NOT_EXIST|AccessDenied")


def write_path(path: Location) -> str:
    """A path for Spark to write to, whatever its default file system is."""
    return f"file://{path.absolute()}" if isinstance(path, Path) else str(path)


def read_path(path: Location) -> str:
    """A path for Spark to read, which would otherwise take `[1]` or `{a}` as a pattern."""
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", write_path(path))


def require_shared(spark: SparkSession, scratch: Location, refusal: str) -> None:
    """Has the executors read a file that the driver writes."""
    (scratch / "probe").write_text("shared")
    probes = [spark.read.text(read_path(scratch / "probe"))] * min(max(LEAST_PROBES, task_slots(spark)), _MOST_PROBES)
    try:
        reduce(lambda united, probe: united.union(probe), probes).collect()
    except Exception as error:  # Its class differs between Spark's versions.
        if cause := _UNREADABLE.search(str(error)):
            raise UserError(f"{refusal} ({cause[0]})") from None
        raise
