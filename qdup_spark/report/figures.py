"""The numbers that the report shows of one part, from its held-out predictions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qdup_spark.schema import LABEL
from qdup_spark.text.ragged import Floats
from qdup_spark.training.metrics import CALIBRATION_BINS, METRICS, measure

RESAMPLES = 200
FIRM_ROWS = 300
"""With fewer held-out rows, the figures come with a warning."""
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.95)
_CURVE_POINTS = 200
_FEWEST_IN_BIN = 5


class Decisions(NamedTuple):
    """The confusion matrix at one threshold."""

    threshold: float
    is_chosen: bool
    found: int
    missed: int
    false_merges: int
    kept_apart: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class Predictions:
    """One part's held-out rows, by rising probability."""

    labels: NDArray[Any]
    probabilities: Floats
    predicted: NDArray[Any]
    rows: NDArray[Any]
    """Their places among the held-out rows."""

    @classmethod
    def of(cls, held_out: pd.DataFrame, part: str) -> "Predictions":
        probabilities = held_out[f"probability_{part}"].to_numpy(np.float64)
        order = np.argsort(probabilities, kind="stable")
        labels, predicted = held_out[LABEL].to_numpy(np.int8), held_out[f"predicted_{part}"].to_numpy(bool)
        return cls(labels[order], probabilities[order], predicted[order], order)

    def intervals(self, seed: int) -> dict[str, tuple[float, float]]:
        """95% percentile bootstrap intervals. With one seed, every part is measured on the same resamples."""
        random, count = np.random.default_rng(seed), len(self.rows)
        figures = []
        for _ in range(RESAMPLES):
            # Repeating rows in place keeps them sorted, which makes ranking them for the AUC cheap.
            copies = np.bincount(random.integers(count, size=count), minlength=count)[self.rows]
            drawn = np.repeat(np.arange(count), copies)
            figures.append(measure(self.labels[drawn], self.probabilities[drawn], self.predicted[drawn]))
        bounds = pd.DataFrame(figures).quantile([0.025, 0.975]).to_numpy().T
        intervals = {name: (low, high) for name, (low, high) in zip(METRICS, bounds, strict=True) if not np.isnan(low)}
        del intervals["calibration_error"]  # Resampling only ever adds to it, so its interval would mislead.
        return intervals

    def decisions(self, threshold: float, is_chosen: bool = False) -> Decisions:
        """The chosen decisions are the recorded ones: with k folds, each round had a threshold of its own."""
        predicted = self.predicted if is_chosen else self.probabilities >= threshold
        kept_apart, false_merges, missed, found = np.bincount(2 * self.labels + predicted, minlength=4).tolist()
        metrics = measure(self.labels, self.probabilities, predicted)
        return Decisions(threshold, is_chosen, found, missed, false_merges, kept_apart, metrics)

    def precision_recall(self) -> tuple[Floats, Floats]:
        """Recall and precision as the threshold falls, thinned for drawing. Empty with no duplicate."""
        if not self.labels.any():
            return np.empty(0), np.empty(0)
        _, starts = np.unique(self.probabilities, return_index=True)
        starts = starts[np.unique(np.linspace(0, len(starts) - 1, _CURVE_POINTS).round().astype(int))][::-1]
        hits = self.labels[::-1].cumsum()[::-1][starts]
        return hits / self.labels.sum(), hits / (len(self.labels) - starts)

    def calibration(self) -> tuple[Floats, Floats]:
        """Mean probability and share of duplicates in each bin of enough rows. Few rows get wide bins."""
        count = int(np.clip(len(self.labels) // 20, 3, CALIBRATION_BINS))
        bins = np.digitize(self.probabilities, np.linspace(0, 1, count + 1)[1:-1])
        means = pd.DataFrame({"said": self.probabilities, "found": self.labels}).groupby(bins).mean()
        means = means[np.bincount(bins)[means.index] >= _FEWEST_IN_BIN]
        return means["said"].to_numpy(), means["found"].to_numpy()
