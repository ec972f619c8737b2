"""The distinct questions of a table, and the resources that are fitted to them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark import SparkFiles
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.features.batch import tokenize_texts
from qdup_spark.features.featurizer import bounded_slices
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.resources import seal
from qdup_spark.schema import HASH1, HASH2, QUESTION1, QUESTION2
from qdup_spark.spark import materialize, task_count
from qdup_spark.spark.frames import collect_arrow, draw
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.frequencies import Frequencies, count_documents
from qdup_spark.text.tokens import Tokenized
from qdup_spark.text.vectors import train_vectors

HASH, TEXT = "hash", "text"
MAX_TERMS = 1_000_000
VECTOR_SAMPLE_CHARACTERS = 20_000_000


def distinct_questions(pairs: DataFrame, rows: int) -> DataFrame:
    """`hash` and `text` of each question that is not blank."""
    both = f"stack(2, {HASH1}, {QUESTION1}, {HASH2}, {QUESTION2}) AS ({HASH}, {TEXT})"
    sides = pairs.selectExpr(both).where(F.col(HASH).isNotNull())
    return materialize(sides.repartition(task_count(pairs, 2 * rows, 400_000), HASH).distinct())


def fit_frequencies(questions: DataFrame, shipped: ShippedFeaturizer) -> Path:
    """Counts the questions that hold each term, and keeps the `MAX_TERMS` most frequent of those seen twice."""

    def count(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        featurizer, totals = shipped.open(), pd.DataFrame({"key": [], "count": []}, dtype=np.int64)
        for frame in frames:
            texts = [drop_markup(text) for text in frame[TEXT]]
            for rows in bounded_slices(texts):
                keys, counts = count_documents(tokenize_texts(texts[rows], featurizer.config, featurizer.resources))
                totals = pd.concat([totals, pd.DataFrame({"key": keys, "count": counts})])
            if len(totals) > MAX_TERMS:
                yield totals.groupby("key", as_index=False, sort=False).sum()
                totals = totals[:0]
        yield totals.groupby("key", as_index=False, sort=False).sum()

    counts = questions.select(TEXT).mapInPandas(count, "key long, count long")  # type: ignore[arg-type]
    repeated = counts.groupBy("key").agg(F.sum("count").alias("count")).where("count > 1")
    table = collect_arrow(repeated.orderBy(F.desc("count"), "key").limit(MAX_TERMS))
    folder = Path(tempfile.mkdtemp(dir=SparkFiles.getRootDirectory()))  # Spark removes it with the application.
    Frequencies(table["key"].to_numpy(), table["count"].to_numpy(), questions.count()).save(folder)
    seal(folder)
    return folder


def fit_vectors(questions: DataFrame, config: Config) -> Path:
    """Trains word vectors on a sample of about `VECTOR_SAMPLE_CHARACTERS`."""
    starts = questions.select(HASH, F.substring(TEXT, 1, config.text.prefix_characters).alias(TEXT))
    characters = starts.agg(F.sum(F.length(TEXT))).collect()[0][0] or 1
    sample = collect_arrow(starts.where(draw(HASH, config.seed) < VECTOR_SAMPLE_CHARACTERS / characters))
    texts = [drop_markup(text) for text in sample.sort_by(HASH)[TEXT].to_pylist()]
    return train_vectors([text.split() for text in Tokenized(texts, config.text).cleaned], config.seed)
