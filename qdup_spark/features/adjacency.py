"""Whole components of the question graph inside one task, for the families that are computed at training time."""

import numpy as np

from qdup_spark.text.ragged import Floats, Ints, compiled, offsets_of


class Adjacency:
    """Edge i joins nodes `ends[0, i]` and `ends[1, i]`. No edge repeats, and none is a loop."""

    def __init__(self, one: Ints, other: Ints) -> None:
        nodes, numbered = np.unique(np.append(one, other), return_inverse=True)
        self.nodes, self.edges = len(nodes), len(one)
        self.ends: Ints = numbered.reshape(2, -1)
        far = self.ends[::-1].ravel()
        order = np.lexsort((far, numbered))
        self.degrees = np.bincount(numbered, minlength=self.nodes)
        self._offsets, self._neighbours = offsets_of(self.degrees), far[order]
        self._edge_at = np.tile(np.arange(self.edges), 2)[order]

    def side_sums(self, chosen: Ints, weights: Floats) -> Floats:
        """For both ends of each chosen edge, the summed weight of that end's other edges."""
        totals = np.bincount(self.ends.ravel(), np.tile(weights, 2), self.nodes)
        return totals[self.ends[:, chosen]] - weights[chosen]

    def paths(self, chosen: Ints, weights: Floats) -> Floats:
        """Over each chosen edge's two-step paths: their count, the sum and the largest of the two steps' product,
        and the sum and the largest of the two steps' difference."""
        return _paths(
            self.ends[0][chosen], self.ends[1][chosen], self._offsets, self._neighbours, weights[self._edge_at]
        )


@compiled
def _paths(starts: Ints, stops: Ints, offsets: Ints, neighbours: Ints, weights: Floats) -> Floats:
    result = np.zeros((5, len(starts)))
    for edge in range(len(starts)):
        few, many = starts[edge], stops[edge]
        if offsets[few + 1] - offsets[few] > offsets[many + 1] - offsets[many]:
            few, many = many, few  # Searching the longer list keeps a hub cheap.
        candidates = neighbours[offsets[many] : offsets[many + 1]]
        for step in range(offsets[few], offsets[few + 1]):
            found = np.searchsorted(candidates, neighbours[step])
            if found < len(candidates) and candidates[found] == neighbours[step]:
                first, second = weights[step], weights[offsets[many] + found]
                result[0, edge] += 1
                result[1, edge] += first * second
                result[2, edge] = max(result[2, edge], first * second)
                result[3, edge] += abs(first - second)
                result[4, edge] = max(result[4, edge], abs(first - second))
    return result
