"""What a session runs on."""

from pyspark.sql import SparkSession


def is_local(spark: SparkSession) -> bool:
    """Whether tasks run inside the driver's JVM. A `local-cluster` master has executors of its own."""
    return bool(spark.sparkContext._jsc.sc().isLocal())


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once, on the executors that have registered so far."""
    context = spark.sparkContext._jsc.sc()
    return max(1, int(context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())))
