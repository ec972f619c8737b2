"""What the first-level models think of the pairs around a pair. Computed at training time, out of fold."""

import numpy as np

from qdup_spark.features.adjacency import Adjacency
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides
from qdup_spark.text.ragged import Floats, Ints


def compute(graph: Adjacency, chosen: Ints, weights: Floats) -> Columns:
    """The chosen edges' features. `weights` are probabilities from models that saw none of the chosen edges."""
    sums = graph.side_sums(chosen, weights)
    means = ratio(sums, graph.degrees[graph.ends[:, chosen]] - 1)
    count, total, best, gaps, widest = graph.paths(chosen, weights)
    return {
        "neighbour_weight_mean_min": np.minimum(*means),
        "neighbour_weight_mean_max": np.fmax(*means),
        **min_max("neighbour_weight_sum", *sums),
        "path_weight_sum": total,
        "path_weight_mean": ratio(total, count),
        "path_weight_max": np.where(count > 0, best, np.nan),
        "path_gap_mean": ratio(gaps, count),
        "path_gap_max": np.where(count > 0, widest, np.nan),
    }


FAMILY = Family(
    "neighbourhood",
    {
        **sides("neighbour_weight_mean", "Mean probability of the question's other pairs"),
        **sides("neighbour_weight_sum", "Summed probability of the question's other pairs"),
        "path_weight_sum": "Sum over common neighbours of the two steps' probabilities, multiplied",
        "path_weight_mean": "The mean of those products",
        "path_weight_max": "The largest of those products",
        "path_gap_mean": "Mean difference between the two steps' probabilities",
        "path_gap_max": "The largest such difference",
    },
    compute=None,
)
