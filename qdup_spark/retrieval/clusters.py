"""From scored pairs to clusters of questions."""

from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.graph.stage import component_ids, with_graph_features
from qdup_spark.matching.grouping import Link, group
from qdup_spark.schema import COMPONENT, HASH1, HASH2, PROBABILITY
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import draw

GROUP = "_qdup_group"
_SETTLED = 2.0  # Stronger than any probability.


def links_of(pairs: DataFrame, link: Link) -> DataFrame:
    """The form that `group_questions` takes, from pairs of `asker` and `other`."""
    strength = F.col(PROBABILITY) if link == Link.SCORED else F.lit(0 if link == Link.DIFFERENT else _SETTLED)
    return pairs.select("asker", "other", F.lit(int(link)).alias("link"), strength.cast("double").alias("strength"))


def group_questions(links: DataFrame, threshold: float, task_pairs: int) -> DataFrame:
    """`key` and `GROUP`, the lowest key in its cluster, for each question that is not alone."""

    def cluster(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if held := list(batches):
            table = pa.Table.from_batches(held)
            keys, groups = group(*(column.to_numpy() for column in table.columns), threshold)  # type: ignore[call-arg]
            yield from pa.table({"key": keys, GROUP: groups}).to_batches(100_000)

    count = links.count()
    if count <= task_pairs:
        blocks = links.repartition(1)
    else:
        blocks = _in_blocks(links, threshold, task_pairs).repartition(-(-4 * count // task_pairs), "block")
    return materialize(blocks.select(*links.columns).mapInArrow(cluster, f"key long, {GROUP} long"))  # type: ignore[arg-type]


def _in_blocks(links: DataFrame, threshold: float, task_pairs: int) -> DataFrame:
    """Adds `block`, and drops the links between blocks.

    No cluster spans two components of the links that reach the threshold, so splitting there changes nothing.
    A component that is still too large is split again without its weaker half, which may part a cluster.
    """
    strength = F.col("strength") + draw(F.xxhash64("asker", "other"), 0) * 1e-6  # Equal links must be separable too.
    finished, cut = [], threshold
    while True:
        strong = materialize(links.where(strength >= cut).selectExpr(f"asker AS {HASH1}", f"other AS {HASH2}"))
        members = with_graph_features(strong, component_ids(strong))
        blocks = members.selectExpr(f"explode(array({HASH1}, {HASH2})) AS key", f"{COMPONENT} AS block").distinct()
        links = links.join(blocks.toDF("asker", "block"), "asker", "inner")
        links = materialize(links.join(blocks.toDF("other", "block"), ["other", "block"], "semi"))
        large = links.groupBy("block").count().where(F.col("count") > task_pairs).collect()
        is_large = F.col("block").isin([block for block, _ in large]) & F.lit(cut <= 1.5)
        finished.append(links.where(~is_large))
        if not large or cut > 1.5:
            break
        links = links.where(is_large).drop("block")
        halfway = links.where(strength >= cut).agg(F.percentile_approx(strength, 0.5)).collect()[0][0]
        cut = min(max(halfway, cut + 1e-7), _SETTLED)
    return reduce(DataFrame.unionByName, finished)


def with_groups(pairs: DataFrame, groups: DataFrame) -> DataFrame:
    """Adds `same_cluster` to pairs of `asker` and `other`."""
    for side in ("other", "asker"):
        pairs = pairs.join(groups.toDF(side, f"{side}_group"), side, "left")
    is_same = F.coalesce(F.col("asker_group") == F.col("other_group"), F.lit(False))
    return pairs.withColumn("same_cluster", is_same).drop("asker_group", "other_group")


def standings(pairs: DataFrame) -> DataFrame:
    """For each `key`: the sum and the mean of its probabilities `inside` its cluster, and the highest `outside`."""
    ends = pairs.select(F.explode(F.array("asker", "other")).alias("key"), PROBABILITY, "same_cluster")
    inside, outside = (F.when(F.col("same_cluster") == side, F.col(PROBABILITY)) for side in (True, False))
    exact = inside.cast("decimal(18,6)")  # So that the order of the sum cannot change a canonical question.
    return ends.groupBy("key").agg(
        F.sum(exact).alias("support"), F.avg(exact).cast("float").alias("inside"), F.max(outside).alias("outside")
    )


def closure(duplicates: DataFrame, task_pairs: int) -> DataFrame:
    """As `group_questions`, for pairs that are all known to be duplicates."""
    return group_questions(links_of(duplicates, Link.SAME), 1, task_pairs)
