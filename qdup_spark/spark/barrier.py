"""Runs work whose tasks must all run at once, as XGBoost's and PyTorch's do. Spark itself never repeats such a job."""

import time
from collections.abc import Callable
from typing import TypeVar

from pyspark.sql import SparkSession

from qdup_spark.errors import UserError
from qdup_spark.progress import log
from qdup_spark.spark.cluster import executor_ids, is_local, task_slots

T = TypeVar("T")
_ATTEMPTS = 4
_ROWS_PER_WORKER = 50_000
_NEWS_SECONDS = 10  # A task can fail over a lost peer before the driver hears of the loss.
_START_SECONDS = 30  # For an executor that is on its way.


def require_fixed_executors(spark: SparkSession) -> None:
    is_dynamic = spark.sparkContext.getConf().get("spark.dynamicAllocation.enabled", "false").lower() == "true"
    if is_dynamic and not is_local(spark):
        raise UserError(
            "Training needs all its executors at once, which dynamic allocation cannot promise. "
            "Set spark.dynamicAllocation.enabled=false, and ask for a fixed number of them."
        )


def worker_count(spark: SparkSession, wanted: int | None, rows: int) -> int:
    return min(task_slots(spark), wanted or max(2, rows // _ROWS_PER_WORKER))


def slots_for(spark: SparkSession, wanted: int) -> int:
    """As many of the wanted task slots as there are, once executors that are starting have had time to join."""
    _wait(lambda: is_local(spark) or task_slots(spark) >= wanted, _START_SECONDS)
    return min(wanted, task_slots(spark))


def surviving_lost_executors(spark: SparkSession, workers: int, work: Callable[[int], T]) -> T:
    """`work(workers)`. If it loses an executor it starts again, with fewer workers where none takes its place."""
    for _ in range(0 if is_local(spark) else _ATTEMPTS - 1):
        before = executor_ids(spark)
        try:
            return work(workers)
        except Exception:
            if not _wait(lambda known=before: not known <= executor_ids(spark), _NEWS_SECONDS):  # type: ignore[misc]
                raise
        log.warning("An executor was lost in training. Starting that learner again.")
        workers = slots_for(spark, workers)
    return work(workers)


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (is_met := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return is_met
