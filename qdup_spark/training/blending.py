"""Combines several models' probabilities. Each matrix has a row per pair and a column per model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import rankdata

from qdup_spark.errors import UserError, unknown
from qdup_spark.serving.decision import Calibration, for_population
from qdup_spark.text.ragged import Floats
from qdup_spark.training.metrics import log_loss

Method = Literal["mean", "geometric", "rank"]
_NEAR_ZERO = 1e-15


@dataclass(frozen=True)
class Blend:
    method: Method
    weights: tuple[float, ...]
    """They sum to 1."""
    rank_scales: tuple[tuple[Floats, Floats], ...] = ()
    """For each model, rising probabilities and their ranks between 0 and 1."""
    calibration: Calibration | None = None
    threshold: float = 0.5

    @classmethod
    def of(cls, method: Method, models: int, weights: Sequence[float] | None = None) -> "Blend":
        if method not in get_args(Method):
            raise unknown("method", method, get_args(Method))
        if models < 2:
            raise UserError("A blend needs two or more models or prediction files.")
        given = np.ones(models) if weights is None else np.array(weights, float)
        if len(given) != models:
            raise UserError(f"There are {len(given)} weights for {models} models. Give one for each, in their order.")
        if not np.isfinite(given).all() or given.min() < 0 or not given.any():
            raise UserError("Weights must be numbers of 0 or more, and not all 0, such as 2,1.")
        return cls(method, tuple((given / given.sum()).tolist()))

    @property
    def gives_probabilities(self) -> bool:
        return self.method != "rank" or self.calibration is not None

    def ranked_among(self, reference: Floats) -> "Blend":
        """Fixes the rows that ranks are counted in, so that a calibration still holds on other rows."""
        return replace(self, rank_scales=tuple(map(_rank_scale, reference.T))) if self.method == "rank" else self

    def values(self, probabilities: Floats) -> Floats:
        means = self._mean(self._terms(probabilities), np.array(self.weights))
        return means if self.calibration is None else self.calibration.probabilities(_margins(means))

    def with_fitted_weights(self, probabilities: Floats, labels: NDArray[Any]) -> "Blend":
        """Those of the lowest log loss after calibration, whose slope and intercept are searched along with them."""
        terms = self._terms(probabilities)

        def loss(point: Floats) -> float:
            return log_loss(labels, expit(point[0] * _margins(self._mean(terms, point[2:])) + point[1]))

        bounds = [(0, None), (None, None), *[(0, 1)] * len(self.weights)]
        whole = {"type": "eq", "fun": lambda point: point[2:].sum() - 1}
        best = minimize(loss, [1, 0, *self.weights], method="SLSQP", bounds=bounds, constraints=whole, tol=1e-9).x[2:]
        return replace(self, weights=tuple((best / best.sum()).tolist()))

    def calibrated(
        self, probabilities: Floats, labels: NDArray[Any], precision: float | None = None, prior: float | None = None
    ) -> "Blend":
        """Also chooses the threshold, as training does. `prior` is the share of duplicates in the rows to blend."""
        margins = _margins(self.values(probabilities))
        calibration, threshold = for_population(Calibration.fit(margins, labels), margins, labels, precision, prior)
        return replace(self, calibration=calibration, threshold=threshold)

    def _terms(self, probabilities: Floats) -> Floats:
        if self.method == "rank":
            scaled = zip(probabilities.T, self.rank_scales, strict=True)
            return np.column_stack([np.interp(column, *scale) for column, scale in scaled])
        return np.log(probabilities.clip(_NEAR_ZERO)) if self.method == "geometric" else probabilities

    def _mean(self, terms: Floats, weights: Floats) -> Floats:
        means: Floats = np.exp(terms @ weights) if self.method == "geometric" else terms @ weights
        return means.clip(0, 1)


def _margins(means: Floats) -> Floats:
    margins: Floats = logit(means.clip(_NEAR_ZERO, 1 - _NEAR_ZERO))
    return margins


def _rank_scale(reference: Floats) -> tuple[Floats, Floats]:
    """Ties share their middle rank. The ends keep the order of probabilities that lie beyond the reference."""
    ranks = np.append((rankdata(reference) - 0.5) / len(reference), [0, 1])
    values, places = np.unique(np.append(reference, [0, 1]), return_index=True)
    return values, ranks[places]
