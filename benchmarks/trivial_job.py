"""A Spark job that starts, runs one pandas UDF and stops: the least that any job costs."""

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf


def double(values: pd.Series) -> pd.Series:
    return 2 * values


if __name__ == "__main__":
    spark = SparkSession.builder.getOrCreate()
    spark.range(1000).select(pandas_udf(double, "long")("id")).collect()
    spark.stop()
