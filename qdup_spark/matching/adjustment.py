"""What a few labels teach: a correction to the scorer's log odds, held near zero where they say nothing."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qdup_spark.manifest import Record
from qdup_spark.matching.guards import GUARDS
from qdup_spark.matching.scorer import cosine_scale
from qdup_spark.serving.decision import fit_towards
from qdup_spark.serving.examples import Matrix
from qdup_spark.text.ragged import Floats

# How far a weight is expected to move: of the intercept, the log odds, the cosine, and each guard.
_SPREADS = np.array([0.7, 0.2, 0.4, *[0.8] * len(GUARDS)])


class Adjustment(Record):
    weights: tuple[float, ...] = (0.0,) * len(_SPREADS)

    @classmethod
    def fit(cls, evidence: Matrix, cosines: Matrix, labels: NDArray[np.int64]) -> "Adjustment":
        unchanged = np.eye(len(_SPREADS))[1]
        weights = fit_towards(_design(evidence, cosines), labels, unchanged, 1 / (2 * _SPREADS**2))
        return cls(weights=tuple(weights - unchanged))

    def apply(self, evidence: Matrix, cosines: Matrix) -> tuple[Floats, Floats]:
        """Each pair's score, to rank by, and its probability, to merge by."""
        shift = _design(evidence, cosines) @ np.array(self.weights)
        return expit(evidence[:, 0] + shift), expit(evidence[:, 1] + shift)


def _design(evidence: Matrix, cosines: Matrix) -> Floats:
    typical = cosine_scale(np.array([0.85], np.float32))
    return np.column_stack([np.ones(len(cosines)), evidence[:, 1], cosine_scale(cosines) - typical, evidence[:, 2:]])
