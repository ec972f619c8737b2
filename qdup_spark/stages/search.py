"""Looks many questions up in an index, on Spark. `Searcher` does the same for one, with no JVM."""

from pathlib import Path

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.io.corpus import Corpus, as_corpus
from qdup_spark.io.frames import column
from qdup_spark.io.names import distinct
from qdup_spark.matching.index import QUESTIONS, SEARCH_CANDIDATES, IndexManifest
from qdup_spark.matching.scorer import Scorer
from qdup_spark.matching.searcher import check_top
from qdup_spark.progress import Stopwatch
from qdup_spark.retrieval.neighbours import nearest
from qdup_spark.retrieval.questions import COLUMNS, KEY, distinct_texts, with_keys, with_vectors
from qdup_spark.retrieval.result import Deduped, index_folder
from qdup_spark.retrieval.scoring import SCORE, with_evidence, with_probabilities
from qdup_spark.retrieval.sharding import shard
from qdup_spark.schema import PROBABILITY, SOURCE_ROW
from qdup_spark.spark import apply_settings, materialize
from qdup_spark.stages.dedupe import inheriting_columns
from qdup_spark.storage import Location

RANK = "rank"
_ADDED = [RANK, "match_id", "match_question", "match_cluster_id", SCORE, PROBABILITY, "cosine"]


def search(index: str | Path, questions: DataFrame, config: Config | None = None, top: int = 10) -> DataFrame:
    """Each question's own columns beside each of its `top` matches. One with no match has one row, of nulls."""
    config = settings_for_queries(index, config or Config(), top)
    return find_matches(index, as_corpus(questions, config), config, top, Stopwatch(), None).drop(SOURCE_ROW)


def settings_for_queries(index: str | Location, config: Config, top: int) -> Config:
    """Only the scope's column is taken from the index: queries often come in another shape, and have no id."""
    check_top(top)
    within = inheriting_columns(config, IndexManifest.read(index_folder(index))).corpus.within
    return config.model_copy(update={"corpus": config.corpus.model_copy(update={"within": within, "id": "none"})})


def find_matches(
    index: str | Location, corpus: Corpus, config: Config, top: int, watch: Stopwatch, output: str | Location | None
) -> DataFrame:
    spark = corpus.rows.sparkSession
    apply_settings(spark, config.spark)
    found = Deduped.open(spark, index)
    with watch.stage("embeddings"):
        rows = with_keys(corpus.rows, found.manifest.boilerplate)
        queries = materialize(with_vectors(distinct_texts(rows), Scorer(found.scorer_folder), config, output))
    with watch.stage("search"):
        stored, count = found.stored(QUESTIONS), top + SEARCH_CANDIDATES
        others, sharding = shard(stored.select(*COLUMNS, "cell"), config.dedupe.shard_rows, config.seed, found.cells)
        pairs = nearest(others, sharding, queries, corpus.count, count, with_self=True)
        pairs = with_evidence(pairs, corpus.count * count, queries, others, found.scorer_folder)
        rank = F.row_number().over(Window.partitionBy("asker").orderBy(F.desc(SCORE), F.desc("cosine"), "other"))
        best = with_probabilities(pairs, found.manifest.adjustment).withColumn(RANK, rank).where(F.col(RANK) <= top)
        shown = stored.select("key", "id", F.coalesce("question", "text"), "cluster_id").toDF("other", *_ADDED[1:4])
        matches = best.join(shown, "other", "inner").select(F.col("asker").alias(KEY), *_ADDED)
        names = [f"input_{name}" if name.lower() in _ADDED else name for name in corpus.own_columns]
        own = rows.select(*map(column, corpus.own_columns), SOURCE_ROW, KEY).toDF(*distinct(names), SOURCE_ROW, KEY)
        return materialize(own.join(matches, KEY, "left").drop(KEY))
