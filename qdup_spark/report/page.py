"""One training run as one HTML page, which needs no other file, no script and no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

from qdup_spark.report.charts import Axis, Chart, Series
from qdup_spark.report.features import Importance, meanings, top_spreads
from qdup_spark.report.figures import FIRM_ROWS, RESAMPLES, THRESHOLDS, Decisions, Predictions
from qdup_spark.report.profile import Profile
from qdup_spark.report.templating import render
from qdup_spark.schema import LABEL
from qdup_spark.serving.model import ModelManifest
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.training.evaluation import Evaluation
from qdup_spark.training.metrics import measure
from qdup_spark.training.splits import KEY, TEST

_MISTAKES = 6


@dataclass(frozen=True)
class _Part:
    name: str
    predictions: Predictions
    chosen: Decisions
    intervals: dict[str, tuple[float, float]]
    thresholds: list[Decisions]
    importance: Importance
    learning: Chart | None


def render_report(
    evaluation: Evaluation,
    profile: Profile,
    manifest: ModelManifest,
    seconds: Mapping[str, float],
    quote_questions: bool = True,
) -> str:
    """Without `quote_questions`, the page holds no question text."""
    with threadpool_limits(1):  # On a busy machine, waking threads for each resample takes ten times the work.
        parts = {name: _part(evaluation, name, manifest.split.seed) for name in evaluation.parts}
    saved = [parts[name] for name in (TEXT, GRAPH) if name in parts]
    labels = parts[TEXT].predictions.labels
    share = float(labels.mean())
    return render(
        "report.html",
        profile=profile,
        manifest=manifest,
        seconds=seconds,
        sizes=evaluation.sizes,
        families=list(evaluation.families),
        share=share,
        is_rough=evaluation.sizes[TEST] < FIRM_ROWS,
        resamples=RESAMPLES,
        parts=parts,
        saved=saved,
        guess=measure(labels, np.full(len(labels), share), np.full(len(labels), share >= 0.5)),
        precision_recall=_precision_recall(saved, share),
        calibration=_calibration(saved),
        meanings=meanings(manifest.definition, evaluation),
        spreads=top_spreads(evaluation),
        mistakes=[_worst(evaluation.held_out, label) for label in (0, 1)] if quote_questions else None,
    )


def _part(evaluation: Evaluation, name: str, seed: int) -> _Part:
    predictions = Predictions.of(evaluation.held_out, name)
    chosen = predictions.decisions(evaluation.thresholds[name], is_chosen=True)
    others = [predictions.decisions(value) for value in THRESHOLDS if value != round(chosen.threshold, 3)]
    return _Part(
        name=name,
        predictions=predictions,
        chosen=chosen,
        intervals=predictions.intervals(seed),
        thresholds=sorted([chosen, *others], key=lambda row: row.threshold),
        importance=Importance.of(evaluation, name),
        learning=_learning(name, evaluation.curves[name]),
    )


def _precision_recall(parts: list[_Part], share: float) -> Chart:
    series = [Series("guess", [0, 1], [share, share], "dashed")]
    for part in parts:
        series.append(Series(part.name, *part.predictions.precision_recall()))
        recall, precision = part.chosen.metrics["recall"], part.chosen.metrics["precision"]
        if not isnan(recall + precision):
            series.append(Series(part.name, [recall], [precision], "dots"))
    return Chart("Precision against recall", Axis(0, 1, "Recall", True), Axis(0, 1, "Precision", True), series)


def _calibration(parts: list[_Part]) -> Chart:
    series = [Series("guess", [0, 1], [0, 1], "dashed")]
    for part in parts:
        said, found = part.predictions.calibration()
        series += [Series(part.name, said, found), Series(part.name, said, found, "dots")]
    return Chart("Calibration", Axis(0, 1, "Probability given", True), Axis(0, 1, "Really duplicates", True), series)


def _learning(part: str, curves: dict[str, list[float]]) -> Chart | None:
    rounds = max(map(len, curves.values()), default=0)
    if rounds < 2:
        return None
    series = [
        Series(part, np.arange(len(losses)) + 1, losses, "dashed" if side == "training" else "line")
        for side, losses in curves.items()
    ]
    worst = max(max(losses) for losses in curves.values())
    x, y = Axis(0, rounds, "Round", whole=True), Axis(0, max(worst, 0.1), "Loss")
    return Chart("Loss after each round", x, y, series, height=200)


def _worst(held_out: pd.DataFrame, label: int) -> list[dict[Any, Any]]:
    """The text part's most confident mistakes on the pairs of one label."""
    wrong = held_out[(held_out[LABEL] == label) & (held_out[f"predicted_{TEXT}"] != label)]
    ordered = wrong.sort_values(f"probability_{TEXT}", ascending=bool(label), kind="stable")
    return ordered.drop_duplicates(KEY).head(_MISTAKES).to_dict("records")
