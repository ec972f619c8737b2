"""Average linkage on a sparse graph of scores.

Two clusters merge while the mean score between them reaches the threshold. Pairs that were no candidates count as
zeros, so one likely pair cannot join two groups, and clusters do not chain.
"""

import heapq

import numpy as np

from qdup_spark.text.ragged import Floats, Ints, compiled

APART = -np.inf
"""The score of a pair that must never share a cluster."""
# Between large groups few pairs can be candidates, as a question has only so many. So of n pairs, at most n to this
# power are expected, and only those that are missing from them count as zeros.
_CROWDING = 0.6
_ENOUGH_LINKS = 14


@compiled
def agglomerate(start: Ints, first: Ints, second: Ints, scores: Floats, threshold: float) -> Ints:
    """Each node's cluster, named by one of its nodes. `start` names those that the nodes begin in, in the same way."""
    parent, sizes = start.copy(), np.bincount(start, minlength=len(start))
    # Each cluster has a linked list of half edges, so that a merge joins two lists in one step.
    head, tail = np.full(len(start), -1), np.full(len(start), -1)
    others, totals = np.concatenate((second, first)), np.ones((2 * len(scores), 2))  # Of scores, and of pairs.
    totals[:, 0] = np.concatenate((scores, scores))
    following = np.full(len(others), -1)
    for edge, node in enumerate(np.concatenate((first, second))):
        owner = parent[node]
        if head[owner] < 0:
            tail[owner] = edge
        following[edge], head[owner] = head[owner], edge
    seen = np.full(len(start), -1)
    # An entry is brought up to date when it comes to the top.
    heap = [(-np.inf, cluster) for cluster in range(len(start)) if head[cluster] >= 0]
    while heap:
        _, cluster = heapq.heappop(heap)
        if parent[cluster] != cluster:
            continue
        _sum_by_neighbour(cluster, parent, head, tail, following, others, totals, seen)
        best, partner, edge = -np.inf, -1, head[cluster]
        while edge >= 0:
            other = others[edge]
            mean = totals[edge, 0] / max(totals[edge, 1], (sizes[cluster] * sizes[other]) ** _CROWDING)
            seen[other] = -1
            if mean > best or (mean == best and other < partner):
                best, partner = mean, other
            edge = following[edge]
        if best < threshold:
            continue
        if not heap or best >= -heap[0][0]:
            parent[partner] = cluster
            sizes[cluster] += sizes[partner]
            following[tail[cluster]], tail[cluster] = head[partner], tail[partner]
        heapq.heappush(heap, (-best, cluster))
    return np.array([_root(parent, node) for node in range(len(start))])


def adopt(clusters: Ints, first: Ints, second: Ints, scores: Floats, threshold: float) -> Ints:
    """Lets each node that is still alone join a cluster so large that its own candidates are too few for the mean."""
    sizes = np.bincount(clusters, minlength=len(clusters))[clusters]
    nodes, others, scores = np.append(first, second), np.append(second, first), np.tile(scores, 2)
    is_free = (sizes == 1) & (np.bincount(nodes[scores == APART], minlength=len(sizes)) == 0)
    asks = is_free[nodes] & (sizes[others] ** _CROWDING > _ENOUGH_LINKS)
    pairs, places, counts = np.unique(nodes[asks] * len(sizes) + clusters[others[asks]], False, True, True)
    means = np.bincount(places, scores[asks], len(pairs)) / np.maximum(counts, _ENOUGH_LINKS)
    best_last = pairs[np.argsort(means, kind="stable")][np.sort(means) >= threshold]
    adopted = clusters.copy()
    adopted[best_last // len(sizes)] = best_last % len(sizes)
    return adopted


@compiled
def _sum_by_neighbour(
    cluster: int, parent: Ints, head: Ints, tail: Ints, following: Ints, others: Ints, totals: Floats, seen: Ints
) -> None:
    """Shortens a cluster's list to one half edge for each other cluster."""
    edge, last = head[cluster], -1
    head[cluster] = -1
    while edge >= 0:
        other, after = _root(parent, others[edge]), following[edge]
        if seen[other] >= 0:
            totals[seen[other], 0] += totals[edge, 0]
            totals[seen[other], 1] += totals[edge, 1]
        elif other != cluster:
            seen[other], others[edge], following[edge] = edge, other, -1
            if last < 0:
                head[cluster] = edge
            else:
                following[last] = edge
            last = edge
        edge = after
    tail[cluster] = last


@compiled
def _root(parent: Ints, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
