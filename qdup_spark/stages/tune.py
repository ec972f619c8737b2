"""Searches a learner's settings with Optuna. Only validation rows judge a trial; held-out rows are never read."""

import time
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from qdup_spark.config import Config
from qdup_spark.config.loading import flatten, with_overrides
from qdup_spark.errors import UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.progress import Stopwatch, log
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.training.fitting import Round, part_inputs
from qdup_spark.training.learners.trees import default_depth
from qdup_spark.training.metrics import log_loss
from qdup_spark.training.procedure import prepare
from qdup_spark.training.splits import TRAIN, VALIDATION
from qdup_spark.training.tracking import Tracker

_BOOSTING: dict[str, BaseDistribution] = {
    "xgboost.learning_rate": FloatDistribution(0.02, 0.3, log=True),
    "xgboost.max_depth": IntDistribution(2, 10),
    "xgboost.min_child_weight": FloatDistribution(0.5, 100, log=True),
    "xgboost.subsample": FloatDistribution(0.5, 1),
    "xgboost.colsample": FloatDistribution(0.2, 1),
    "xgboost.l2": FloatDistribution(0.1, 200, log=True),
}
_LINEAR: dict[str, BaseDistribution] = {"linear.l2": FloatDistribution(0.01, 1000, log=True)}
_SPACES = {"stack": _BOOSTING, "xgboost": _BOOSTING, "logistic": _LINEAR, "svm": _LINEAR}


@dataclass(frozen=True)
class Tuned:
    config: Config
    """The given settings with the best trial's on top."""
    losses: list[float]
    """Each trial's validation log loss, averaged over the parts. The first trial is the given settings."""


def check_tunable(config: Config, minutes: float, trials: int | None) -> None:
    if config.model.kind not in _SPACES:
        raise UserError(f"There is nothing to tune for model.kind={config.model.kind}. Choose {', '.join(_SPACES)}.")
    if config.split.kind == "kfold":
        raise UserError("With split.kind=kfold every row is reported on, so none is free for tuning. Use `random`.")
    if not minutes > 0 or (trials is not None and trials < 1):
        raise UserError("--minutes and --trials must be above zero.")


def tune(table: FeatureTable, config: Config | None = None, minutes: float = 10, trials: int | None = None) -> Tuned:
    """No trial but the first starts unless one of average length would end within the budget."""
    config, deadline, watch = config or Config(), time.monotonic() + 60 * minutes, Stopwatch()
    check_tunable(config, minutes, trials)
    space, tracker = _SPACES[config.model.kind], Tracker(config.tracking)
    selection, data, (plan,) = prepare(table, config, watch)
    prepared = Round.prepare(data, plan, selection, config, watch)
    parts = {name: learner for name, learner in part_inputs(selection, config).items() if name in (TEXT, GRAPH)}

    def validation_loss(settings: Config) -> float:
        predictors = {name: prepared.fit(kind, inputs, settings).predictor for name, (kind, inputs) in parts.items()}
        rows = prepared.predict(predictors, VALIDATION)
        fitted = [prepared.calibrate(name, predictor, rows, settings) for name, predictor in predictors.items()]
        losses = [log_loss(p.validation_labels, p.calibration.probabilities(p.validation_margins)) for p in fitted]
        return sum(losses) / len(losses)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=config.seed, n_startup_trials=5))
    given = flatten(config.model_dump())
    given["xgboost.max_depth"] = config.xgboost.max_depth or default_depth(sum(prepared.counts[TRAIN]))
    results: list[tuple[float, dict[str, Any]]] = []
    with tracker.run(config.tracking.run_name or f"tune {config.model.kind}") as parent:
        started = time.monotonic()
        while not results or (
            len(results) != trials and time.monotonic() + (time.monotonic() - started) / len(results) < deadline
        ):
            trial = study.ask(space) if results else None
            values = trial.params if trial else {key: given[key] for key in space}
            with tracker.run(f"trial {len(results) + 1}", parent) as run:
                loss = validation_loss(with_overrides(config, values))
                tracker.log(run, values, {"validation_log_loss": loss})
            if trial:
                study.tell(trial, loss)
            results.append((loss, values))
            log.info("Trial %d: validation log loss %.4f", len(results), loss)
        loss, best = min(results, key=lambda result: result[0])
        tracker.log(parent, {"model.kind": config.model.kind, **best}, {"validation_log_loss": loss})
    return Tuned(with_overrides(config, best), [loss for loss, _ in results])
