"""From margins to probabilities, and from probabilities to decisions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from qdup_spark.manifest import Record
from qdup_spark.progress import log
from qdup_spark.text.ragged import Floats

NEVER = float(np.nextafter(1, 2))
_PULL = 2.0  # Towards leaving the margins as they are, so that a few dozen rows cannot distort them.


def fit_towards(
    design: Floats, labels: NDArray[Any], expected: Floats, pull: float | Floats, least: float | Floats = -np.inf
) -> Floats:
    """Logistic regression whose weights are pulled towards `expected`, not towards zero."""
    from scipy.optimize import Bounds, minimize  # Scoring does not need it.

    def loss(weights: Floats) -> tuple[float, Floats]:
        scaled, drift = design @ weights, weights - expected
        value = (np.logaddexp(0, scaled) - labels * scaled).sum() + (pull * drift) @ drift
        return value, design.T @ (expit(scaled) - labels) + 2 * pull * drift

    weights: Floats = minimize(loss, expected, jac=True, method="L-BFGS-B", bounds=Bounds(least)).x
    return weights


class Calibration(Record):
    """Platt scaling."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, margins: NDArray[Any], labels: NDArray[Any], intercept: float = 0) -> "Calibration":
        """`intercept` is the one to expect, where training shifted the share of duplicates."""
        design = np.column_stack([margins.astype(np.float64), np.ones(len(margins))])
        line = fit_towards(design, labels, np.array([1.0, intercept]), _PULL)
        return cls(slope=line[0], intercept=line[1])

    def log_odds(self, margins: NDArray[Any]) -> Floats:
        return self.slope * margins.astype(np.float64) + self.intercept

    def probabilities(self, margins: NDArray[Any]) -> Floats:
        probabilities: Floats = expit(self.log_odds(margins))
        return probabilities


def for_population(
    calibration: Calibration, margins: NDArray[Any], labels: NDArray[Any], precision: float | None, prior: float | None
) -> tuple[Calibration, float]:
    """The calibration, by Bayes' rule, and the threshold for a population whose share of duplicates is `prior`."""
    shift = 0 if prior is None else logit(prior) - logit(labels.mean())
    shifted = Calibration(slope=calibration.slope, intercept=calibration.intercept + shift)
    return shifted, choose_threshold(shifted.probabilities(margins), labels, precision, np.exp(shift))


def choose_threshold(
    probabilities: Floats, labels: NDArray[Any], precision: float | None, duplicate_weight: float = 1
) -> float:
    """The threshold of the best F1, or the lowest one that gives `precision`; one that no pair reaches if none does."""
    values, places = np.unique(probabilities, return_inverse=True)
    hits, misses = (
        np.bincount(places, weights)[::-1].cumsum()[::-1] for weights in (labels * duplicate_weight, 1 - labels)
    )
    if precision is None:
        best = int(np.argmax(hits / (hits + misses + hits[0])))
    elif (precise := hits >= precision * (hits + misses)).any():
        best = int(np.argmax(precise))
    else:
        log.warning(
            "No threshold gives a precision of %s, so nothing is a duplicate. Lower it, or use --threshold.", precision
        )
        return NEVER
    return float(values[best] + (values[best - 1] if best else 0)) / 2  # Halfway, so that rounding flips no row.
