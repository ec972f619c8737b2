"""`known_links` and `neighbourhood` against NetworkX, on seeded random graphs."""

import networkx as nx
import numpy as np
import pytest

from qdup_spark.features import known_links, neighbourhood
from qdup_spark.features.adjacency import Adjacency


@pytest.fixture(params=range(4))
def case(request):
    rng, graph = np.random.default_rng(request.param), nx.gnm_random_graph(30, 40 + 30 * request.param, request.param)
    edges = np.array(graph.edges)
    return rng, graph, edges, Adjacency(edges[:, 0] * 7 - 50, edges[:, 1] * 7 - 50)


def assert_rows(computed, expected, family):
    assert computed.keys() == family.columns.keys()
    for name in expected[0]:
        np.testing.assert_allclose(computed[name], [row[name] for row in expected], atol=1e-9, err_msg=name)


def test_known_links(case):
    rng, graph, edges, adjacency = case
    labels = rng.choice([0, 1, np.nan], len(edges), p=[0.4, 0.3, 0.3])
    same, other = nx.empty_graph(graph), nx.empty_graph(graph)
    same.add_edges_from(edges[labels == 1])
    other.add_edges_from(edges[labels == 0])
    chosen, expected = np.flatnonzero(np.isnan(labels)), []
    for a, b in edges[chosen]:
        groups = nx.node_connected_component(same, a), nx.node_connected_component(same, b)
        expected.append(
            {
                "linked_by_duplicates": nx.has_path(same, a, b),
                "groups_conflicts": len(list(nx.edge_boundary(other, *groups))),
                "common_duplicates": len(nx.common_neighbors(same, a, b)),
                "common_non_duplicates": len(nx.common_neighbors(other, a, b)),
                "common_mixed": len(set(same[a]) & set(other[b])) + len(set(other[a]) & set(same[b])),
                "known_duplicates_max": max(same.degree[a], same.degree[b]),
                "known_non_duplicates_min": min(other.degree[a], other.degree[b]),
                "group_size_min": min(map(len, groups)),
            }
        )
    assert_rows(known_links.compute(adjacency, chosen, labels), expected, known_links.FAMILY)


def test_neighbourhood(case):
    rng, graph, edges, adjacency = case
    weights, expected = rng.random(len(edges)), []
    graph.add_weighted_edges_from((a, b, weight) for (a, b), weight in zip(edges, weights, strict=True))
    for a, b in edges:
        steps = [(graph[a][c]["weight"], graph[b][c]["weight"]) for c in nx.common_neighbors(graph, a, b)]
        products = [x * y for x, y in steps]
        others = [[edge["weight"] for far, edge in graph[end].items() if far not in (a, b)] for end in (a, b)]
        expected.append(
            {
                "neighbour_weight_mean_max": max((np.mean(side) for side in others if side), default=np.nan),
                "neighbour_weight_sum_min": min(map(sum, others)),
                "path_weight_sum": sum(products),
                "path_weight_mean": np.mean(products) if steps else np.nan,
                "path_weight_max": max(products, default=np.nan),
                "path_gap_max": max((abs(x - y) for x, y in steps), default=np.nan),
            }
        )
    assert_rows(neighbourhood.compute(adjacency, np.arange(len(edges)), weights), expected, neighbourhood.FAMILY)
