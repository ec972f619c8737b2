"""Finishes the core numbers of long thin components, such as chains, which would need a Pregel round per hop."""

import numba
import numpy as np
import pandas as pd
from numpy.typing import NDArray


def core_numbers(edges: pd.DataFrame) -> pd.DataFrame:
    """`id` and `peeled_kcore` for the nodes of whole components, given each of their edges once."""
    ids, tails = np.unique(np.concatenate([edges["src"], edges["dst"]]), return_inverse=True)
    neighbours = np.roll(tails, len(edges))[np.argsort(tails)]
    return pd.DataFrame({"id": ids, "peeled_kcore": _peel(np.bincount(tails), neighbours).astype(np.int32)})


@numba.njit(cache=True)
def _peel(degrees: NDArray[np.int64], neighbours: NDArray[np.int64]) -> NDArray[np.int64]:
    """Removes nodes of degree k until none is left, for k = 1, 2, ...; a degree stops falling at the core number."""
    ends = np.cumsum(degrees)
    cores = degrees.copy()
    remaining = np.arange(len(degrees))
    while len(remaining):
        level = cores[remaining].min()
        removed = list(remaining[cores[remaining] == level])
        while removed:
            node = removed.pop()
            for neighbour in neighbours[ends[node] - degrees[node] : ends[node]]:
                if cores[neighbour] > level:
                    cores[neighbour] -= 1
                    if cores[neighbour] == level:
                        removed.append(neighbour)
        remaining = remaining[cores[remaining] > level]
    return cores
