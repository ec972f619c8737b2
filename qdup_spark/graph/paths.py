"""Triangles and two-step paths, from wedges ordered by degree: a hub costs no more than its edges."""

from pyspark.sql import DataFrame

from qdup_spark.graph.tuning import join


def two_step_paths(edges: DataFrame) -> DataFrame:
    """One row for each edge and common neighbour of its ends, so three for each triangle.

    `edges` are shaped as `FoldedGraph.edges`, and are read three times. The result has the edge's `src` and `dst`, and
    the neighbour's degree as `via_degree`.
    """
    # Each edge leaves its end of lower degree, so no node has more than sqrt(2 * edges) leaving it.
    ends = [f"named_struct('id', {end}, 'degree', {end}_degree)" for end in ("src", "dst")]
    arrows = edges.selectExpr(
        f"if(src_degree <= dst_degree, {ends[0]}, {ends[1]}) AS tail",
        f"if(src_degree <= dst_degree, {ends[1]}, {ends[0]}) AS head",
    ).selectExpr("tail.id", "tail.degree", "head.id", "head.degree")

    def side(tail: str, head: str) -> DataFrame:
        return arrows.toDF(tail, f"{tail}_degree", head, f"{head}_degree")

    wedges = join(side("a", "b"), side("a", "c").drop("a_degree"), "a", "inner").where("b < c")
    triangles = join(wedges, edges.selectExpr("src AS b", "dst AS c"), ["b", "c"], "inner")

    def path(one: str, other: str, via: str) -> str:
        return f"struct(least({one}, {other}) AS src, greatest({one}, {other}) AS dst, {via}_degree AS via_degree)"

    return triangles.selectExpr(f"inline(array({path(*'abc')}, {path(*'acb')}, {path(*'bca')}))")
