"""Featurize, train and score in one run."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pyspark.sql import DataFrame

from qdup_spark.config import Config
from qdup_spark.featurizing.table import KIND, FeatureTable
from qdup_spark.io.pairs import Pairs, as_pairs
from qdup_spark.io.reuse import Stages, resumable
from qdup_spark.progress import Stopwatch, log
from qdup_spark.serving.model import KIND as MODEL_KIND
from qdup_spark.stages.featurize import TablePlan, compute_table, plan_table, reserved_names
from qdup_spark.stages.score import Scored, score_pairs
from qdup_spark.stages.train import OpenRun, TrainResult, registered, tracked, train_in
from qdup_spark.storage import Location, check_output, finished, locate, publishing, put
from qdup_spark.storage.versions import MARKER
from qdup_spark.training.procedure import check_cluster, check_inputs
from qdup_spark.training.selection import CONTEXT_FAMILIES, check_selection, reader_of_vectors

FEATURES, MODEL, PREDICTIONS = "features", "model", "predictions.csv"


@dataclass(frozen=True)
class PipelineResult:
    table: FeatureTable
    trained: TrainResult
    scored: Scored

    @property
    def predictions(self) -> DataFrame:
        """The test pairs, or with none all pairs, with `probability`, `predicted` and `model_part`."""
        return self.scored.pairs.rows


def pipeline(
    train: DataFrame,
    test: DataFrame | None = None,
    config: Config | None = None,
    output: str | Location | None = None,
    sample: int | None = None,
) -> PipelineResult:
    """Labels in `test` are never read. With `output`, the feature table and the model are saved under it."""
    config = featurizing_only_what_trains(config or Config())
    tests = {} if test is None else {"test": test}
    pairs = as_pairs({"train": train, **tests}, config.input, sample, config.seed, reserved_names(config), tests)
    place = None if output is None else locate(output)
    with tracked(config) as run:
        result = run_pipeline(run, pairs, tests, config, place)
        return replace(result, trained=registered(result.trained, result.table, config, place and place / MODEL))


def featurizing_only_what_trains(config: Config) -> Config:
    chosen = ["graph" if name in CONTEXT_FAMILIES else name for name in config.model.families if name != "stack"]
    if reader_of_vectors(config):
        chosen.append("word_vector")
    return config.model_copy(update={"families": tuple(dict.fromkeys(chosen))}) if config.model.families else config


def run_pipeline(
    run: OpenRun, pairs: Pairs, tests: Collection[str], config: Config, output: Location | None
) -> PipelineResult:
    """Registers nothing, as the caller may have more to write."""
    check_inputs(pairs.inputs)
    check_selection(config)
    check_cluster(pairs.rows.sparkSession, config)
    watch = Stopwatch()
    if output:
        check_output(output / FEATURES, KIND)
        check_output(output / MODEL, MODEL_KIND)
    with resumable(output and output / FEATURES) as stages:
        plan = plan_table(pairs, config, None, watch, output and output / FEATURES)
        table, unpublished = _kept_table(plan, stages, watch)
        trained = train_in(run, table, config, output and output / MODEL)
        if output and unpublished:  # Only now, so that failed training leaves an earlier run as it was.
            with watch.stage("publish"):
                _publish(table, unpublished, output / FEATURES, plan.key)
    scored = score_pairs(trained.model, table, config, watch, prepared=trained.data, only=tests)
    return PipelineResult(table, trained, scored)


def _kept_table(plan: TablePlan, stages: Stages, watch: Stopwatch) -> tuple[FeatureTable, Location | None]:
    """The table, and the stage that holds it where the output does not yet."""
    if stages.output is None:
        return compute_table(plan, watch, stages), None
    stage = None if finished(stages.output, plan.key) else stages.place(FEATURES, plan.key)
    if kept := finished(stage or stages.output, plan.key):
        log.info("Reusing the features of an earlier run, whose inputs and settings are unchanged.")
        table = FeatureTable.open(plan.pairs.rows.sparkSession, kept).detached()
        return replace(table, manifest=table.manifest.model_copy(update={"encoded": 0})), stage
    table = compute_table(plan, watch, stages)
    with watch.stage("write"):
        table.save(stage or stages.output, plan.key)
    return table, stage


def _publish(table: FeatureTable, stage: Location, output: Location, key: str) -> None:
    """A disk links the stage's files. Elsewhere the executors write them again, faster than the driver would copy."""
    if not isinstance(stage, Path):
        table.save(output, key)
        return
    with publishing(output, KIND, key) as draft:
        put(stage, draft)
        (draft / MARKER).unlink()
