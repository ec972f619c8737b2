"""The `graph` family as NetworkX computes it."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd

from qdup_spark.features.graph import FAMILY
from qdup_spark.graph.stage import graph_features, with_graph_features
from qdup_spark.schema import COMPONENT, HASH1, HASH2
from qdup_spark.spark import materialize


def pairs_frame(spark, pairs):
    rows = [(row, one, other) for row, (one, other) in enumerate(pairs)]
    return materialize(spark.createDataFrame(rows, f"row long, {HASH1} long, {HASH2} long"))


def in_row_order(frame):
    """Component ids come as text, because pandas would round a long column that holds a null."""
    frame = frame.withColumn(COMPONENT, frame[COMPONENT].cast("string")).drop(HASH1, HASH2)
    return frame.toPandas().sort_values("row", ignore_index=True).drop(columns="row")


def computed(frame):
    return in_row_order(with_graph_features(frame, graph_features(frame)))


def expected(pairs):
    frequency = Counter(node for pair in pairs for node in pair if node is not None)
    graph = nx.Graph()
    graph.add_nodes_from(frequency)
    graph.add_edges_from(pair for pair in pairs if None not in pair and pair[0] != pair[1])
    per_side = {
        "frequency": frequency,
        "degree": graph.degree,
        "kcore": nx.core_number(graph),
        "pagerank": {node: rank * len(graph) for node, rank in nx.pagerank(graph, tol=1e-12, max_iter=999).items()},
        "neighbour_degree": {node: mean or math.nan for node, mean in nx.average_neighbor_degree(graph).items()},
        "triangles": nx.triangles(graph),
    }
    component = {}
    for nodes in nx.connected_components(graph):
        possible = len(nodes) * (len(nodes) - 1)
        density = _ratio(sum(graph.degree[node] for node in nodes), possible)
        values = {COMPONENT: str(min(nodes)), "component_size": len(nodes), "component_density": density}
        component |= dict.fromkeys(nodes, values)
    near = {node: set(graph[node]) for node in graph}

    def features(one, other):
        row = dict(component.get(other if one is None else one, {COMPONENT: None}))
        if one is None or other is None:
            return row
        for name, values in per_side.items():
            row[f"{name}_min"], row[f"{name}_max"] = sorted((values[one], values[other]))
        common = near[one] & near[other]
        return row | {
            "frequency_sum": frequency[one] + frequency[other],
            "frequency_difference": abs(frequency[one] - frequency[other]),
            "common_neighbours": len(common),
            "neighbour_jaccard": _ratio(len(common), len(near[one]) + len(near[other]) - len(common)),
            "neighbour_overlap": _ratio(len(common), row["degree_min"]),
            "adamic_adar": math.nan if one == other else sum(1 / math.log(len(near[node])) for node in common),
        }

    return pd.DataFrame([features(*pair) for pair in pairs], columns=[COMPONENT, *FAMILY.columns])


def assert_matches_networkx(actual, pairs):
    wanted = expected(pairs)
    assert list(actual.columns) == list(wanted.columns)
    assert list(actual[COMPONENT].fillna("")) == list(wanted[COMPONENT].fillna(""))
    for name in FAMILY.columns:
        tolerance = 0.01 if name.startswith("pagerank") else 1e-6 if name == "adamic_adar" else 0
        assert actual[name].dtype == np.float32
        np.testing.assert_allclose(actual[name], wanted[name].astype(np.float32), rtol=tolerance, err_msg=name)


def _ratio(part, whole):
    return part / whole if whole else math.nan
