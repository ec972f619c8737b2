"""Computes a DataFrame once, for many readers."""

from pyspark.sql import DataFrame, SparkSession

from qdup_spark.spark.cluster import is_local


def has_reliable_checkpoints(spark: SparkSession) -> bool:
    """Whether results should go to the checkpoint folder. Local Spark has no executor to lose."""
    return not is_local(spark) and spark.sparkContext.getCheckpointDir() is not None


def materialize(frame: DataFrame) -> DataFrame:
    """Computes the frame now and cuts its lineage. What does not fit in memory goes to disk."""
    return frame.checkpoint() if has_reliable_checkpoints(frame.sparkSession) else frame.localCheckpoint()
