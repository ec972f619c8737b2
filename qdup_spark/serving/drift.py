"""How far the text features of new pairs lie from those that a model was trained on."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc, xlogy

from qdup_spark.manifest import Record
from qdup_spark.serving.examples import Matrix
from qdup_spark.text.ragged import Ints

LARGE_PSI = 0.25
FEWEST_ROWS = 50
_BINS = 10
_FALSE_ALARMS = 0.001  # For all features together.


class Histogram(Record):
    edges: tuple[float, ...]
    """The upper end of each bin but the last."""
    counts: tuple[int, ...]
    """Of each bin, and then of the undefined values."""

    @classmethod
    def of(cls, values: Matrix) -> "Histogram":
        """Up to ten bins of about equal size. A value that fills a bin gets its own, so a shift either way shows."""
        defined = np.sort(values[np.isfinite(values)])
        deciles = defined[np.arange(1, _BINS) * len(defined) // _BINS] if len(defined) else defined
        edges, repeats = np.unique(deciles, return_counts=True)
        edges = np.union1d(edges, np.nextafter(edges[repeats > 1], np.float32(-np.inf)))
        return cls(edges=tuple(edges.tolist()), counts=tuple(_count(values, edges.tolist()).tolist()))


class Drift(Record):
    rows: int
    """How many were measured."""
    psi: dict[str, float]
    """Each feature's population stability index, the largest first."""
    drifted: tuple[str, ...]
    """The features whose index is large, and more than chance would give at this size. The largest first."""

    @property
    def verdict(self) -> str:
        if not self.drifted:
            return "No feature has drifted from the training pairs."
        worst = ", ".join(f"{name} (PSI {self.psi[name]:.2f})" for name in self.drifted[:3])
        count = f"{len(self.drifted)} of {len(self.psi)}"
        return f"Drifted from the training pairs: {count} features, most of all {worst}."


def measure_drift(training: Mapping[str, Histogram], values: Matrix) -> Drift | None:
    """`values` has a column for each histogram. None with no text feature, or too few rows to tell."""
    if not training or len(values) < FEWEST_ROWS:
        return None
    found = {
        name: _compare(np.array(histogram.counts), _count(column, histogram.edges))
        for (name, histogram), column in zip(training.items(), values.T, strict=True)
    }
    psi = {name: round(found[name][0], 4) for name in sorted(found, key=found.__getitem__, reverse=True)}
    drifted = [name for name in psi if psi[name] >= LARGE_PSI and found[name][1] < _FALSE_ALARMS / len(found)]
    return Drift(rows=len(values), psi=psi, drifted=tuple(drifted))


def _count(values: Matrix, edges: Sequence[float]) -> Ints:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _compare(old: Ints, new: Ints) -> tuple[float, float]:
    """The index, and the G-test's chance of such a gap between two samples of one population."""
    counts = np.array([old, new])[:, old + new > 0]
    sizes, pooled = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    before, after = (counts + pooled) / (sizes + 1)  # One more row, spread as all are, leaves no bin empty.
    statistic = 2 * xlogy(counts, counts / (sizes * pooled)).sum()
    return float((after - before) @ np.log(after / before)), float(chdtrc(max(len(pooled) - 1, 1), max(statistic, 0)))
