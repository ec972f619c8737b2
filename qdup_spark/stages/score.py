"""From a model and pairs to probabilities."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, IntegerType, StringType

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.io.frames import quoted
from qdup_spark.io.pairs import Pairs
from qdup_spark.progress import Stopwatch, log
from qdup_spark.schema import COMPONENT, HASH1, HASH2, LABEL, PART, PREDICTED, PROBABILITY, SOURCE, SOURCE_ROW
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.model import Model, load_model
from qdup_spark.serving.parts import GRAPH, TEXT, Part, Stack
from qdup_spark.serving.predictors import Inputs
from qdup_spark.spark import materialize, task_count
from qdup_spark.stages.featurize import PairInput, build_table, read, settings_for
from qdup_spark.storage import Location
from qdup_spark.training.context import graph_fingerprint, tied_shares, with_graph_context, with_stack
from qdup_spark.training.dataset import Dataset, Output
from qdup_spark.training.drift import drift_of
from qdup_spark.training.splits import with_splits

# An input gets the graph part if it is tied to the labelled pairs at least this much as the training pairs are.
TIED_ENOUGH = 0.2


@dataclass(frozen=True)
class Scored:
    pairs: Pairs
    """The rows as they were read, with `probability`, `predicted` and `model_part`."""
    parts: dict[str, str]
    """The part that scored each input."""
    thresholds: dict[str, float]
    """Of each part that was used."""
    table: FeatureTable
    """With the features that the model read."""


def score(model: Model | str | Path, pairs: FeatureTable | PairInput, config: Config | None = None) -> DataFrame:
    """Each row of a feature table or of raw pairs, with `probability`, `predicted` and `model_part`."""
    model = load_model(model)
    scored = score_pairs(model, pairs, config or Config(), Stopwatch())
    for name, drift in drift_of(scored.table, model).items():
        if drift and drift.drifted:
            log.warning("%s: %s", name, drift.verdict)
    return scored.pairs.rows


def score_pairs(
    model: Model,
    pairs: FeatureTable | PairInput,
    config: Config,
    watch: Stopwatch,
    output: str | Location | None = None,
    prepared: Dataset | None = None,
    only: Collection[str] = (),
) -> Scored:
    """`prepared` is `Trained.data`, where `pairs` is the table that the model has just been trained on.

    With `only`, the other inputs shape the graph, but are not scored.
    """
    check_part(model, config)
    wanted, definition = config.score.part, model.manifest.definition
    with_graph = wanted == GRAPH or (
        wanted == "auto" and isinstance(pairs, FeatureTable) and _is_own_graph(model, pairs)
    )
    if not with_graph:
        definition = definition.without("graph")
    if isinstance(pairs, FeatureTable) and pairs.manifest.definition.covers(definition):
        table = pairs
    else:
        if isinstance(pairs, FeatureTable):
            log.info("The table was made with other settings or resources, so its features are computed again.")
        settings = settings_for(model, config)
        raw = pairs.pairs if isinstance(pairs, FeatureTable) else read(pairs, settings)
        table = build_table(raw, definition.config(config), model.resources, watch, output)
    with watch.stage("score"):
        parts = {item.name: TEXT for item in table.manifest.inputs}
        data = (
            prepared if prepared and with_graph else Dataset.of(table, definition, _readers(model.stack, model.parts))
        )
        if with_graph:
            assert model.manifest.graph
            if prepared is None:
                data = with_stack(data.on(materialize(with_splits(data.frame, model.manifest.split))), model.stack)
                data = with_graph_context(data, model.manifest.split.seed, task_count(data.frame, table.manifest.rows))
            least = 0 if wanted == GRAPH else TIED_ENOUGH * model.manifest.graph.tied_share
            parts |= {source: GRAPH for source, share in tied_shares(data.frame).items() if share >= least}
        stack = Stack({}) if with_graph else model.stack
        inputs = [item for item in table.manifest.inputs if item.name in (only or parts)]
        parts = {item.name: parts[item.name] for item in inputs}
        used = {name: model.part(name, config.score) for name in set(parts.values())}
        scores = _predict(stack, used, data.where(F.col(SOURCE).isin(list(parts))), parts)
        own = table.pairs.rows
        rows = own.join(scores, [SOURCE, SOURCE_ROW], "inner").select(
            *map(quoted, own.columns), PROBABILITY, PREDICTED, PART
        )
        thresholds = {name: part.threshold for name, part in used.items()}
        return Scored(Pairs(materialize(rows), inputs), parts, thresholds, table)


def check_part(model: Model, config: Config) -> None:
    if config.score.part == GRAPH and GRAPH not in model.parts:
        raise UserError("This model has no graph part: it was trained without the graph family.")


def _is_own_graph(model: Model, table: FeatureTable) -> bool:
    record = model.manifest.graph
    if record is None or "graph" not in table.manifest.definition.families:
        return False
    rows = with_splits(table.rows.select(HASH1, HASH2, LABEL, COMPONENT), model.manifest.split)
    return graph_fingerprint(rows) == record.fingerprint


def _predict(stack: Stack, parts: dict[str, Part], data: Dataset, part_of: dict[str, str]) -> DataFrame:
    """`stack` is empty where `data` has the stack's columns already."""

    def predict(examples: Examples, batch: pa.RecordBatch) -> list[Output]:
        examples = stack.extend(examples)
        names = np.array([part_of[source] for source in batch[SOURCE].to_pylist()])
        probabilities, predicted = np.empty(len(names)), np.empty(len(names), np.int32)
        for name in np.unique(names):
            rows = names == name
            probabilities[rows] = parts[name].probabilities(examples)[rows]
            predicted[rows] = probabilities[rows] >= parts[name].threshold
        return [probabilities, predicted, names]

    outputs = {PROBABILITY: DoubleType(), PREDICTED: IntegerType(), PART: StringType()}
    return data.map(predict, outputs, _readers(stack, parts), [SOURCE, SOURCE_ROW])


def _readers(stack: Stack, parts: dict[str, Part]) -> list[Inputs]:
    return [predictor.inputs for predictor in (*stack.predictors, *(part.predictor for part in parts.values()))]
