"""Shrinks the graph before any round runs: most questions are leaves, whose values follow from their neighbour's."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.graph.tuning import join, keep
from qdup_spark.schema import HASH1, HASH2

ENDS = ("src", "dst")


@dataclass(frozen=True)
class FoldedGraph:
    links: DataFrame
    """Each distinct pair: `src`, `dst`, and of each end its `_frequency`, `_degree` and `_anchor`.

    The anchor is a leaf's only neighbour, and any other node itself.
    """
    nodes: DataFrame
    """The nodes of degree 2 or more: `id`, `degree`, `leaves`, `neighbour_degrees` (their sum), `smallest` (of the
    node's and its leaves' ids)."""
    edges: DataFrame
    """The edges between those: `src` < `dst`, `src_degree`, `dst_degree`."""
    isolated_share: float
    """The share of all nodes that have no neighbour."""


def pair_key() -> list[str]:
    """A pair's `src` and `dst` in either order. One blank question makes `dst` null, and two make both null."""
    return [f"least({HASH1}, {HASH2})", f"if({HASH1} IS NULL OR {HASH2} IS NULL, NULL, greatest({HASH1}, {HASH2}))"]


def fold(pairs: DataFrame) -> FoldedGraph:
    keys = (f"{key} AS {end}" for key, end in zip(pair_key(), ENDS, strict=True))
    links = keep(pairs.selectExpr(*keys).groupBy(*ENDS).count())
    sides = links.selectExpr(
        "inline(array(struct(src AS id, dst AS other), struct(dst AS id, src AS other)))", "count"
    ).where("id IS NOT NULL")
    questions = sides.groupBy("id").agg(
        F.expr("sum(count) AS frequency"),
        F.expr("count(nullif(other, id)) AS degree"),
        F.expr("min(nullif(other, id)) AS neighbour"),
    )
    questions = keep(questions.selectExpr("id", "frequency", "degree", "if(degree = 1, neighbour, id) anchor"))
    isolated_share = questions.selectExpr("coalesce(avg(int(degree = 0)), 0)").collect()[0][0]
    links = links.select(*ENDS)
    for end in ENDS:
        links = join(links, of_end(questions, end, key=end), end, "left")
    links = keep(links)
    edges = links.where("src < dst").select(*ENDS, "src_degree", "dst_degree")
    return FoldedGraph(
        links,
        keep(_inner_nodes(edges)),
        keep(edges.where("least(src_degree, dst_degree) > 1")),
        isolated_share,
    )


def of_end(nodes: DataFrame, end: str, key: str) -> DataFrame:
    """Names the columns of nodes, whose first is `id`, for a join onto one end of the links."""
    return nodes.toDF(key, *(f"{end}_{column}" for column in nodes.columns[1:]))


def _inner_nodes(edges: DataFrame) -> DataFrame:
    sides = edges.selectExpr(
        "inline(array(struct(src AS id, src_degree AS degree, dst AS other, dst_degree AS other_degree),"
        " struct(dst AS id, dst_degree AS degree, src AS other, src_degree AS other_degree)))"
    )
    return (
        sides.where("degree > 1")
        .groupBy("id")
        .agg(
            F.expr("count(*) AS degree"),
            F.expr("count_if(other_degree = 1) AS leaves"),
            F.expr("sum(other_degree) AS neighbour_degrees"),
            F.expr("min(if(other_degree = 1, least(id, other), id)) AS smallest"),
        )
    )
