"""Runs the scorer over candidate pairs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.featurizing.embeddings import EMBEDDING1, EMBEDDING2, as_matrix
from qdup_spark.matching.adjustment import Adjustment
from qdup_spark.matching.scorer import EVIDENCE, MODEL_FOLDER, SCORER
from qdup_spark.resources import Resources, digest
from qdup_spark.schema import PROBABILITY, QUESTION1, QUESTION2
from qdup_spark.spark import ship, task_count

SCORE = "score"
_HASHED_BYTES = 32 << 20  # A join holds its share of the questions in the heap.
SCHEMA = ", ".join(["asker long, other long, cosine float", *(f"{name} float" for name in EVIDENCE)])


def with_sides(pairs: DataFrame, count: int, askers: DataFrame, others: DataFrame, embedded: bool = True) -> DataFrame:
    """Adds both questions' texts and embeddings. The result is divided by asker, who has few pairs; a hub has many."""
    size = F.sum(F.octet_length("text") + F.length("embedding"))
    held = max(frame.agg(size).collect()[0][0] or 0 for frame in {askers, others})
    tasks = max(task_count(pairs, count, 150_000), task_count(pairs, held, _HASHED_BYTES))
    sides = (("other", others, QUESTION2, EMBEDDING2), ("asker", askers, QUESTION1, EMBEDDING1))
    for key, questions, text, embedding in sides:
        real = F.when(~F.col("spelled") & F.lit(embedded), F.col("embedding"))
        side = questions.select("key", "text", real).toDF(key, text, embedding).repartition(tasks, key)
        pairs = pairs.repartition(tasks, key).join(side.hint("shuffle_hash"), key, "inner").coalesce(tasks)
    return pairs


def with_evidence(pairs: DataFrame, count: int, askers: DataFrame, others: DataFrame, folder: Path) -> DataFrame:
    """`SCHEMA`, for pairs of `asker`, `other` and `cosine`. `folder` is the scorer's."""
    shipped, has_model = ship(pairs.sparkSession, folder, digest(folder)), (folder / MODEL_FOLDER).exists()

    def score(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        scorer = Resources({SCORER.name: shipped.path()})[SCORER]
        for frame in frames:
            first, second = (as_matrix(frame[side], scorer.dimension) for side in (EMBEDDING1, EMBEDDING2))
            texts = frame[QUESTION1].tolist(), frame[QUESTION2].tolist()
            evidence = scorer.evidence(*texts, (first, second), frame["cosine"].to_numpy())
            yield frame[["asker", "other", "cosine"]].assign(**dict(zip(EVIDENCE, evidence.T, strict=True)))

    sided = with_sides(pairs.select("asker", "other", "cosine"), count, askers, others, has_model)
    return sided.mapInPandas(score, SCHEMA)  # type: ignore[arg-type]


def with_probabilities(candidates: DataFrame, adjustment: Adjustment) -> DataFrame:
    """The scored candidates, with `score` and `probability` in place of the evidence."""

    def apply(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            values = adjustment.apply(frame[list(EVIDENCE)].to_numpy(), frame["cosine"].to_numpy())
            scores, probabilities = (column.astype(np.float32) for column in values)
            yield frame[["asker", "other", "cosine"]].assign(**{SCORE: scores, PROBABILITY: probabilities})

    schema = f"asker long, other long, cosine float, {SCORE} float, {PROBABILITY} float"
    return candidates.where(F.col(EVIDENCE[0]).isNotNull()).mapInPandas(apply, schema)  # type: ignore[arg-type]
