"""Gives each cluster its id, which lasts from run to run, and its canonical question."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.io.corpus import RAW
from qdup_spark.retrieval.clusters import GROUP
from qdup_spark.retrieval.questions import KEY
from qdup_spark.schema import SOURCE_ROW
from qdup_spark.spark import materialize

EARLIER_ID, IS_EDITED = "_qdup_earlier_id", "_qdup_edited"
MERGES_SCHEMA = "merged_id long, cluster_id long"


def name_clusters(
    rows: DataFrame, groups: DataFrame, standings: DataFrame, last_earlier: int, last_row: int
) -> tuple[DataFrame, DataFrame]:
    """The rows with `CLUSTER_COLUMNS`, and the earlier ids that were merged into others.

    A new cluster's id is the number of its first new row. Rows above `last_earlier` are new.
    """
    alone = F.xxhash64(F.lit("alone"), SOURCE_ROW)
    # One row per question, so that a question repeated a million times is one row from here on.
    units = rows.withColumn("unit", F.coalesce(KEY, alone))
    is_new = F.col(SOURCE_ROW) > last_earlier
    questions = units.groupBy("unit").agg(
        F.count("*").alias("rows"),
        F.min(SOURCE_ROW).alias("first"),
        F.min(F.when(is_new, F.col(SOURCE_ROW))).alias("first_new"),
        F.min_by(RAW, SOURCE_ROW).alias(RAW),
    )
    for known in (groups, standings):
        questions = questions.join(known.withColumnRenamed("key", "unit"), "unit", "left")
    questions = materialize(questions.withColumn(GROUP, F.coalesce(GROUP, "unit")))
    centrality = F.struct(F.coalesce("support", F.lit(0)) + F.col("rows"), -F.col("first"))
    clusters = questions.groupBy(GROUP).agg(
        F.sum("rows").alias("cluster_size"),
        F.max_by(RAW, centrality).alias("canonical_question"),
        F.min("first_new").alias("cluster_id"),
        F.min("first").alias("first_row"),
    )
    merges = rows.sparkSession.createDataFrame([], MERGES_SCHEMA)
    if last_earlier:
        kept, merges = _inherit(units.join(questions.select("unit", GROUP), "unit", "inner"))
        clusters = clusters.join(kept, GROUP, "left").withColumn("cluster_id", F.coalesce(EARLIER_ID, "cluster_id"))
        # What is left has split from an earlier cluster, and is numbered on from the last row.
        number = last_row + F.row_number().over(Window.orderBy("first_row")).cast("long")
        clusters = materialize(clusters)
        parted = clusters.where("cluster_id IS NULL").withColumn("cluster_id", number)
        clusters = clusters.where("cluster_id IS NOT NULL").union(parted)
    confidence = F.when(F.col("cluster_size") > 1, F.coalesce("inside", F.lit(1))).otherwise(
        1 - F.coalesce("outside", F.lit(0))
    )
    named = questions.join(clusters, GROUP, "inner").select(
        "unit", "cluster_id", "cluster_size", "canonical_question", confidence.cast("float").alias("confidence")
    )
    return materialize(units.join(named, "unit", "inner").drop("unit")), merges


def _inherit(rows: DataFrame) -> tuple[DataFrame, DataFrame]:
    """An earlier id follows most of its unedited rows. Where several meet, that of the most rows stays."""
    parts = rows.where(F.col(EARLIER_ID).isNotNull()).groupBy(EARLIER_ID, GROUP)
    votes = parts.agg(F.count_if(~F.col(IS_EDITED)).alias("votes"), F.min(SOURCE_ROW).alias("first"))
    heirs = votes.groupBy(EARLIER_ID).agg(
        F.max_by(GROUP, F.struct("votes", -F.col("first"))).alias(GROUP), F.max("votes").alias("votes")
    )
    heirs = materialize(heirs)
    kept = heirs.groupBy(GROUP).agg(F.max_by(EARLIER_ID, F.struct("votes", -F.col(EARLIER_ID))).alias(EARLIER_ID))
    merges = heirs.select(F.col(EARLIER_ID).alias("merged_id"), GROUP).join(kept, GROUP, "inner")
    return kept, merges.selectExpr("merged_id", f"{EARLIER_ID} AS cluster_id").where("merged_id != cluster_id")


def all_merges(earlier: DataFrame, fresh: DataFrame) -> DataFrame:
    """Every id that was ever merged, beside the id that it is now part of."""
    onward = fresh.toDF("cluster_id", "now")
    followed = earlier.join(onward, "cluster_id", "left").select("merged_id", F.coalesce("now", "cluster_id"))
    return followed.toDF(*fresh.columns).union(fresh)
