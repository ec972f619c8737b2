"""Starting Spark, and the helpers that all stages share. The helpers work in any session."""

from qdup_spark.spark.checkpoints import materialize
from qdup_spark.spark.cluster import is_local, task_count, task_slots
from qdup_spark.spark.parallel import in_parallel
from qdup_spark.spark.session import apply_settings, spark_session
from qdup_spark.spark.shipping import Shipped, ship

__all__ = [
    "Shipped",
    "apply_settings",
    "in_parallel",
    "is_local",
    "materialize",
    "ship",
    "spark_session",
    "task_count",
    "task_slots",
]
