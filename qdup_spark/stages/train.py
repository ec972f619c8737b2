"""Trains a model, saves it with its report, and logs the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from qdup_spark.config import Config
from qdup_spark.config.neural import CROSS_ENCODER
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.io.reuse import content_of, stage_key
from qdup_spark.progress import Stopwatch, log
from qdup_spark.report.page import render_report
from qdup_spark.resources import cache_root
from qdup_spark.serving.model import KIND, Model
from qdup_spark.serving.pyfunc import write_mlflow_files
from qdup_spark.stages.profile import profile
from qdup_spark.stages.register import register
from qdup_spark.storage import Location, check_output, finished, publishing, put, temporary_folder
from qdup_spark.training.champion import Registration, Registry
from qdup_spark.training.learners.neural import checkpoint_source, nets_in
from qdup_spark.training.procedure import Trained, fit_model
from qdup_spark.training.record import UNQUOTED_REPORT, read_record, write_record
from qdup_spark.training.tracking import REPORT, Tracker

_NOT_TRAINING = {"input", "score", "spark", "tracking", "corpus", "dedupe"}
_RERANKER_READS = {"neighbours", "score_above", "shard_rows", "task_pairs"}


@dataclass(frozen=True)
class TrainResult(Trained):
    registration: Registration | None = None
    """With `tracking.register_as`."""


class OpenRun(NamedTuple):
    tracker: Tracker
    id: str


def train(table: FeatureTable, config: Config | None = None, output: str | Location | None = None) -> TrainResult:
    """Fits the text part and, where the table has the graph family, the graph part. The run goes to MLflow.

    A model at `output` that came from the same rows and settings is logged as it is. Its held-out rows then hold only
    keys, labels and predictions.
    """
    config = config or Config()
    if output is not None:
        check_output(output, KIND)
    with tracked(config) as run:
        return registered(train_in(run, table, config, output), table, config, output)


@contextmanager
def tracked(config: Config) -> Iterator[OpenRun]:
    """An MLflow run, which has failed if the block does."""
    tracker = Tracker(config.tracking)
    if config.tracking.register_as:
        Registry(config.tracking.register_as)
    with tracker.run(config.tracking.run_name) as run_id:
        yield OpenRun(tracker, run_id)


def train_in(run: OpenRun, table: FeatureTable, config: Config, output: str | Location | None) -> TrainResult:
    watch = Stopwatch()
    # A copy of this run's own, since another run may replace the output. In the cache, so that resources are links.
    folder = temporary_folder(cache_root())
    key = "" if output is None else _key(table, config)
    if output is not None and (kept := finished(output, key)):
        log.info("Reusing the model in %s, whose rows and settings are unchanged.", output)
        put(kept, folder)
        evaluation, seconds = read_record(folder)
        trained = Trained(Model.load(folder), evaluation, None)
    else:
        trained, seconds = fit_model(table, config, watch), watch.seconds
        with watch.stage("report and save"):
            _write(folder, trained, table, config, seconds)
            if output is not None:
                with publishing(output, KIND, key) as draft:
                    put(folder, draft)
        # The saved copy outlives the Spark session, which holds the fitted resources.
        trained = replace(trained, model=Model.load(folder))

    with watch.stage("log to MLflow"):
        is_logged = run.tracker.log_training(run.id, table, trained, seconds, folder)
    return TrainResult(trained.model, trained.evaluation, trained.data, run.id if is_logged else None)


def registered(trained: TrainResult, table: FeatureTable, config: Config, output: str | Location | None) -> TrainResult:
    """A job's last step, since it cannot do without MLflow, and only a job that succeeds should move the alias."""
    if not (name := config.tracking.register_as):
        return trained
    with Stopwatch().stage("register"):
        return replace(trained, registration=register(name, trained, table, config, output))


def _key(table: FeatureTable, config: Config) -> str:
    manifest = table.manifest
    return stage_key(content_of(table.rows), manifest.inputs, manifest.definition, settings_that_train(config))


def settings_that_train(config: Config) -> dict[str, object]:
    return config.model_dump(mode="json", exclude=_NOT_TRAINING) | {
        "dedupe": config.dedupe.model_dump(include=_RERANKER_READS),
        # Families that were asked for narrow a table. The same ones by default do not.
        "families": config.families if "families" in config.model_fields_set else None,
        "checkpoint": repr(checkpoint_source(config)) if CROSS_ENCODER in nets_in(config) else None,
    }


def _write(folder: Path, trained: Trained, table: FeatureTable, config: Config, seconds: dict[str, float]) -> None:
    trained.model.write(folder)
    write_mlflow_files(folder)
    write_record(folder, trained.evaluation, seconds)
    shown = trained.evaluation, profile(table.pairs, config), trained.model.manifest, table.manifest.seconds | seconds
    (folder / REPORT).write_text(render_report(*shown), encoding="utf-8")
    (folder / UNQUOTED_REPORT).write_text(render_report(*shown, quote_questions=False), encoding="utf-8")
