"""Connected components, by GraphFrames' two-phase algorithm, whose rounds grow with the logarithm of the size."""

from graphframes import GraphFrame
from pyspark.sql import DataFrame

from qdup_spark.graph.tuning import join, keep, run_tuned
from qdup_spark.spark.checkpoints import has_reliable_checkpoints


def with_components(nodes: DataFrame, edges: DataFrame) -> DataFrame:
    """Adds `component`, the smallest id in it, to nodes whose `label` is some id of their component, at most theirs."""
    labels = nodes.select("id", "label")
    for end in ("src", "dst"):
        edges = join(edges, labels.toDF(end, f"{end}_label"), end, "inner")
    # Nodes with one label are joined already, so only edges between labels are left to follow.
    between = edges.where("src_label != dst_label").selectExpr("src_label AS src", "dst_label AS dst")
    between = keep(between.distinct())
    if between.isEmpty():
        return nodes.withColumn("component", nodes["label"])
    merged = run_tuned(_two_phase, between).toDF("label", "component")
    return join(nodes, merged, "label", "left").selectExpr(*nodes.columns, "coalesce(component, label) AS component")


def _two_phase(edges: DataFrame) -> DataFrame:
    vertices = edges.selectExpr("explode(array(src, dst)) AS id").distinct()
    cached = GraphFrame(vertices, edges).connectedComponents(
        algorithm="two_phase",
        checkpointInterval=1,
        broadcastThreshold=-1,
        use_local_checkpoints=not has_reliable_checkpoints(edges.sparkSession),
    )
    try:
        return keep(cached.select("id", "component"))
    finally:
        cached.unpersist()
