"""The graph features of a file of pairs by igraph and Python's sets, which share no code with the product."""

import math

import igraph
import numpy as np
import pandas as pd

TOLERANCES = {"pagerank_min": 0.01, "pagerank_max": 0.01, "adamic_adar": 1e-6}
"""Relative. All other columns must be equal in float32."""


def question_graph(pairs: pd.DataFrame) -> tuple[igraph.Graph, np.ndarray]:
    """The graph of distinct texts, and each row's two nodes."""
    nodes, texts = pd.factorize(pd.concat([pairs.question1, pairs.question2]))
    ends = nodes.reshape(2, -1)
    return igraph.Graph(len(texts), ends.T).simplify(), ends


def shape(pairs: pd.DataFrame) -> dict[str, object]:
    graph, ends = question_graph(pairs)
    degrees, component = np.array(graph.degree()), np.array(graph.connected_components().membership)
    return {
        "Pairs": f"{len(pairs):,}",
        "Distinct pairs": f"{graph.ecount():,}",
        "Questions": f"{graph.vcount():,}",
        "Characters": f"{pairs.question1.str.len().mean():.0f}",
        "Duplicates": f"{pairs.is_duplicate.astype(float).mean():.0%}",
        "In one pair": f"{np.mean(degrees == 1):.0%}",
        "Top degree": f"{degrees.max():,}",
        "Top core": max(graph.coreness()),
        "Pairs in the largest component": f"{np.bincount(component[ends[0]]).max():,}",
    }


def expected_features(pairs: pd.DataFrame) -> pd.DataFrame:
    """For pairs with no blank question. `component` numbers the components in its own way."""
    graph, ends = question_graph(pairs)
    degree, component = np.array(graph.degree()), np.array(graph.connected_components().membership)
    frequency = np.bincount(ends.ravel())
    of_nodes = {
        "frequency": frequency,
        "degree": degree,
        "kcore": np.array(graph.coreness()),
        "pagerank": np.array(graph.pagerank()) * graph.vcount(),
        "neighbour_degree": np.array(graph.knn()[0]),
        "triangles": np.rint(np.array(graph.transitivity_local_undirected(mode="zero")) * degree * (degree - 1) / 2),
    }
    columns = {f"{name}_{f.__name__}": f(v[ends], axis=0) for name, v in of_nodes.items() for f in (np.min, np.max)}
    is_loop = ends[0] == ends[1]
    common, weight = np.where(is_loop, degree[ends[0]], 0), np.where(is_loop, np.nan, 0)
    near = {node: set(graph.neighbors(node)) for node in np.flatnonzero(degree > 1).tolist()}
    inner = np.flatnonzero((columns["degree_min"] > 1) & ~is_loop)
    for row, one, other in zip(inner.tolist(), *ends[:, inner].tolist(), strict=True):
        shared = near[one] & near[other]
        common[row], weight[row] = len(shared), sum(1 / math.log(len(near[node])) for node in shared)
    size, degrees = np.bincount(component)[component[ends[0]]], np.bincount(component, degree)[component[ends[0]]]
    with np.errstate(invalid="ignore"):
        columns |= {
            "frequency_sum": frequency[ends].sum(axis=0),
            "frequency_difference": np.ptp(frequency[ends], axis=0),
            "common_neighbours": common,
            "neighbour_jaccard": common / (degree[ends].sum(axis=0) - common),
            "neighbour_overlap": common / columns["degree_min"],
            "adamic_adar": weight,
            "component_size": size,
            "component_density": degrees / (size * (size - 1)),
        }
    return pd.DataFrame(columns, dtype=np.float32).assign(component=component[ends[0]])


def mismatches(actual: pd.DataFrame, expected: pd.DataFrame) -> dict[str, int]:
    """The number of wrong rows in each column that has any. Both have the same rows in the same order."""
    wrong = {
        name: int((~np.isclose(actual[name], expected[name], TOLERANCES.get(name, 0), 0, equal_nan=True)).sum())
        for name in expected.columns.drop("component")
    }
    ours, theirs = (pd.factorize(column)[0] for column in (actual.component_id, expected.component))
    wrong["component_id"] = int((ours != theirs).sum())
    return {name: count for name, count in wrong.items() if count}
