"""Clusters a block of questions, within what labels and an earlier run have settled."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from qdup_spark.matching.linkage import APART, adopt, agglomerate
from qdup_spark.text.ragged import Floats, Ints


class Link(IntEnum):
    SCORED = 0
    EARLIER = 1
    """The two were in one cluster, and stay so unless a label parts that cluster."""
    SAME = 2
    DIFFERENT = 3


def numbered(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """The sorted keys of some pairs, and each pair's two places among them."""
    keys, places = np.unique(np.concatenate([first, second]), return_inverse=True)
    return keys, places[: len(first)], places[len(first) :]


def components(count: int, first: Ints, second: Ints) -> Ints:
    """Each node's connected component, named by its lowest node."""
    links = coo_matrix((np.ones(len(first), np.bool_), (first, second)), (count, count))
    return _lowest_member(connected_components(links, directed=False)[1])


def group(first: Ints, second: Ints, links: NDArray[np.int32], scores: Floats, threshold: float) -> tuple[Ints, Ints]:
    """The keys of these pairs' questions, and for each the lowest key in its cluster."""
    keys, first, second = numbered(first, second)
    different = links == Link.DIFFERENT
    joined = (links == Link.EARLIER) | (links == Link.SAME)
    start = components(len(keys), first[joined], second[joined])
    if (clashes := different & (start[first] == start[second])).any():
        joined &= (links == Link.SAME) | ~np.isin(start[first], start[first[clashes]])
        start = components(len(keys), first[joined], second[joined])
    weighed = np.flatnonzero(different | (links == Link.SCORED))
    weighed = weighed[np.argsort(first[weighed] * len(keys) + second[weighed], kind="stable")]  # Ties go one way.
    edges = first[weighed], second[weighed], np.where(different, APART, scores)[weighed]
    return keys, keys[_lowest_member(adopt(agglomerate(start, *edges, threshold), *edges, threshold))]


def _lowest_member(names: Ints) -> Ints:
    _, lowest, places = np.unique(names, return_index=True, return_inverse=True)
    return lowest[places]
