"""One round of training: a split, the stack's first level, then the parts."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import FloatType

from qdup_spark.config import Config
from qdup_spark.config.neural import NEURAL
from qdup_spark.config.training import ModelSettings
from qdup_spark.errors import UserError
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL, QUESTION1, QUESTION2
from qdup_spark.serving.decision import Calibration, choose_threshold
from qdup_spark.serving.model import SplitPlan
from qdup_spark.serving.parts import GRAPH, TEXT, Part, Stack, stack_columns
from qdup_spark.serving.predictors import Inputs, Predictor
from qdup_spark.spark import in_parallel, task_count
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.training import learners
from qdup_spark.training.context import with_graph_context, with_stack
from qdup_spark.training.dataset import DENSE, Dataset, matrix_of
from qdup_spark.training.learners import Fitted, Task
from qdup_spark.training.learners.base import WEIGHT
from qdup_spark.training.selection import Selection
from qdup_spark.training.splits import FOLD, KEY, SPLIT, TEST, TRAIN, VALIDATION, pair_draw, with_splits

GRAPH_ALONE = "graph_alone"
_QUOTED_CHARACTERS = 400


def first_level_inputs(selection: Selection, config: Config) -> dict[str, Inputs]:
    names = config.model.stack if config.model.kind == "stack" and selection.text_columns else ()
    return {name: learners.inputs_of(name, selection.text_columns, list(selection.families), config) for name in names}


def part_inputs(selection: Selection, config: Config) -> dict[str, tuple[str, Inputs]]:
    """Each part's learner, and what it reads. `GRAPH_ALONE` only shows how much the sampling gives away."""
    first_level = first_level_inputs(selection, config)
    stacked = stack_columns(name for name in first_level if name not in NEURAL)
    joined = stack_columns(name for name in first_level if name in NEURAL)
    text = selection.text_columns + stacked + joined

    def learner(columns: list[str]) -> tuple[str, Inputs]:
        if config.model.kind == "stack":
            cosine = ["sentence_cosine"] if "sentence_cosine" in columns else []
            return "xgboost", Inputs(columns=tuple(columns), start=(*stacked, *cosine), joined=tuple(joined))
        kind = config.model.kind
        return kind, learners.inputs_of(kind, columns, list(selection.families), config)

    parts = {TEXT: learner(text)}
    if selection.graph_columns:
        parts[GRAPH] = learner(text + selection.graph_columns)
    if "graph" in selection.families:
        parts[GRAPH_ALONE] = "xgboost", Inputs(columns=selection.families["graph"])
    return parts


@dataclass(frozen=True)
class Round:
    """The rows of one split, with every column that the parts read."""

    data: Dataset
    stack: Stack
    counts: dict[str, tuple[int, int]]
    """Non-duplicates and duplicates on each side."""
    net_curves: dict[str, dict[str, list[float]]]
    """Those of the stack's nets, by column."""

    @classmethod
    def prepare(cls, data: Dataset, plan: SplitPlan, selection: Selection, config: Config, watch: Stopwatch) -> "Round":
        data = data.on(with_splits(data.frame, plan))
        counts = _count_sides(data.frame, plan)
        folded, nets = {}, {}
        for name, inputs in first_level_inputs(selection, config).items():
            if name in NEURAL:
                with watch.stage(name):
                    nets[name] = learners.fit(name, _task(data, counts, inputs, config))
            else:
                folded[name] = _fit_folds(name, inputs, data, counts, config, watch)
        stack = Stack(folded, {name: net.predictor for name, net in nets.items()})
        if stack.columns:
            with watch.stage("first-level predictions"):
                data = with_stack(data, stack)
        if selection.graph_columns:
            with watch.stage("links and neighbourhood"):
                data = with_graph_context(data, plan.seed, task_count(data.frame, data.frame.count()))
        curves = dict(zip(stack_columns(nets), (net.curves for net in nets.values()), strict=True))
        return cls(data, stack, counts, curves)

    def fit(self, kind: str, inputs: Inputs, config: Config) -> Fitted:
        return learners.fit(kind, _task(self.data, self.counts, inputs, config))

    def calibrate(self, name: str, predictor: Predictor, validation: pd.DataFrame, config: Config) -> Part:
        margins, labels = validation[f"margin_{name}"].to_numpy(np.float32), validation[LABEL].to_numpy(np.int8)
        keep_others, keep_duplicates, weight = _balance(self.counts, config.model)
        calibration = Calibration.fit(margins, labels, -math.log(weight * keep_duplicates / keep_others))
        precision = config.model.precision if name in (TEXT, GRAPH) else None
        threshold = choose_threshold(calibration.probabilities(margins), labels, precision)
        return Part(predictor, calibration, threshold, margins, labels)

    def predict(self, predictors: dict[str, Predictor], split: str, details: bool = False) -> pd.DataFrame:
        """One side's labels and each predictor's margins; with `details`, also its features and questions' starts."""
        side = self.data.where(F.col(SPLIT) == split)
        outputs = {f"margin_{name}": FloatType() for name in predictors}
        carried = [KEY, LABEL, *([DENSE, QUESTION1, QUESTION2] if details else [])]
        models = list(predictors.values())
        rows = side.map(
            lambda examples, _: [m.margins(examples) for m in models], outputs, [m.inputs for m in models], carried
        )
        if details:
            rows = rows.withColumns({name: F.substring(name, 1, _QUOTED_CHARACTERS) for name in (QUESTION1, QUESTION2)})
        table = collect_arrow(rows).sort_by([(KEY, "ascending"), (LABEL, "ascending")])
        if not details:
            return pd.DataFrame(table.to_pandas())
        features = pd.DataFrame(matrix_of(table[DENSE].combine_chunks()), columns=list(self.data.columns))
        return pd.concat([pd.DataFrame(table.drop_columns(DENSE).to_pandas()), features], axis=1)


