"""The graph stage: the `graph` family and the component of every pair."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.graph.columns import component_id, feature_columns
from qdup_spark.graph.components import with_components
from qdup_spark.graph.folding import ENDS, FoldedGraph, fold, of_end, pair_key
from qdup_spark.graph.paths import two_step_paths
from qdup_spark.graph.rounds import FIXED_POINT, propagate
from qdup_spark.graph.tuning import ROWS_PER_TASK, join, keep, partitions, run_tuned
from qdup_spark.schema import HASH1, HASH2
from qdup_spark.spark import in_parallel, materialize

KEY = ("_graph_src", "_graph_dst")
"""The columns that name an unordered pair in this module's results."""


def graph_features(pairs: DataFrame) -> DataFrame:
    """One materialised row per distinct unordered pair: `KEY`, `component_id` and the `graph` family's columns.

    `pairs` is materialised, and has the two questions' hashes.
    """
    return run_tuned(_features, pairs.select(HASH1, HASH2))


def component_ids(pairs: DataFrame) -> DataFrame:
    """As `graph_features`, with `component_id` alone."""
    return run_tuned(_components, pairs.select(HASH1, HASH2))


def with_graph_features(pairs: DataFrame, features: DataFrame) -> DataFrame:
    """Each row of `pairs` once, in no set order, with the columns of `graph_features` or `component_ids`."""
    same_pair = [F.expr(key).eqNullSafe(F.col(name)) for key, name in zip(pair_key(), KEY, strict=True)]
    if features.count() <= ROWS_PER_TASK:  # Fits any heap, and saves sorting the wide rows of `pairs`.
        features = features.hint("shuffle_hash")
    return pairs.join(features, same_pair, "left").drop(*KEY)


def _features(pairs: DataFrame) -> DataFrame:
    graph = fold(pairs)
    nodes, common = in_parallel(pairs.sparkSession, lambda: _measure_nodes(graph), lambda: _common_neighbours(graph))
    corners = common.selectExpr("explode(array(src, dst)) AS id", "common")
    triangles = corners.groupBy("id").agg(F.expr("sum(common) div 2 AS triangles"))
    nodes = join(nodes, triangles, "id", "left")
    links = join(_onto_links(graph, nodes, *ENDS), common, list(ENDS), "left")
    return _keyed(links, *feature_columns(graph.isolated_share))


def _components(pairs: DataFrame) -> DataFrame:
    graph = fold(pairs)
    nodes = with_components(graph.nodes.withColumn("label", F.col("id")), graph.edges)
    return _keyed(_onto_links(graph, _with_component_totals(nodes), "src"))


def _measure_nodes(graph: FoldedGraph) -> DataFrame:
    nodes = with_components(propagate(graph.nodes, graph.edges), graph.edges)
    if not nodes.where("kcore_fell").isEmpty():
        nodes = _settle_cores(nodes, graph.edges)
    nodes = join(graph.nodes, nodes.select("id", "rank", "kcore", "component"), "id", "inner")
    return _with_component_totals(nodes)


def _settle_cores(nodes: DataFrame, edges: DataFrame) -> DataFrame:
    from qdup_spark.graph.peeling import core_numbers  # Numba is slow to import, and few graphs get here.

    unsettled = nodes.where("kcore_fell").select("component")
    members = nodes.join(unsettled, "component", "semi").selectExpr("id AS src", "component")
    task = F.pmod("component", F.lit(partitions(edges))).alias("task")
    peeled = edges.join(members, "src", "inner").select("src", "dst", task).groupBy("task")
    cores = peeled.applyInPandas(core_numbers, "id long, peeled_kcore int")
    return nodes.join(cores, "id", "left").withColumn("kcore", F.coalesce("peeled_kcore", "kcore"))


def _with_component_totals(nodes: DataFrame) -> DataFrame:
    component = Window.partitionBy("component")
    return nodes.withColumns(
        {
            "component_smallest": F.min("smallest").over(component),
            "component_nodes": F.expr("sum(1 + leaves)").over(component),
            "component_degrees": F.expr("sum(degree + leaves)").over(component),
        }
    )


def _common_neighbours(graph: FoldedGraph) -> DataFrame:
    paths = two_step_paths(graph.edges).groupBy(*ENDS)
    weight = f"sum(bigint({FIXED_POINT} / ln(via_degree))) / {FIXED_POINT} AS common_weight"
    return keep(paths.agg(F.expr("count(*) AS common"), F.expr(weight)))


def _onto_links(graph: FoldedGraph, nodes: DataFrame, *ends: str) -> DataFrame:
    """Joins each end's anchor onto the links. The ends of a lone pair, and an isolated node, find none."""
    nodes = keep(nodes.withColumnRenamed("degree", "anchor_degree"))
    links = graph.links
    for end in ends:
        links = join(links, of_end(nodes, end, key=f"{end}_anchor"), f"{end}_anchor", "left")
    return links


def _keyed(links: DataFrame, *columns: str) -> DataFrame:
    keys = (f"{end} AS {name}" for end, name in zip(ENDS, KEY, strict=True))
    return materialize(links.selectExpr(*keys, component_id(), *columns))
