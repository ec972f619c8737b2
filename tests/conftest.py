"""The Spark session that all tests share."""

from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

from qdup_spark.config.spark import SparkSettings
from qdup_spark.spark import spark_session


@pytest.fixture(scope="session")
def spark() -> Iterator[SparkSession]:
    with spark_session(SparkSettings(master="local[2]", conf=("spark.sql.shuffle.partitions=2",))) as session:
        yield session
