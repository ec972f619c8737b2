"""Which features the parts lean on, and how the strongest are spread over the two classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qdup_spark.features import known_links, neighbourhood
from qdup_spark.features.definition import Definition
from qdup_spark.features.registry import load_families
from qdup_spark.report.charts import Axis, Chart, Series
from qdup_spark.schema import LABEL
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.training.evaluation import Evaluation

_LISTED = 10
_DRAWN = {TEXT: 6, GRAPH: 9}
"""The distributions that are shown once this part's have been added."""


@dataclass(frozen=True)
class Importance:
    """Shares of the whole, largest first, without zeros."""

    features: dict[str, float]
    families: dict[str, float]

    @classmethod
    def of(cls, evaluation: Evaluation, part: str) -> "Importance":
        shares = evaluation.importance[part]
        families = {name: sum(shares.get(c, 0) for c in columns) for name, columns in evaluation.families.items()}
        return cls(_largest(shares, _LISTED), _largest(families))


@dataclass(frozen=True)
class Spread:
    feature: str
    missing: float
    """The share of held-out rows that have no value."""
    chart: Chart | None


def meanings(definition: Definition, evaluation: Evaluation) -> dict[str, str]:
    families = [*load_families(tuple(definition.families)), known_links.FAMILY, neighbourhood.FAMILY]
    stacked = evaluation.families.get("stack", ())
    return {column: meaning for family in families for column, meaning in family.columns.items()} | {
        column: f"The first-level {column.removeprefix('stack_')} learner's opinion, in log-odds" for column in stacked
    }


def top_spreads(evaluation: Evaluation) -> list[Spread]:
    names: list[str] = []
    for part, count in _DRAWN.items():
        if part in evaluation.parts:
            names += [name for name in _largest(evaluation.importance[part]) if name not in names][: count - len(names)]
    return [_spread(evaluation.held_out, name) for name in names]


def _largest(shares: dict[str, float], count: int | None = None) -> dict[str, float]:
    return {name: share for name, share in Counter(shares).most_common(count) if share > 0}


def _spread(held_out: pd.DataFrame, name: str) -> Spread:
    values = held_out[name].to_numpy(np.float64)
    is_known = np.isfinite(values)
    values, labels, missing = values[is_known], held_out[LABEL].to_numpy()[is_known], 1 - float(is_known.mean())
    if not values.size or values.min() == values.max():
        return Spread(name, missing, None)
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")  # A few outliers would squash the rest.
    if low == high:
        low, high = values.min(), values.max()
    is_whole = bool((values == values.round()).all())
    bins = int(np.clip(np.sqrt(len(values)) * 1.5, 5, 30))
    if is_whole:
        width = np.ceil((high - low + 1) / bins)  # Whole widths, or bins would hold unequal numbers of values.
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.linspace(low, high, bins + 1)
    series, tallest = [], 0.0
    for label, colour in enumerate(("different", "duplicate")):
        if (of_class := values[labels == label]).size:
            shares = np.histogram(of_class.clip(low, high), edges)[0] / of_class.size
            series.append(Series(colour, edges.repeat(2), np.pad(shares.repeat(2), 1), "area"))
            tallest = max(tallest, shares.max())
    chart = Chart(f"{name} by class", Axis(edges[0], edges[-1], whole=is_whole), Axis(0, tallest), series, height=130)
    return Spread(name, missing, chart)
