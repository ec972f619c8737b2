"""Turns a help desk's "duplicate of" links into labelled pairs."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.io.corpus import ID, LINK, SCOPE, Corpus, as_corpus, as_id
from qdup_spark.matching.adjustment import Adjustment
from qdup_spark.matching.scorer import Scorer, build_scorer
from qdup_spark.progress import Stopwatch
from qdup_spark.retrieval.clusters import closure, with_groups
from qdup_spark.retrieval.neighbours import as_candidates, nearest, unordered
from qdup_spark.retrieval.questions import CLEAN, KEY, distinct_texts, fit_boilerplate, with_keys, with_vectors
from qdup_spark.retrieval.scoring import with_evidence, with_probabilities
from qdup_spark.retrieval.sharding import shard
from qdup_spark.schema import LABEL, MINED, PROBABILITY, QUESTION1, QUESTION2, SOURCE_ROW
from qdup_spark.spark import apply_settings, materialize
from qdup_spark.spark.frames import draw
from qdup_spark.storage import Location

_NEGATIVES = 2  # For each linked question.


@dataclass(frozen=True)
class Mined:
    pairs: DataFrame
    duplicates: int
    others: int
    unusable: int
    """Links to a row that is missing, empty, out of scope, or just the same text."""


def mine_pairs(tickets: DataFrame, duplicate_of: str, config: Config | None = None) -> DataFrame:
    """Pairs to train on: each link as a duplicate, and unlinked neighbours as non-duplicates."""
    config = config or Config()
    return draw_pairs(as_corpus(tickets, config, duplicate_of), config, Stopwatch(), None).pairs


def draw_pairs(corpus: Corpus, config: Config, watch: Stopwatch, output: str | Location | None) -> Mined:
    apply_settings(corpus.rows.sparkSession, config.spark)
    corpus.require_ids("--duplicate-of")
    folder = build_scorer(None, config)
    with watch.stage("links"):
        rows = with_keys(corpus.rows, fit_boilerplate(corpus.rows, corpus.count, corpus.columns))
        links, given = _links(rows)
        duplicates = links.count()
        if not duplicates:
            raise UserError(
                f"{corpus.name}: none of the {given:,} values in that column is the '{corpus.columns.id}' of another "
                "row with another text. Check --duplicate-of and --id."
            )
        groups = closure(links, config.dedupe.task_pairs)
    with watch.stage("embeddings"):
        scorer = Scorer(folder)
        questions = materialize(with_vectors(distinct_texts(rows), scorer, config, output))
    with watch.stage("neighbours"):
        questions, sharding = shard(questions, config.dedupe.shard_rows, config.seed)
        linked, count = questions.join(groups, "key", "semi"), config.dedupe.neighbours
        near = with_groups(as_candidates(nearest(questions, sharding, linked, 2 * duplicates, count)), groups)
        near = with_evidence(near.where("NOT same_cluster"), 2 * duplicates * count, questions, questions, folder)
        # People link only some duplicates, so a neighbour that reads just the same is no safe negative.
        safe = with_probabilities(near, Adjustment()).where(F.col(PROBABILITY) < scorer.threshold("precision"))
        luck = draw(F.xxhash64("asker", "other"), config.seed)
        turn = F.row_number().over(Window.partitionBy("asker").orderBy(luck))
        negatives = materialize(safe.withColumn("turn", turn).where(F.col("turn") <= _NEGATIVES))
    pairs = links.select("asker", "other", F.lit(1).alias(LABEL)).union(negatives.select("asker", "other", F.lit(0)))
    shown = rows.groupBy(KEY).agg(F.min_by(F.struct(ID, CLEAN), SOURCE_ROW).alias("first")).select(KEY, "first.*")
    for side, own_id, text in (("asker", "id1", QUESTION1), ("other", "id2", QUESTION2)):
        pairs = pairs.join(shown.toDF(side, own_id, text), side, "inner")
    pairs = materialize(pairs.select("id1", "id2", QUESTION1, QUESTION2, LABEL, F.lit(1).alias(MINED)))
    return Mined(pairs, duplicates, negatives.count(), given - duplicates)


def _links(rows: DataFrame) -> tuple[DataFrame, int]:
    """Each linked pair of questions once, and how many links were given. A cell may list several."""
    named = rows.select(F.col(KEY).alias("asker"), SCOPE, F.explode(F.split(LINK, "[,;]")).alias(ID))
    named = named.withColumn(ID, as_id(F.col(ID))).where(F.col(ID).isNotNull())
    pairs = named.join(rows.select(ID, SCOPE, F.col(KEY).alias("other")), [ID, SCOPE], "inner").where("asker != other")
    once = pairs.select(*unordered()).toDF("asker", "other").distinct()
    return materialize(once), named.count()
