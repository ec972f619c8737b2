"""From several models' predictions for the same pairs to one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.types import DoubleType

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.io.frames import column
from qdup_spark.io.names import name_key
from qdup_spark.schema import HASH1, HASH2, LABEL, PART, PREDICTED, PROBABILITY, RANK_SCORE, SOURCE, SOURCE_ROW
from qdup_spark.serving.model import SplitPlan
from qdup_spark.spark import apply_settings, materialize
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.text.ragged import Floats
from qdup_spark.training.blending import Blend, Method
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.splits import SPLIT, TRAIN, with_splits

FEWEST_LABELS = 30
MAX_SAMPLE = 200_000
_OUTPUTS = (PROBABILITY, PREDICTED, PART)
_IDS = ("testid", "id", "pairid")
_MATCH, _MEMBERS = "_qdup_match", "_qdup_members"


@dataclass(frozen=True)
class Fit:
    """Log losses on the labelled rows that the blend was fitted to."""

    rows: int
    members: tuple[float, ...]
    blend: float


@dataclass(frozen=True)
class Blended:
    rows: DataFrame
    """The first predictions' rows, with the blend's `probability` and `predicted`, or else its `rank_score`."""
    blend: Blend
    fit: Fit | None


def blend(
    predictions: Mapping[str, DataFrame],
    config: Config | None = None,
    *,
    method: Method = "mean",
    weights: Sequence[float] | None = None,
    labelled: Mapping[str, DataFrame] | None = None,
) -> Blended:
    """Blends DataFrames such as `score` returns, by name.

    `labelled` holds the same models' predictions, in the same order, for labelled pairs that none was trained on. The
    blend is calibrated on them, and its weights are fitted unless they are given.
    """
    config, fit = config or Config(), None
    chosen = Blend.of(method, len(predictions), weights)
    if labelled is not None and len(labelled) != len(predictions):
        raise UserError(f"{len(predictions)} models are blended, so fitting needs the labelled predictions of each.")
    if labelled is None and config.score.prior is not None:
        raise UserError("--prior needs --fit, which tells the share to rescale from. Or pass it to `qdup score`.")
    if labelled is None and method == "rank" and config.score.threshold is not None:
        raise UserError("--threshold needs probabilities, and a rank mean gives them only with --fit.")
    apply_settings(next(iter(predictions.values())).sparkSession, config.spark)
    rows = _matched(predictions)
    if labelled is not None:
        chosen, fit = _fitted(chosen, _matched(labelled), weights is None, config)
    elif method == "rank":
        chosen = chosen.ranked_among(_sample(rows, _MEMBERS, len(predictions)))
    if config.score.threshold is not None:
        chosen = replace(chosen, threshold=config.score.threshold)

    def values(members: pd.Series) -> pd.Series:
        return pd.Series(chosen.values(np.stack(members.tolist())))

    value = pandas_udf(values, DoubleType())(_MEMBERS)  # type: ignore[call-overload]
    outputs = {RANK_SCORE: value}
    if chosen.gives_probabilities:
        outputs = {PROBABILITY: value, PREDICTED: (value >= chosen.threshold).cast("int")}
    return Blended(rows.withColumns(outputs).drop(_MATCH, _MEMBERS), chosen, fit)


def never_trained_on(rows: DataFrame, plans: Sequence[SplitPlan]) -> DataFrame:
    """The labelled pairs that every split keeps out of training, whether or not they were in the models' tables."""
    if any(plan.by_component for plan in plans):
        raise UserError(
            "A model has a question-disjoint split, so the pairs that it was trained on cannot be told apart. "
            "Fit on pairs that are new to every model, and pass --unseen."
        )
    for plan in set(plans):
        sides = with_splits(rows.select(HASH1, HASH2, LABEL, F.struct("*").alias("row")), plan)
        rows = sides.where(F.col(SPLIT) != TRAIN).select("row.*")
    return rows.where(F.col(LABEL).isNotNull())


def check_fitting_labels(labelled: int, duplicates: int) -> None:
    if labelled < FEWEST_LABELS or duplicates in (0, labelled):
        raise UserError(
            f"Fitting needs {FEWEST_LABELS} labelled pairs, of both classes, that no model was trained on. "
            f"There are {labelled:,}, with {duplicates:,} duplicates. Give more, or leave out --fit."
        )


