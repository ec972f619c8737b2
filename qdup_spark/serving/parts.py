"""The pieces of a model: the stack's first level, and the parts that give probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qdup_spark.config.training import ScoreSettings
from qdup_spark.serving.decision import Calibration, for_population
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors import Predictor
from qdup_spark.text.ragged import Floats, Ints

TEXT, GRAPH, RERANK = "text", "graph", "rerank"
NO_FOLD = -1


def stack_columns(learners: Iterable[str]) -> list[str]:
    return [f"stack_{name}" for name in learners]


@dataclass(frozen=True)
class Stack:
    learners: dict[str, list[Predictor]]
    """For each first-level learner, the model that left out each fold. Empty for a model that is not stacked."""
    nets: dict[str, Predictor] = field(default_factory=dict)
    """The first-level learners that cost too much for folds. Each has learnt from all training rows."""

    @property
    def columns(self) -> list[str]:
        return stack_columns([*self.learners, *self.nets])

    @property
    def predictors(self) -> list[Predictor]:
        return [*(predictor for folds in self.learners.values() for predictor in folds), *self.nets.values()]

    def net_margins(self, examples: Examples) -> Matrix:
        return np.column_stack([net.margins(examples) for net in self.nets.values()])

    def margins(self, examples: Examples) -> Matrix:
        """By pair, learner and fold, without the nets. One more fold, at `NO_FOLD`, holds the mean of all."""
        by_fold = np.array([[model.margins(examples) for model in folds] for folds in self.learners.values()])
        return np.concatenate([by_fold, by_fold.mean(axis=1, keepdims=True)], axis=1).transpose(2, 0, 1)

    @staticmethod
    def out_of_fold(margins: Matrix, folds: Ints) -> Matrix:
        """Each pair's margins from the models that did not train on it."""
        return margins[np.arange(len(margins)), :, folds]

    @staticmethod
    def edge_weights(margins: Matrix) -> Matrix:
        """By pair and fold: the probability that the learners give together."""
        weights: Matrix = expit(margins.mean(axis=1))
        return weights

    def extend(self, examples: Examples) -> Examples:
        """Adds the stack's columns to pairs that were not trained on."""
        margins = [self.margins(examples)[:, :, NO_FOLD]] if self.learners else []
        margins += [self.net_margins(examples)] if self.nets else []
        return examples.plus(np.hstack(margins), self.columns) if margins else examples


@dataclass(frozen=True)
class Part:
    predictor: Predictor
    calibration: Calibration
    threshold: float
    validation_margins: Matrix
    validation_labels: NDArray[np.int8]

    def probabilities(self, examples: Examples) -> Floats:
        return self.calibration.probabilities(self.predictor.margins(examples))

    def adjusted(self, settings: ScoreSettings, precision: float | None) -> "Part":
        """With a prior, the threshold is chosen again, on validation rows that are weighted to that share."""
        part = self
        if settings.prior is not None:
            rows = self.validation_margins, self.validation_labels
            calibration, threshold = for_population(self.calibration, *rows, precision, settings.prior)
            part = replace(self, calibration=calibration, threshold=threshold)
        return part if settings.threshold is None else replace(part, threshold=settings.threshold)
