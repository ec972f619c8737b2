"""Registers a trained model in MLflow, and gives it the alias `champion` if it beats the version that has it."""

from dataclasses import replace

import pandas as pd
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.training import ScoreSettings
from qdup_spark.errors import Unavailable, UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.progress import Stopwatch
from qdup_spark.schema import LABEL, PROBABILITY, SOURCE, SOURCE_ROW
from qdup_spark.serving.model import Model, load_model
from qdup_spark.serving.parts import TEXT
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.stages.score import score_pairs
from qdup_spark.storage import Location
from qdup_spark.training.champion import FEWEST_ROWS, Contest, Registration, Registry
from qdup_spark.training.procedure import Trained
from qdup_spark.training.seen import unseen_by
from qdup_spark.training.splits import KEY, pair_key


def register(
    name: str, trained: Trained, table: FeatureTable, config: Config, output: str | Location | None
) -> Registration:
    """`output` is the model's folder, beside which a cluster keeps embeddings."""
    if trained.run_id is None:
        raise Unavailable("The model is saved, but not registered, as it could not be logged. Run the command again.")
    registry = Registry(name)
    model, version = trained.model, registry.version_of(trained.model, trained.run_id)
    while True:
        champion = registry.champion()
        outcome = _judge(Registration(registry.name, version, champion, ""), model, table, config, output)
        if registry.champion() == champion:  # Otherwise another run has won meanwhile, and is the one to beat.
            break
    if champion != version:
        registry.note(version, outcome.reason)
    if outcome.champion != champion:
        registry.crown(version)
    return outcome


def _judge(
    entry: Registration, model: Model, table: FeatureTable, config: Config, output: str | Location | None
) -> Registration:
    if entry.champion == entry.version:
        return replace(entry, reason="It is the champion already.")
    if not model.manifest.typical:
        return replace(entry, reason="It has no text features, so it could not score new pairs.")
    if entry.champion is None:
        return replace(entry, champion=entry.version, reason="There was no champion yet.")
    by_hand = "To replace the champion unjudged, move the alias in MLflow."
    try:
        champion = load_model(f"models:/{entry.name}/{entry.champion}")
        champion.part(TEXT, ScoreSettings())
    except Unavailable:
        raise
    except UserError as error:
        return replace(entry, reason=f"Version {entry.champion} cannot be scored. {error} {by_hand}")
    fair = _unseen_by_both(table, model, champion, config.split.max_test_rows)
    rows, duplicates = fair.manifest.rows, sum(item.duplicates for item in fair.manifest.inputs)
    if rows < FEWEST_ROWS or duplicates in (0, rows):
        return replace(
            entry,
            reason=f"Only {rows} labelled pairs, with {duplicates} duplicates, are new to both it and version "
            f"{entry.champion}; judging needs {FEWEST_ROWS}, of both classes. Train with the champion's seed and "
            f"split.kind, and not with kfold, which holds nothing out. {by_hand}",
        )
    ours, theirs = (_text_scores(contestant, fair, config, output) for contestant in (model, champion))
    contest = Contest.of(ours[LABEL].to_numpy(), ours[PROBABILITY].to_numpy(), theirs[PROBABILITY].to_numpy())
    winner = entry.version if contest.is_won else entry.champion
    return replace(entry, champion=winner, reason=contest.verdict(entry.champion), contest=contest)


def _unseen_by_both(table: FeatureTable, one: Model, other: Model, most: int) -> FeatureTable:
    """Each pair once, as its copies are no further evidence."""
    unseen = unseen_by(unseen_by(table.rows, one), other).withColumn(KEY, pair_key())
    chosen = unseen.groupBy(KEY).agg(F.min(F.struct(SOURCE, SOURCE_ROW)).alias("row")).orderBy(KEY).limit(most)
    rows = materialize(table.rows.join(F.broadcast(chosen.select("row.*")), [SOURCE, SOURCE_ROW], "semi"))
    counts = {row[SOURCE]: row[1:] for row in rows.groupBy(SOURCE).agg(F.count("*"), F.sum(LABEL)).collect()}
    inputs = [
        item.model_copy(update={"rows": found[0], "labelled": found[0], "duplicates": found[1]})
        for item in table.manifest.inputs
        if (found := counts.get(item.name))
    ]
    return replace(table, rows=rows, manifest=table.manifest.model_copy(update={"inputs": inputs}))


def _text_scores(model: Model, table: FeatureTable, config: Config, output: str | Location | None) -> pd.DataFrame:
    """With the model's own features and calibration, whatever this run's settings for scoring are."""
    plain = config.model_copy(update={"score": ScoreSettings(part="text")})
    scored = score_pairs(model, table, plain, Stopwatch(), output).pairs.rows
    rows = collect_arrow(scored.select(SOURCE, SOURCE_ROW, LABEL, PROBABILITY)).to_pandas()
    return pd.DataFrame(rows.sort_values([SOURCE, SOURCE_ROW]))
