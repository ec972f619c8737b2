"""The figures that every learner is judged by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.text.ragged import Floats

METRICS = ("log_loss", "accuracy", "f1", "precision", "recall", "auc", "calibration_error")
CALIBRATION_BINS = 10


def log_losses(labels: NDArray[Any], probabilities: Floats) -> Floats:
    losses: Floats = -np.log(np.where(labels == 1, probabilities, 1 - probabilities).clip(1e-15))
    return losses


def log_loss(labels: NDArray[Any], probabilities: Floats) -> float:
    return float(log_losses(labels, probabilities).mean())


def measure(labels: NDArray[Any], probabilities: Floats, predicted: NDArray[Any]) -> dict[str, float]:
    """Accuracy is at a probability of one half; F1, precision and recall are of `predicted`. NaN where undefined."""
    labels = labels.astype(np.float64)
    duplicates, others = labels.sum(), (1 - labels).sum()
    hits, called = (labels * predicted).sum(), np.float64(predicted.sum())
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    _, places, ties = np.unique(probabilities, return_inverse=True, return_counts=True)
    with np.errstate(invalid="ignore"):
        figures = (
            log_loss(labels, probabilities),
            ((probabilities >= 0.5) == labels).mean(),
            2 * hits / (called + duplicates),
            hits / called,
            hits / duplicates,
            ((ties.cumsum() - (ties - 1) / 2)[places] @ labels - duplicates * (duplicates + 1) / 2)
            / (duplicates * others),
            np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels),
        )
    return dict(zip(METRICS, map(float, figures), strict=True))
