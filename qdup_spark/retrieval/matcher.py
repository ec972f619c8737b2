"""From different texts to scored candidates, with no work for those that an earlier run has matched."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.io.reuse import Stages, stage_key
from qdup_spark.matching.cells import Cells
from qdup_spark.matching.index import CANDIDATES, QUESTIONS
from qdup_spark.matching.scorer import EVIDENCE, Scorer
from qdup_spark.progress import Stopwatch
from qdup_spark.retrieval.neighbours import as_candidates, is_worth_scoring, nearest
from qdup_spark.retrieval.questions import COLUMNS, with_vectors
from qdup_spark.retrieval.result import Deduped
from qdup_spark.retrieval.scoring import with_evidence
from qdup_spark.retrieval.sharding import shard
from qdup_spark.spark import materialize
from qdup_spark.storage import Location


@dataclass(frozen=True)
class Matches:
    questions: DataFrame
    cells: Cells | None
    candidates: DataFrame
    scored: int


def stored_matches(source: Deduped, config: Config) -> Matches:
    """Of a run on the very same questions."""
    stored = materialize(source.stored(QUESTIONS).select(*COLUMNS, "cell"))
    questions, sharding = shard(stored, config.dedupe.shard_rows, config.seed, source.cells)
    return Matches(questions, sharding.cells, materialize(source.stored(CANDIDATES)), scored=0)


@dataclass(frozen=True)
class Matcher:
    config: Config
    output: str | Location
    folder: Path
    """The scorer's."""
    source: Deduped | None
    """A run whose vectors and scores still hold."""
    watch: Stopwatch

    def match(self, texts: DataFrame, count: int, stages: Stages, key: str) -> Matches:
        """Only the questions that `source` lacks are embedded, and look for neighbours."""
        spark, config, source = texts.sparkSession, self.config, self.source
        with self.watch.stage("embeddings"):
            questions, new = self._embed(texts)
        with self.watch.stage("candidates"):
            questions, sharding = shard(questions, config.dedupe.shard_rows, config.seed)
            key = stage_key(key, config.dedupe.shard_rows, source and source.manifest.questions_key)
            asking = new.count() if source else count
            found = as_candidates(nearest(questions, sharding, new, asking, config.dedupe.neighbours))
            pairs = stages.frame("candidates", key, spark, partial(materialize, found))
        with self.watch.stage("rerank"):
            is_scored = is_worth_scoring(count, config.dedupe)
            scored = pairs.where(is_scored).count()
            evidence = with_evidence(pairs.where(is_scored), scored, new, questions, self.folder)
            candidates = stages.frame("scores", key, spark, partial(materialize, evidence))
            unscored = {name: F.lit(None).cast("float") for name in EVIDENCE}
            candidates = candidates.union(pairs.where(~is_scored).drop("rank").withColumns(unscored))
        if source:
            kept = source.stored(CANDIDATES)
            for side in ("asker", "other"):
                kept = kept.join(texts.select(F.col("key").alias(side)), side, "semi")
            candidates = materialize(candidates.unionByName(kept))
        return Matches(questions, sharding.cells, candidates, scored)

    def _embed(self, texts: DataFrame) -> tuple[DataFrame, DataFrame]:
        """All questions, and the new ones."""
        if self.source is None:
            new = materialize(with_vectors(texts, Scorer(self.folder), self.config, self.output))
            return new, new
        known = self.source.stored(QUESTIONS).select(*COLUMNS).join(texts.select("key"), "key", "semi")
        unknown = materialize(texts.join(known.select("key"), "key", "anti"))
        new = materialize(with_vectors(unknown, Scorer(self.folder), self.config, self.output))
        return materialize(known.union(new)), new
