"""Runs graph work in a session of its own, tuned to the graph's size, so that the caller's stays as it is."""

import math
from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from qdup_spark.spark import in_parallel, materialize, task_slots
from qdup_spark.spark.jars import load_graphframes
from qdup_spark.spark.overrides import SMALL_ROWS, SMALL_WORK

ROWS_PER_TASK = 500_000
"""A task hashes this many pairs within a 1 GB heap."""

_ANY_SIZE = {
    # Every round would be planned again after each of its stages, and would forget how its input is partitioned.
    "spark.sql.adaptive.enabled": "false",
    # A broadcast passes through the driver.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    # Spark estimates a join's size as the product of its inputs', and checkpoints pass that on: any size but 1
    # would triple its digits with every round, until planning spent minutes multiplying.
    "spark.sql.defaultSizeInBytes": "1",
    "spark.sql.cbo.enabled": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    # The JVM never compiles a longer method, and would interpret it for every row.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Less code to generate and compile: equal steps share a class, and nodes are too many for the small first map.
    "spark.sql.codegen.useIdInClassName": "false",
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    # Spark 4 would give this session a class loader of its own, and compile all generated code again for it.
    "spark.sql.artifact.isolation.enabled": "false",
}


def run_tuned(work: Callable[[DataFrame], DataFrame], frame: DataFrame) -> DataFrame:
    """`work(frame)` with GraphFrames loaded. Both `frame` and the result of `work` must be cheap to read again."""
    caller = frame.sparkSession
    session = caller.newSession()
    for key, value in _settings(frame.count(), task_slots(caller)).items():
        session.conf.set(key, value)

    def run() -> DataFrame:
        load_graphframes(caller)
        return work(_as_tuned(frame, session))

    # The thread confines the active session and the class loader.
    return _move(in_parallel(session, run)[0], caller)


def partitions(frame: DataFrame) -> int:
    return int(frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)


def keep(frame: DataFrame) -> DataFrame:
    """`materialize` for graph work, with the size estimate reset."""
    return _as_tuned(materialize(frame), frame.sparkSession)


def keep_by_id(nodes: DataFrame) -> DataFrame:
    """`keep`, hashed by the unique column `id`, so that no round has to shuffle the nodes."""
    # Not `repartition`: for one task it records no key, and Spark then shuffles whatever has passed an inner join.
    return materialize(_move(nodes, nodes.sparkSession).dropDuplicates(["id"]))


def join(left: DataFrame, right: DataFrame, on: str | list[str], how: str) -> DataFrame:
    """A join that, in one task, hashes `right` and stays free of shuffles."""
    joined = left.join(hashed(right), on, how)
    return joined.coalesce(1) if how == "inner" and partitions(left) == 1 else joined


def hashed(frame: DataFrame) -> DataFrame:
    """Marks the side of a join to hold in a hash table. A large graph is sorted instead, which can spill."""
    return frame.hint("shuffle_hash") if partitions(frame) == 1 else frame


def _settings(rows: int, slots: int) -> dict[str, str]:
    tasks = 1 if rows <= ROWS_PER_TASK else slots * math.ceil(rows / ROWS_PER_TASK / slots)
    return _ANY_SIZE | {"spark.sql.shuffle.partitions": str(tasks)} | (SMALL_WORK if rows <= SMALL_ROWS else {})


def _as_tuned(frame: DataFrame, session: SparkSession) -> DataFrame:
    """Tells Spark when the frame fits one task: joins and groupings then need no shuffle at all."""
    moved = _move(frame, session)
    return moved.coalesce(partitions(moved))


def _move(frame: DataFrame, session: SparkSession) -> DataFrame:
    """The same rows, as a frame of the session with no history and no size estimate."""
    source: Any = frame._jdf
    moved = session._jsparkSession.internalCreateDataFrame(source.queryExecution().toRdd(), source.schema(), False)
    return DataFrame(moved, session)
