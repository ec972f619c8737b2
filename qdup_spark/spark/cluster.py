"""What a session runs on."""

from pyspark.sql import DataFrame, SparkSession


def is_local(spark: SparkSession) -> bool:
    """Whether tasks run inside the driver's JVM. A `local-cluster` master has executors of its own."""
    return bool(spark.sparkContext._jsc.sc().isLocal())


def task_slots(spark: SparkSession) -> int:
    """How many tasks can run at once, on the executors that have registered so far."""
    context = spark.sparkContext._jsc.sc()
    return max(1, int(context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())))


def task_count(frame: DataFrame, rows: int, rows_per_task: int = 100_000) -> int:
    """Whole waves of tasks, so that no core idles through the last one."""
    slots = task_slots(frame.sparkSession)
    return slots * max(1, -(-rows // (rows_per_task * slots)))


def executor_ids(spark: SparkSession) -> set[str]:
    return set(spark.sparkContext._jsc.sc().getExecutorIds().mkString(" ").split())
