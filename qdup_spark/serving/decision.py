"""From margins to probabilities, and from probabilities to decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from qdup_spark.manifest import Record
from qdup_spark.text.ragged import Floats

_PULL = 2.0  # Towards leaving the margins as they are, so that a few dozen rows cannot distort them.


class Calibration(Record):
    """Platt scaling."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, margins: NDArray[Any], labels: NDArray[Any]) -> "Calibration":
        from scipy.optimize import minimize  # Scoring does not need it.

        design = np.column_stack([margins.astype(np.float64), np.ones(len(margins))])

        def loss(line: Floats) -> tuple[float, Floats]:
            scaled, drift = design @ line, line - (1, 0)
            value = (np.logaddexp(0, scaled) - labels * scaled).sum() + _PULL * drift @ drift
            return value, design.T @ (expit(scaled) - labels) + 2 * _PULL * drift

        slope, intercept = minimize(loss, np.array([1.0, 0.0]), jac=True, method="L-BFGS-B").x
        return cls(slope=slope, intercept=intercept)

    def probabilities(self, margins: NDArray[Any]) -> Floats:
        probabilities: Floats = expit(self.slope * margins.astype(np.float64) + self.intercept)
        return probabilities

    def shifted(self, trained_share: float, share: float) -> "Calibration":
        """For a population with another share of duplicates, by Bayes' rule."""
        return Calibration(slope=self.slope, intercept=self.intercept + logit(share) - logit(trained_share))


def choose_threshold(
    probabilities: Floats, labels: NDArray[Any], precision: float | None, duplicate_weight: float = 1
) -> float | None:
    """The threshold of the best F1, or the lowest one that gives `precision`; None if none does."""
    values, places = np.unique(probabilities, return_inverse=True)
    hits, misses = (
        np.bincount(places, weights)[::-1].cumsum()[::-1] for weights in (labels * duplicate_weight, 1 - labels)
    )
    if precision is None:
        best = int(np.argmax(hits / (hits + misses + hits[0])))
    elif (precise := hits >= precision * (hits + misses)).any():
        best = int(np.argmax(precise))
    else:
        return None
    return float(values[best] + (values[best - 1] if best else 0)) / 2  # Halfway, so that rounding flips no row.
