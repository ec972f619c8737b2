"""Triangles and two-step paths, from wedges ordered by degree: a hub costs no more than its edges."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.graph.tuning import join


def with_degrees(edges: DataFrame) -> DataFrame:
    """Adds `src_degree` and `dst_degree` to edges that hold each undirected edge once, as `src` < `dst`."""
    degrees = edges.select(F.explode(F.array("src", "dst")).alias("id")).groupBy("id").count()
    for end in ("src", "dst"):
        edges = edges.join(degrees.toDF(end, f"{end}_degree"), end, "inner")
    return edges


def two_step_paths(edges: DataFrame, *carried: str) -> DataFrame:
    """One row for each edge and common neighbour of its ends, so three for each triangle.

    `edges` are shaped as `with_degrees` returns them, and are read three times. The result has the edge's `src` and
    `dst`, the neighbour `via`, `via_degree`, and each carried column `c` of the two steps as `src_c` and `dst_c`.
    """
    # Each edge leaves its end of lower degree, so no node has more than sqrt(2 * edges) leaving it.
    ends = [f"named_struct('id', {end}, 'degree', {end}_degree)" for end in ("src", "dst")]
    arrows = edges.selectExpr(
        f"if(src_degree <= dst_degree, {ends[0]}, {ends[1]}) AS tail",
        f"if(src_degree <= dst_degree, {ends[1]}, {ends[0]}) AS head",
        *carried,
    ).selectExpr("tail.id", "tail.degree", "head.id", "head.degree", *carried)

    def side(tail: str, head: str) -> DataFrame:
        return arrows.toDF(tail, f"{tail}_degree", head, f"{head}_degree", *(f"{tail}{head}_{c}" for c in carried))

    wedges = join(side("a", "b"), side("a", "c").drop("a_degree"), "a", "inner").where("b < c")
    closing = edges.select("src", "dst", *carried).toDF("b", "c", *(f"bc_{c}" for c in carried))
    triangles = join(wedges, closing, ["b", "c"], "inner")

    def path(one: str, other: str, via: str) -> str:
        fields = [f"least({one}, {other}) AS src", f"greatest({one}, {other}) AS dst"]
        fields += [f"{via} AS via", f"{via}_degree AS via_degree"]
        for column in carried:
            steps = [f"{min(end, via)}{max(end, via)}_{column}" for end in (one, other)]
            fields.append(f"if({one} < {other}, {steps[0]}, {steps[1]}) AS src_{column}")
            fields.append(f"if({one} < {other}, {steps[1]}, {steps[0]}) AS dst_{column}")
        return f"struct({', '.join(fields)})"

    return triangles.selectExpr(f"inline(array({path(*'abc')}, {path(*'acb')}, {path(*'bca')}))")
