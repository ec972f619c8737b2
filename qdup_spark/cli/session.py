"""A command has its session to itself, so it can set it up for the size of its input."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from qdup_spark.config import Config
from qdup_spark.spark import spark_session
from qdup_spark.spark.overrides import SMALL_ROWS, SMALL_WORK, overriding


@contextmanager
def session_for(rows: int, config: Config, verbose: bool) -> Iterator[SparkSession]:
    with spark_session(config.spark, verbose) as spark, overriding(spark, SMALL_WORK if rows <= SMALL_ROWS else {}):
        yield spark
