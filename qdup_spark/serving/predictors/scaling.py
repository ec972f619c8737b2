"""Brings dense features to one scale, for the learners that need it."""

import numpy as np

from qdup_spark.serving.examples import Matrix
from qdup_spark.serving.predictors.base import Arrays
from qdup_spark.text.ragged import Floats


def _compress(values: Matrix) -> Matrix:
    """Counts have long tails."""
    compressed: Matrix = np.copysign(np.log1p(np.abs(values)), values)
    return compressed


def moments(values: Matrix) -> Floats:
    """Count, sum and sum of squares of each column, which add up over batches."""
    compressed = _compress(values).astype(np.float64)
    return np.stack([np.isfinite(compressed).sum(0), np.nansum(compressed, 0), np.nansum(compressed**2, 0)])


def fit_scaling(summed_moments: Floats) -> Arrays:
    count, total, squares = summed_moments
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    scale = np.where(deviation > 1e-5, 1 / np.maximum(deviation, 1e-5), 0)
    return {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}


def standardise(values: Matrix, scaling: Arrays) -> Matrix:
    """A missing value becomes the mean."""
    scaled: Matrix = np.nan_to_num((_compress(values) - scaling["mean"]) * scaling["scale"], copy=False).clip(-5, 5)
    return scaled
