"""The report of `dedupe`, as one HTML page."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.io.corpus import RAW
from qdup_spark.matching.index import IndexManifest
from qdup_spark.report.templating import render
from qdup_spark.schema import SOURCE_ROW

_CLUSTERS, _MEMBERS, _CHARACTERS = 15, 8, 400
_SIZES = ((2, "2"), (3, "3 to 4"), (5, "5 to 9"), (10, "10 to 49"), (50, "50 to 499"), (500, "500 or more"))


def render_clusters(rows: DataFrame, manifest: IndexManifest) -> str:
    """`rows` have the text and `CLUSTER_COLUMNS`."""
    rows = rows.where("cluster_size > 1")
    clusters = rows.groupBy("cluster_id", "cluster_size").agg(F.min("confidence").alias("weakest"))
    sizes = dict.fromkeys((name for _, name in _SIZES), 0)
    for size, count in clusters.groupBy("cluster_size").count().collect():
        sizes[next(name for least, name in reversed(_SIZES) if size >= least)] += count
    largest, doubtful = (
        [row.cluster_id for row in chosen.limit(_CLUSTERS).collect()]
        for chosen in (
            clusters.orderBy(F.desc("cluster_size"), "cluster_id"),
            clusters.where("weakest < 1").orderBy("weakest", "cluster_id"),
        )
    )
    starts = (F.substring(name, 1, _CHARACTERS) for name in ("canonical_question", RAW))
    copies = rows.where(F.col("cluster_id").isin(largest + doubtful)).groupBy("cluster_id", "cluster_size", *starts)
    members = copies.agg(F.min("confidence"), F.count("*"), F.min(SOURCE_ROW))
    members = members.toDF("cluster_id", "size", "canonical", "text", "confidence", "rows", "first")
    place = F.row_number().over(Window.partitionBy("cluster_id").orderBy("confidence", "first"))
    shown: dict[int, list[object]] = {}
    for row in members.withColumn("place", place).where(F.col("place") <= _MEMBERS).orderBy("place").collect():
        shown.setdefault(row.cluster_id, []).append(row.asDict())
    return render(
        "clusters.html",
        manifest=manifest,
        counts=manifest.counts,
        sizes=sizes,
        largest=[shown[cluster] for cluster in largest],
        doubtful=[shown[cluster] for cluster in doubtful],
    )
