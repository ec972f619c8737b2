"""SQL settings that hold for a while."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

SMALL_ROWS = 5_000
SMALL_WORK = {
    # Each adaptive stage and each broadcast is a job of its own.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.shuffle.partitions": "1",
    # So few rows are read in less time than it takes to generate code for them.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
"""For up to `SMALL_ROWS` rows."""


@contextmanager
def overriding(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """They hold in all of the session's threads, so this is not for a session that others are using."""
    before = {key: spark.conf.get(key, None) for key in settings}
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        with suppress(Py4JError, ConnectionError):  # A JVM that has died must not hide the error that says why.
            for key, earlier in before.items():
                spark.conf.unset(key) if earlier is None else spark.conf.set(key, earlier)
