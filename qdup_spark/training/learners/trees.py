"""Boosted trees and the random forest, both on distributed XGBoost."""

import logging
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.training import BoostingSettings
from qdup_spark.errors import UserError
from qdup_spark.schema import LABEL
from qdup_spark.serving.predictors import BoostedTrees, Forest, Inputs
from qdup_spark.serving.predictors.base import Arrays, as_array
from qdup_spark.spark import is_local, materialize
from qdup_spark.spark.barrier import require_fixed_executors, slots_for, surviving_lost_executors, worker_count
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.training.dataset import DENSE
from qdup_spark.training.learners.base import FEATURES, START, WEIGHT, Fitted, Task, design_rows
from qdup_spark.training.learners.joining import join_nets
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.splits import KEY, SPLIT, TRAIN, VALIDATION, pair_draw

_START_ROWS = 100_000
_FEW_BINS = 32  # Workers exchange a histogram per node and column, which rules the time where either are many.
_STOPS = "is_validation"


def fit_boosting(task: Task) -> Fitted:
    from xgboost.spark import SparkXGBClassifier

    start = _fit_start(task) if task.inputs.start else {}
    model = _grow(
        SparkXGBClassifier,
        task,
        start,
        lambda rows: rows.withColumn(_STOPS, F.col(SPLIT) == VALIDATION),
        validation_indicator_col=_STOPS,
        **boosting_settings(task.config.xgboost, task.rows, task.inputs),
    )
    booster, summary = model.get_booster(), model.training_summary
    assert summary
    curves = {
        "training": summary.train_objective_history["logloss"],
        "validation": summary.validation_objective_history["logloss"],
    }
    # A bare booster predicts with all its trees, so those after the best round are cut off.
    trees = BoostedTrees(task.inputs, start | _arrays(booster[: booster.best_iteration + 1]))
    return Fitted(join_nets(trees, task.data) if task.inputs.joined else trees, curves)


def boosting_settings(settings: BoostingSettings, rows: int, inputs: Inputs) -> dict[str, Any]:
    return {
        "n_estimators": settings.rounds,
        "early_stopping_rounds": settings.patience,
        "eval_metric": "logloss",
        "learning_rate": settings.learning_rate,
        "max_depth": settings.max_depth or default_depth(rows),
        "min_child_weight": settings.min_child_weight,
        "subsample": settings.subsample,
        "colsample_bytree": settings.colsample,
        "reg_lambda": settings.l2,
        "max_bin": _FEW_BINS if inputs.reads_text else 128,
    }


def fit_forest(task: Task) -> Fitted:
    """One round of parallel trees on the squared error, so that a leaf holds its share of duplicates."""
    from xgboost.spark import SparkXGBRegressor

    settings = task.config.random_forest
    model = _grow(
        SparkXGBRegressor,
        task,
        {},
        lambda rows: rows.where(F.col(SPLIT) == TRAIN),
        n_estimators=1,
        num_parallel_tree=settings.trees,
        max_depth=settings.max_depth,
        learning_rate=1.0,
        min_child_weight=5,
        subsample=0.632,
        colsample_bynode=0.2,
        reg_lambda=1e-5,
        max_bin=_FEW_BINS,
    )
    return Fitted(Forest(task.inputs, _arrays(model.get_booster())))


def check_workers(spark: SparkSession, config: Config) -> None:
    if config.model.kind not in ("stack", "xgboost", "random_forest"):
        return
    require_fixed_executors(spark)
    if (workers := config.xgboost.workers or 1) > (slots := slots_for(spark, workers)):
        raise UserError(
            f"xgboost.workers={workers}, but Spark has {slots} task slots and all workers run at once. "
            "Lower it, or give the job more cores."
        )


def default_depth(rows: int) -> int:
    """Deep trees memorise a small table."""
    return int(np.clip(round(math.log(max(rows, 1) / 100, 3.2)), 2, 7))


def _fit_start(task: Task) -> Arrays:
    """Logistic regression on a few columns, for which a bounded sample is plenty."""
    from sklearn.linear_model import LogisticRegression

    names = list(task.inputs.start)
    is_drawn = (F.col(SPLIT) == TRAIN) & (pair_draw(task.seed, purpose=3) < _START_ROWS / task.rows)
    values = [F.col(DENSE)[task.data.columns.index(name)].alias(name) for name in names]
    sample = collect_arrow(task.data.frame.where(is_drawn).select(KEY, LABEL, WEIGHT, *values)).to_pandas()
    sample = sample.sort_values([KEY, LABEL])
    mean, spread = sample[names].mean().fillna(0), sample[names].std().fillna(0).clip(lower=1e-3)
    scaled, labels = ((sample[names] - mean) / spread).fillna(0).to_numpy(), sample[LABEL].to_numpy()
    line = LogisticRegression(C=10).fit(scaled, labels, sample[WEIGHT])
    # In the unit of a split's gain, twice the loss saved, and shared out by the size of the weights.
    saved = log_loss(labels, np.full(len(labels), labels.mean())) - log_loss(labels, line.predict_proba(scaled)[:, 1])
    sizes = np.abs(line.coef_[0])
    gains = 2 * max(saved, 0) * task.rows * sizes / (sizes.sum() or 1)
    arrays = {"mean": mean, "weights": line.coef_[0] / spread, "bias": line.intercept_, "gains": gains}
    return {f"start_{name}": np.asarray(array, np.float32) for name, array in arrays.items()}


def _grow(estimator: Any, task: Task, start: Arrays, choose: Callable[[DataFrame], DataFrame], **settings: Any) -> Any:
    spark = task.data.frame.sparkSession
    workers = worker_count(spark, task.config.xgboost.workers, task.rows)
    logging.getLogger("XGBoost-PySpark").setLevel(logging.ERROR)
    shared: dict[str, Any] = {
        "features_col": FEATURES,
        "label_col": LABEL,
        "weight_col": WEIGHT,
        "random_state": task.seed,
        "verbosity": 0,
        "verbose": False,
    }
    if is_local(spark) and sys.platform == "linux":
        from qdup_spark.training.learners.pinning import OwnCore

        shared["callbacks"] = [OwnCore()]
    if start:
        shared["base_margin_col"] = START
    if task.inputs.terms:
        # `hist` would search every column of every validation row again in each round.
        shared |= {"enable_sparse_data_optim": True, "missing": 0.0, "tree_method": "approx"}

    def fit(workers: int) -> Any:
        rows = materialize(design_rows(task.data, BoostedTrees(task.inputs, start), workers))
        return estimator(num_workers=workers, **shared, **settings).fit(choose(rows))

    return surviving_lost_executors(spark, workers, fit)


def _arrays(booster: Any) -> Arrays:
    return {"booster": as_array(booster.save_raw("ubj"))}
