"""Each query's nearest questions in its own scope."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qdup_spark.config.corpus import DedupeSettings
from qdup_spark.matching.cells import Shard
from qdup_spark.retrieval.sharding import Sharding, vectors_of
from qdup_spark.spark import task_slots
from qdup_spark.text.ragged import offsets_of

SCORE_ALL_ROWS = 20_000
_ALWAYS_SCORED = 3
_QUERIES_PER_SLICE = 20_000


def nearest(
    stored: DataFrame, sharding: Sharding, queries: DataFrame, query_count: int, count: int, with_self: bool = False
) -> DataFrame:
    """`asker`, `other`, `cosine` and `rank`, from 0. Both frames have `key`, `scope` and `embedding`."""
    spark = stored.sparkSession
    if not query_count:
        return spark.createDataFrame([], "asker long, other long, cosine float, rank int")
    # With more cores than shards, several tasks hold a copy of a shard and share its queries.
    slices = max(1, min(task_slots(spark) // sharding.count, query_count // _QUERIES_PER_SLICE))
    plan, tasks = spark.sparkContext.broadcast(sharding), sharding.count * slices

    def routed(frame: DataFrame, are_queries: bool) -> DataFrame:
        def route(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                rows, shards = plan.value.route(batch, are_queries)
                yield batch.select(["key", "scope", "embedding"]).take(rows).append_column("shard", pa.array(shards))

        sent = frame.select("key", "scope", "embedding", *([] if are_queries else ["cell"]))
        visits = sent.mapInArrow(route, "key long, scope string, embedding binary, shard long")  # type: ignore[arg-type]
        own = F.pmod("key", F.lit(slices)) if are_queries else F.explode(F.sequence(F.lit(0), F.lit(slices - 1)))
        return visits.select("*", own.alias("slice"), F.lit(are_queries).alias("asks"))

    def search(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for scope, parts in groupby(_runs(batches), lambda run: run["scope"][0].as_py()):
            held, index = [], None
            for part in parts:
                if not part["asks"][0].as_py():
                    held.append((part["key"].to_numpy().copy(), vectors_of(part["embedding"])))
                    continue
                if held:
                    keys, vectors = map(np.concatenate, zip(*held, strict=True))
                    held, index = [], Shard(vectors, plan.value.cells if scope in plan.value.large else None)
                if index:
                    rows, cosines = index.search(vectors_of(part["embedding"]), count + 1)
                    is_found = (rows >= 0) & (with_self | (keys[rows] != part["key"].to_numpy()[:, None]))
                    found = pa.StructArray.from_arrays([cosines[is_found], keys[rows][is_found]], ["cosine", "other"])
                    lists = pa.ListArray.from_arrays(offsets_of(is_found.sum(axis=1)).astype(np.int32), found)
                    yield pa.record_batch([part["key"], lists], ["asker", "found"])

    visits = routed(stored, False).union(routed(queries, True))
    visits = visits.repartition(tasks, _partition_key(visits, F.col("shard") * slices + F.col("slice"), tasks))
    ordered = visits.select("key", "scope", "embedding", "asks").sortWithinPartitions("scope", "asks", "key")
    found = ordered.mapInArrow(search, "asker long, found array<struct<cosine: float, other: long>>")  # type: ignore[arg-type]
    best = F.slice(F.sort_array(F.flatten(F.collect_list("found")), asc=False), 1, count)
    merged = found.groupBy("asker").agg(best.alias("found")).select("asker", F.posexplode("found"))
    return merged.select("asker", "col.other", "col.cosine", F.col("pos").alias("rank"))


def unordered() -> list[Column]:
    """A pair's two keys as `low` and `high`, whichever of them asked."""
    return [F.least("asker", "other").alias("low"), F.greatest("asker", "other").alias("high")]


def as_candidates(neighbours: DataFrame) -> DataFrame:
    """A pair that both of its questions found stands once."""
    pairs = neighbours.groupBy(*unordered())
    merged = pairs.agg(*(F.min(name).alias(name) for name in ("asker", "cosine", "rank")))
    other = F.when(F.col("asker") == F.col("low"), F.col("high")).otherwise(F.col("low"))
    return merged.select("asker", other.alias("other"), "cosine", "rank")


def is_worth_scoring(questions: int, settings: DedupeSettings) -> Column:
    is_near = (F.col("cosine") >= settings.score_above) | (F.col("rank") < _ALWAYS_SCORED)
    return is_near if questions > SCORE_ALL_ROWS else F.lit(True)


def _runs(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cuts batches wherever the scope changes, or its queries begin."""
    for batch in batches:
        scopes = pc.dictionary_encode(batch["scope"]).indices.to_numpy()
        changes = np.flatnonzero(np.diff(2 * scopes + batch["asks"].to_numpy(zero_copy_only=False))) + 1
        yield from (batch[start:end] for start, end in pairwise([0, *changes.tolist(), len(batch)]))


def _partition_key(frame: DataFrame, task: Column, tasks: int) -> Column:
    """A value that Spark hashes to the partition `task`. Hashed as they are, two shards could land in one."""
    trials = frame.sparkSession.range(40 * tasks, numPartitions=1)
    keys = trials.groupBy(F.pmod(F.hash("id"), F.lit(tasks)).alias("task")).agg(F.min("id")).collect()
    return F.array(*(F.lit(key).cast("long") for _, key in sorted(keys)))[task]
