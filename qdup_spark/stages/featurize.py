"""From pairs of questions to a feature table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark import schema
from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.features.definition import Definition
from qdup_spark.features.featurizer import Featurizer, needed_resources
from qdup_spark.features.registry import BUILT_IN, available, load_families, load_family
from qdup_spark.featurizing.embeddings import embed_questions, on_gpus_if_any, store_folder, with_embeddings
from qdup_spark.featurizing.questions import distinct_questions, fit_frequencies, fit_vectors
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.featurizing.table import KIND, FeatureTable, TableManifest, write_rows
from qdup_spark.featurizing.text import with_text_features
from qdup_spark.graph.stage import graph_features, with_graph_features
from qdup_spark.io.frames import quoted
from qdup_spark.io.pairs import Pairs, as_pairs
from qdup_spark.io.reuse import Stages, content_of, resumable, source_digest, stage_key
from qdup_spark.progress import Stopwatch, log
from qdup_spark.resources import Resources
from qdup_spark.serving.model import Model, load_model
from qdup_spark.spark import apply_settings, materialize, task_count
from qdup_spark.storage import Location, finished, publishing
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.frequencies import FREQUENCIES
from qdup_spark.text.language import base_forms
from qdup_spark.text.vectors import VECTORS

PairInput = DataFrame | Mapping[str, DataFrame] | Pairs


def featurize(
    pairs: PairInput,
    config: Config | None = None,
    *,
    model: Model | str | Path | None = None,
    sample: int | None = None,
) -> FeatureTable:
    """Computes the features of a DataFrame of pairs, or of several by name, which then form one graph.

    With `model`, its families, settings and fitted resources are used, so that it can score the table as it is.
    """
    model = None if model is None else load_model(model)
    config = settings_for(model, config or Config())
    return build_table(read(pairs, config, sample), config, model.resources if model else None, Stopwatch())


def settings_for(model: Model | None, config: Config) -> Config:
    if model is None:
        return config
    model.manifest.definition.warn_of_overruled(config, "model")
    return model.manifest.definition.config(config)


def read(pairs: PairInput, config: Config, sample: int | None = None) -> Pairs:
    if isinstance(pairs, Pairs):
        return pairs
    return as_pairs(pairs, config.input, sample, config.seed, reserved_names(config))


def reserved_names(config: Config) -> list[str]:
    """With all built-in families, as another model may compute those for this table."""
    families = [*map(load_family, BUILT_IN), *load_families(config.families)]
    return [*schema.RESERVED, *(column for family in families for column in family.columns)]


def fetch_resources(config: Config) -> Resources:
    """All that is not fitted to the input."""
    base_forms(config.text)
    if config.vectors.train and config.vectors.path:
        raise UserError("vectors.path and vectors.train exclude each other. Use `--config classic` with your vectors.")
    needs = [need for need in needed_resources(config) if not (need is VECTORS and config.vectors.train)]
    return Resources({need.name: need.fetch(config) for need in needs if need.fetch})


@dataclass(frozen=True)
class TablePlan:
    """All that a feature table is made from."""

    pairs: Pairs
    """Materialised."""
    config: Config
    resources: Resources
    store: Location | None

    @cached_property
    def content(self) -> str:
        return content_of(self.pairs.rows)

    @property
    def key(self) -> str:
        theirs = [available().get(name, name) for name in self.config.families if name not in BUILT_IN]
        definition = Definition.of(self.config, self.resources)
        code = [source_digest(place.partition(":")[0]) for place in theirs]
        seed = self.config.seed if self.config.vectors.train else None
        return stage_key(self.content, self.pairs.inputs, definition, code, seed)


def plan_table(
    pairs: Pairs, config: Config, resources: Resources | None, watch: Stopwatch, output: str | Location | None = None
) -> TablePlan:
    """With no resources they are fetched and fitted. On a cluster, embeddings are by default kept beside `output`."""
    spark = pairs.rows.sparkSession
    apply_settings(spark, config.spark)
    store = store_folder(spark, config, output) if ENCODER in needed_resources(config) else None
    if resources is None:
        config = _without_graph(config) if schema.MINED in pairs.rows.columns else config
        config = on_gpus_if_any(spark, config) if store else config
        resources = fetch_resources(config)
    with watch.stage("read"):
        tasks = task_count(pairs.rows, sum(item.rows for item in pairs.inputs))
        rows = materialize(pairs.rows.repartition(tasks, schema.SOURCE_ROW))
    return TablePlan(Pairs(rows, pairs.inputs), config, resources, store)


def _without_graph(config: Config) -> Config:
    why = "these pairs were drawn by `qdup pairs`, so their graph shows only how they were drawn"
    if not (families := tuple(name for name in config.families if name != "graph")):
        raise UserError(f"Choose other families than graph: {why}.")
    if families != config.families:
        log.info("Leaving the graph features out: %s.", why)
    return config.model_copy(update={"families": families})


def build_table(
    pairs: Pairs, config: Config, resources: Resources | None, watch: Stopwatch, output: str | Location | None = None
) -> FeatureTable:
    """Keeps no stage, and writes nothing to `output`."""
    return compute_table(plan_table(pairs, config, resources, watch, output), watch, Stages())


def publish_table(
    pairs: Pairs, config: Config, resources: Resources | None, watch: Stopwatch, output: str | Location
) -> TableManifest:
    """Brings `output` up to date, from whatever an earlier run has finished."""
    with resumable(output) as stages:
        plan = plan_table(pairs, config, resources, watch, output)
        if kept := finished(output, plan.key):
            log.info("Reusing the features in %s, whose inputs and settings are unchanged.", output)
            return TableManifest.read(kept).model_copy(update={"encoded": 0})
        with publishing(output, KIND, plan.key) as draft:
            table = compute_table(plan, watch, stages, partial(write_rows, draft=draft))
            with watch.stage("write"):
                table.write_companions(draft)
        return table.manifest


def compute_table(
    plan: TablePlan, watch: Stopwatch, stages: Stages, keep: Callable[[DataFrame], DataFrame] = materialize
) -> FeatureTable:
    """`keep` computes the rows, once."""
    pairs, config, rows = plan.pairs, plan.config, plan.pairs.rows
    spark, count = rows.sparkSession, sum(item.rows for item in pairs.inputs)
    tasks, graph = task_count(rows, count), None
    if "graph" in config.families:
        with watch.stage("graph"):
            graph = stages.frame("graph", plan.content if stages.output else "", spark, lambda: graph_features(rows))
    resources, embeddings, encoded = _study_questions(rows, count, config, plan.resources, plan.store, watch)
    definition = Definition.of(config, resources)
    with watch.stage("text"):
        table = rows if graph is None else with_graph_features(rows, graph).repartition(tasks, schema.SOURCE_ROW)
        table = table if embeddings is None else with_embeddings(table, embeddings, tasks)
        shipped = ShippedFeaturizer.of(spark, config, resources)
        table = with_text_features(table, shipped, Featurizer(config, resources).columns)
        added = [schema.TRUNCATED, *([] if graph is None else [schema.COMPONENT])]
        table = keep(table.selectExpr(*map(quoted, [*rows.columns, *added, *definition.columns])))
    truncated, unknown = _count_flagged(table, definition)
    manifest = TableManifest(
        definition=definition,
        inputs=pairs.inputs,
        truncated=truncated,
        unknown=unknown,
        encoded=encoded,
        seconds=watch.seconds,
    )
    return FeatureTable(table, manifest, resources, embeddings)


def _study_questions(
    rows: DataFrame, count: int, config: Config, resources: Resources, store: Location | None, watch: Stopwatch
) -> tuple[Resources, DataFrame | None, int]:
    """Once per distinct question: the resources with the fitted ones, the embeddings, and how many are new."""
    missing = [need for need in needed_resources(config) if need.name not in resources.folders]
    if store is None and not missing:
        return resources, None, 0
    shipped, folders = ShippedFeaturizer.of(rows.sparkSession, config, resources), dict(resources.folders)
    with watch.stage("vocabulary"):
        questions = distinct_questions(rows, count)
        if FREQUENCIES in missing:
            folders[FREQUENCIES.name] = fit_frequencies(questions, shipped)
        if VECTORS in missing:
            folders[VECTORS.name] = fit_vectors(questions, config)
    if store is None:
        return Resources(folders), None, 0
    with watch.stage("embeddings"):
        return Resources(folders), *embed_questions(questions, shipped, store, resources.digests[ENCODER.name])


def _count_flagged(table: DataFrame, definition: Definition) -> tuple[int, int]:
    has_text = F.col(schema.HASH1).isNotNull() & F.col(schema.HASH2).isNotNull()
    witness = next((name for name in ("sentence_cosine", "vector_cosine", "wmd") if name in definition.columns), None)
    is_unknown = has_text & F.isnan(witness) if witness else F.lit(False)
    truncated, unknown = table.agg(F.count_if(schema.TRUNCATED), F.count_if(is_unknown)).collect()[0]
    return truncated, unknown
