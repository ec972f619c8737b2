import random

import networkx as nx

from qdup_spark.graph.paths import two_step_paths, with_degrees
from tests.graph.shapes import compact_shapes


def test_paths_are_each_edges_common_neighbours_with_the_values_of_both_steps(spark):
    graph = nx.disjoint_union_all(compact_shapes(seed=3))
    rng = random.Random(3)
    graph = nx.relabel_nodes(graph, dict(zip(graph, rng.sample(range(-(10**6), 10**6), len(graph)), strict=True)))
    nx.set_edge_attributes(graph, {edge: rng.random() for edge in graph.edges}, "weight")
    rows = [(*sorted(ends), weight) for *ends, weight in graph.edges(data="weight")]

    paths = two_step_paths(with_degrees(spark.createDataFrame(rows, "src long, dst long, weight double")), "weight")

    assert paths.columns == ["src", "dst", "via", "via_degree", "src_weight", "dst_weight"]
    assert sorted(map(tuple, paths.collect())) == sorted(
        (src, dst, via, graph.degree[via], graph[src][via]["weight"], graph[dst][via]["weight"])
        for src, dst, _ in rows
        for via in nx.common_neighbors(graph, src, dst)
    )
