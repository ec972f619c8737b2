"""Settings for Spark and the graph stage."""

from qdup_spark.config.base import Section


class SparkSettings(Section):
    pass