def _fitted(start: Blend, rows: DataFrame, fit_weights: bool, config: Config) -> tuple[Blend, Fit]:
    if LABEL not in rows.columns:
        raise UserError(f"The predictions to fit on lack the column {LABEL}. Score labelled pairs.")
    label = F.col(LABEL).cast("double")
    sample = _sample(rows.where(label.isin(0, 1)), F.concat(_MEMBERS, F.array(label)), len(start.weights) + 1)
    members, labels = sample[:, :-1], sample[:, -1]
    check_fitting_labels(len(labels), int(labels.sum()))
    fitted = start.ranked_among(members)
    if fit_weights:
        fitted = fitted.with_fitted_weights(members, labels)
    loss = log_loss(labels, fitted.calibrated(members, labels).values(members))  # Without the prior, as the members'.
    fit = Fit(len(labels), tuple(log_loss(labels, member) for member in members.T), loss)
    return fitted.calibrated(members, labels, config.model.precision, config.score.prior), fit


def _sample(rows: DataFrame, numbers: Column | str, width: int) -> Floats:
    """An array column of all rows, or of the same bounded share of them in every run, as a matrix."""
    chosen = rows.orderBy(F.xxhash64(_MATCH)).limit(MAX_SAMPLE).select(numbers)
    matrix: Floats = collect_arrow(chosen).column(0).combine_chunks().flatten().to_numpy().reshape(-1, width)
    return matrix


def _matched(predictions: Mapping[str, DataFrame]) -> DataFrame:
    """The first frame's rows, with every frame's probability for them in one array."""
    names, frames = list(predictions), list(predictions.values())
    for name, frame in predictions.items():
        if PROBABILITY not in frame.columns:
            raise UserError(f"{name} has no column '{PROBABILITY}'. Give predictions that `qdup score` wrote.")
    shared = [name for name in frames[0].columns if all(name in frame.columns for frame in frames)]
    key = _key(frames[0], shared)
    match = F.array(*(column(name).cast("string") for name in key)).alias(_MATCH)
    compared = (column(name).cast("string") for name in shared if name not in (*_OUTPUTS, SOURCE_ROW))
    columns = match, F.xxhash64(F.array(*compared)).alias("content"), F.expr(f"try_cast({PROBABILITY} AS double)")
    stacked = (frame.select(*columns, F.lit(index)) for index, frame in enumerate(frames))
    found = (
        F.collect_list(F.when(F.col("frame") == index, F.coalesce("p", F.lit(-1.0)))) for index in range(len(names))
    )
    groups = materialize(
        reduce(DataFrame.union, stacked)
        .toDF(_MATCH, "content", "p", "frame")
        .groupBy(_MATCH)
        .agg(F.array(*found).alias("found"), (F.min("content") == F.max("content")).alias("is_same"))
    )
    _require_same_rows(groups, names, key)
    members = groups.select(_MATCH, F.flatten("found").alias(_MEMBERS))
    return frames[0].drop(*_OUTPUTS).withColumn(_MATCH, match).join(members, _MATCH, "inner")


def _key(first: DataFrame, shared: Sequence[str]) -> list[str]:
    """An id that tells the rows apart, or else their places."""
    for name in (name for wanted in _IDS for name in shared if name_key(name) == wanted):
        rows, ids = first.agg(F.count("*"), F.count_distinct(column(name))).collect()[0]
        if rows == ids:
            return [name]
    if SOURCE_ROW not in shared:
        raise UserError(f"The predictions' rows cannot be matched. Give each a unique `id`, or keep `{SOURCE_ROW}`.")
    return [name for name in (SOURCE, SOURCE_ROW) if name in shared]


def _require_same_rows(groups: DataFrame, names: Sequence[str], key: Sequence[str]) -> None:
    is_whole = F.forall("found", lambda found: (F.size(found) == 1) & (F.array_min(found).between(0, 1)))
    for match, found, _ in groups.where(~(is_whole & F.col("is_same"))).orderBy(_MATCH).head(1):
        row = f"row {match[-1]}" if SOURCE_ROW in key else f"{key[0]} '{match[0]}'"
        fix = "Blend only predictions for the same pairs."
        for name, probabilities in zip(names, found, strict=True):
            if len(probabilities) != 1:
                raise UserError(f"{name} {'repeats' if probabilities else 'lacks'} {row}. {fix}")
            if not 0 <= probabilities[0] <= 1:
                raise UserError(f"{name}, {row}: the probability is not a number from 0 to 1. Score the pairs again.")
        raise UserError(f"The pair in {row} differs between {', '.join(names)}. {fix}")
