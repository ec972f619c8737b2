"""The whole of training, from a feature table to a model and its evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.loading import flatten
from qdup_spark.errors import UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.graph.stage import component_ids, with_graph_features
from qdup_spark.io.pairs import InputInfo
from qdup_spark.progress import Stopwatch, log
from qdup_spark.schema import COMPONENT, HASH1, HASH2, LABEL, MINED
from qdup_spark.serving.model import GraphRecord, Model, ModelManifest, SplitPlan
from qdup_spark.serving.parts import GRAPH, RERANK, Part
from qdup_spark.spark import apply_settings, materialize
from qdup_spark.training.context import TIED, graph_fingerprint
from qdup_spark.training.dataset import Dataset
from qdup_spark.training.drift import describe_features
from qdup_spark.training.evaluation import Evaluation
from qdup_spark.training.fitting import GRAPH_ALONE, Round, first_level_inputs, part_inputs
from qdup_spark.training.learners.neural import check_nets, check_session, nets_in
from qdup_spark.training.learners.trees import check_workers
from qdup_spark.training.reranker import fit_reranker, wants_reranker
from qdup_spark.training.seen import seen_pairs
from qdup_spark.training.selection import Selection, select
from qdup_spark.training.splits import SPLIT, TEST, TRAIN, VALIDATION, plan_splits

FEWEST_LABELS = 50
_PRECISION_SLACK = 0.03
_SETTINGS = {"seed", "split", "model", "xgboost", "random_forest", "linear", "net", "rerank"}
_NET_SETTINGS = {"neural", "siamese", "cross_encoder"}


@dataclass(frozen=True)
class Trained:
    model: Model
    evaluation: Evaluation
    data: Dataset | None
    """The rows with every column that the parts read, so that scoring repeats no work. None for a reused model."""
    run_id: str | None = None
    """In MLflow; None if the run could not be logged."""


def fit_model(table: FeatureTable, config: Config, watch: Stopwatch) -> Trained:
    """Fits the text part and, where the table has the graph family, the graph part, and measures both."""
    selection, data, plans = prepare(table, config, watch)
    held_out = []
    for plan in plans:
        current = Round.prepare(data, plan, selection, config, watch)
        fitted = {}
        for name, (kind, inputs) in part_inputs(selection, config).items():
            with watch.stage(f"{name.replace('_', ' ')} part" if name != GRAPH_ALONE else "graph alone"):
                fitted[name] = current.fit(kind, inputs, config)
        with watch.stage("calibrate and measure"):
            predictors = {name: result.predictor for name, result in fitted.items()}
            validation = current.predict(predictors, VALIDATION, details=True)
            parts = {name: current.calibrate(name, model, validation, config) for name, model in predictors.items()}
            if plan.test_share:
                held_out.append(_decide(current.predict(predictors, TEST, details=True), parts))
    rows = pd.concat(held_out, ignore_index=True)
    evaluation = Evaluation(
        held_out=rows,
        parts=tuple(parts),
        thresholds={name: part.threshold for name, part in parts.items()},
        importance={name: _shares(part) for name, part in parts.items()},
        families=selection.families | ({"stack": tuple(current.stack.columns)} if current.stack.columns else {}),
        curves={name: result.curves for name, result in fitted.items()} | current.net_curves,
        sizes={side: sum(counts) for side, counts in current.counts.items()} | {TEST: len(rows)},
    )
    parts.pop(GRAPH_ALONE, None)
    for name in parts:
        if (reached := evaluation.metrics[name]["precision"]) < (config.model.precision or 0) - _PRECISION_SLACK:
            log.warning("The %s part's held-out precision is only %.2f. More labels would steady it.", name, reached)
    if wants_reranker(current, selection, config):
        with watch.stage("reranker"):
            if reranker := fit_reranker(table, current, selection, config):
                margins = current.predict({RERANK: reranker.predictor}, VALIDATION)
                parts[RERANK] = current.calibrate(RERANK, reranker.predictor, margins, config)
                evaluation.curves[RERANK] = reranker.curves
            else:
                log.warning("No reranker was trained: the questions' neighbours hold too few pairs of one class.")
    source = next(item for item in table.manifest.inputs if item.labelled)
    manifest = ModelManifest(
        question_columns=(",".join(source.question1), ",".join(source.question2)),
        kind=config.model.kind,
        definition=selection.definition,
        settings=flatten(
            config.model_dump(mode="json", include=_SETTINGS | (_NET_SETTINGS if nets_in(config) else set()))
        ),
        split=plan,
        graph=_graph_record(current.data) if GRAPH in parts else None,
        precision=config.model.precision,
        typical={name: validation[name].quantile(0.5) for name in selection.text_columns},
        metrics={
            f"{part}_{name}": value for part, figures in evaluation.metrics.items() for name, value in figures.items()
        },
        histograms=describe_features(table, selection),
    )
    seen = seen_pairs(current.data.frame, evaluation.sizes[TRAIN] + evaluation.sizes[VALIDATION])
    model = Model(manifest, table.resources.only(selection.definition.digests), current.stack, parts, seen)
    return Trained(model, evaluation, current.data)


def check_labels(labelled: int, duplicates: int) -> None:
    if not labelled:
        raise UserError("No pair has a label, so there is nothing to train on. Name the label's column with --label.")
    if duplicates in (0, labelled):
        which = "a duplicate" if duplicates else "a non-duplicate"
        raise UserError(f"Every labelled pair is {which}. Training needs both classes; check --label and --positive.")
    if labelled < FEWEST_LABELS:
        raise UserError(
            f"Only {labelled} pairs have a label. Training needs {FEWEST_LABELS}, and a few hundred to do well."
        )


def check_cluster(spark: SparkSession, config: Config) -> None:
    check_workers(spark, config)
    if nets_in(config):
        check_session(spark)


def check_inputs(inputs: Sequence[InputInfo]) -> None:
    check_labels(sum(item.labelled for item in inputs), sum(item.duplicates for item in inputs))


def prepare(table: FeatureTable, config: Config, watch: Stopwatch) -> tuple[Selection, Dataset, list[SplitPlan]]:
    """What all rounds share."""
    apply_settings(table.rows.sparkSession, config.spark)
    check_cluster(table.rows.sparkSession, config)
    check_nets(nets_in(config), config)
    table.manifest.definition.warn_of_overruled(config, "feature table")
    if MINED in table.rows.columns and "families" in config.model_fields_set:  # A preset would ask for the graph.
        config = config.model_copy(update={"families": tuple(name for name in config.families if name != "graph")})
    selection = select(table.manifest.definition, config)
    selection.definition.require_current("The feature table")
    labelled, duplicates = table.rows.agg(F.count(LABEL), F.sum(LABEL)).collect()[0]
    check_labels(labelled, duplicates)
    with watch.stage("load"):
        if config.split.kind == "question_disjoint" and COMPONENT not in table.rows.columns:
            components = component_ids(materialize(table.rows.select(HASH1, HASH2)))
            table = replace(table, rows=with_graph_features(table.rows, components))
        readers = [
            *first_level_inputs(selection, config).values(),
            *(i for _, i in part_inputs(selection, config).values()),
        ]
        data = Dataset.of(table, selection.definition, readers)
        data = data.on(materialize(data.frame))
    return selection, data, plan_splits(data.frame, labelled, config)


def _decide(rows: pd.DataFrame, parts: dict[str, Part]) -> pd.DataFrame:
    for name, part in parts.items():
        probabilities = part.calibration.probabilities(rows.pop(f"margin_{name}").to_numpy())
        rows = rows.assign(
            **{f"probability_{name}": probabilities, f"predicted_{name}": probabilities >= part.threshold}
        )
    return rows


def _shares(part: Part) -> dict[str, float]:
    importance = part.predictor.importance().astype(float)
    return dict(zip(part.predictor.inputs.columns, (importance / (importance.sum() or 1)).tolist(), strict=True))


def _graph_record(data: Dataset) -> GraphRecord:
    tied = data.frame.where(F.col(SPLIT) == TRAIN).agg(F.avg(F.col(TIED).cast("int"))).collect()[0][0]
    return GraphRecord(fingerprint=graph_fingerprint(data.frame), tied_share=tied)