def _count_sides(rows: DataFrame, plan: SplitPlan) -> dict[str, tuple[int, int]]:
    found = {(split, label): count for split, label, count in rows.groupBy(SPLIT, LABEL).count().collect()}
    counts = {side: (found.get((side, 0), 0), found.get((side, 1), 0)) for side in (TRAIN, VALIDATION, TEST)}
    if (
        min(counts[TRAIN]) < 2 * plan.folds
        or not min(counts[VALIDATION])
        or (plan.test_share and not sum(counts[TEST]))
    ):
        sides = "; ".join(
            f"{side} {duplicates} of {others + duplicates}" for side, (others, duplicates) in counts.items()
        )
        fix = (
            "Use split.kind=random, as the questions are too closely linked"
            if plan.by_component
            else "Label more pairs"
        )
        raise UserError(
            f"Too few labelled pairs of one class to split (duplicates: {sides}). {fix}, or raise split.validation."
        )
    return counts


def _fit_folds(
    name: str, inputs: Inputs, data: Dataset, counts: dict[str, tuple[int, int]], config: Config, watch: Stopwatch
) -> list[Predictor]:
    folds = config.model.folds
    tasks = [
        _task(data.where(F.col(FOLD) != fold), counts, inputs, config, 1 - 1 / folds, fold) for fold in range(folds)
    ]
    with watch.stage(f"{name}, {folds} folds"):
        if name in learners.NEED_ALL_SLOTS:
            return [learners.fit(name, task).predictor for task in tasks]
        fitted = in_parallel(data.frame.sparkSession, *(partial(learners.fit, name, task) for task in tasks))
        return [fold.predictor for fold in fitted]


def _balance(counts: dict[str, tuple[int, int]], settings: ModelSettings) -> tuple[float, float, float]:
    """The shares of non-duplicates and of duplicates that training keeps, and a duplicate's weight."""
    others, duplicates = counts[TRAIN]
    surplus = 1 if settings.resample is None else duplicates / others * (1 - settings.resample) / settings.resample
    keep_others, keep_duplicates = min(1, surplus), min(1, 1 / surplus)
    balancing = others * keep_others / (duplicates * keep_duplicates)
    return keep_others, keep_duplicates, balancing if settings.class_weight == "balanced" else settings.class_weight


def _task(
    data: Dataset, counts: dict[str, tuple[int, int]], inputs: Inputs, config: Config, share: float = 1, fold: int = -1
) -> Task:
    """Resamples and weighs the training rows. Validation rows stay as they are, so calibration undoes both."""
    settings, is_duplicate = config.model, F.col(LABEL) == 1
    keep_others, keep_duplicates, weight = _balance(counts, settings)
    is_kept = F.lit(True)
    if settings.min_characters:
        is_kept &= F.least(F.length(QUESTION1), F.length(QUESTION2)) >= settings.min_characters
    if settings.resample is not None:
        is_kept &= pair_draw(config.seed, purpose=2) < F.when(is_duplicate, keep_duplicates).otherwise(keep_others)
    is_training = F.col(SPLIT) == TRAIN
    rows = data.frame.where((is_training & is_kept) | (F.col(SPLIT) == VALIDATION))
    left = None
    if settings.min_characters or settings.resample is not None:
        classes, left = rows.where(is_training).agg(F.count_distinct(LABEL), F.count(LABEL)).collect()[0]
        if classes < 2:
            raise UserError("model.min_characters or model.resample leaves too few training rows. Relax it.")
    rows = rows.withColumn(WEIGHT, F.when(is_training & is_duplicate, weight).otherwise(1.0))
    return Task(
        data.on(rows),
        left or max(1, round(sum(counts[TRAIN]) * share)),
        inputs,
        config,
        (config.seed + fold + 1) % 2**31,
    )
