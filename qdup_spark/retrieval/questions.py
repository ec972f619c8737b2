"""From rows to the different questions among them, each with its vector."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from qdup_spark.config import Config
from qdup_spark.config.corpus import CorpusSettings
from qdup_spark.featurizing.embeddings import as_matrix, embed_questions, store_folder
from qdup_spark.featurizing.questions import HASH, TEXT
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.io.corpus import RAW, SCOPE
from qdup_spark.matching.boilerplate import FEWEST_REPEATS, Boilerplate, Level, segments
from qdup_spark.matching.scorer import Scorer
from qdup_spark.matching.vectors import with_spelled
from qdup_spark.spark import materialize, task_count
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.storage import Location
from qdup_spark.text.encoder import ENCODER

KEY, CLEAN = "_qdup_key", "_qdup_clean"
SCHEMA = f"key long, scope string, {TEXT} string, embedding binary, spelled boolean"
COLUMNS = [field.split()[0] for field in SCHEMA.split(", ")]
_MOST_SEGMENTS = 200_000
_EXAMPLES, _EXAMPLE_CHARACTERS = 15, 200


def fit_boilerplate(rows: DataFrame, count: int, columns: CorpusSettings) -> Boilerplate:
    titled = len(columns.text) > 1
    if not columns.strip_boilerplate:
        return Boilerplate(is_stripped=False)

    def split(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            cut = (segments(text, titled)[0] for text in frame[RAW])
            found = [{part.key: part for part in parts}.values() for parts in cut if len(parts) > 1]
            parts = [
                (part.key, part.text[:_EXAMPLE_CHARACTERS], part.opens or part.asks) for own in found for part in own
            ]
            yield pd.DataFrame([*parts, (-1, str(len(frame)), True)], columns=["key", TEXT, "is_spared"])

    texts = rows.select(RAW).repartition(task_count(rows, count, 400_000), RAW).distinct()
    parts = texts.mapInPandas(split, f"key long, {TEXT} string, is_spared boolean")  # type: ignore[arg-type]
    # The key -1 counts the texts, which saves a pass.
    weight = F.when(F.col("key") < 0, F.col(TEXT).cast("long")).otherwise(1)
    counted = parts.groupBy("key").agg(F.sum(weight).alias("count"), F.min(TEXT), F.bool_and("is_spared"))
    repeated = counted.where((F.col("count") >= FEWEST_REPEATS) | (F.col("key") < 0))
    table = collect_arrow(repeated.orderBy(F.desc("count"), "key").limit(_MOST_SEGMENTS))
    keys: dict[Level, list[int]] = {}
    examples: dict[str, int] = {}
    for key, holders, text, is_spared in zip(*(column[1:].to_pylist() for column in table.columns), strict=True):
        level = Level.of(holders, table["count"][0].as_py())
        keys.setdefault(level, []).append(key)
        if level >= Level.COMMON and not is_spared and len(examples) < _EXAMPLES:
            examples[text] = holders
    return Boilerplate(titled=titled, keys=keys, examples=examples)


def with_keys(rows: DataFrame, boilerplate: Boilerplate) -> DataFrame:
    """Adds the text to compare, and a key that rows share if they say just the same: null for one to leave alone."""

    def strip(columns: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for texts in columns:
            yield texts.map({text: boilerplate.strip(text) for text in texts.unique()})

    cleaned = rows.withColumn(CLEAN, pandas_udf(strip, "string").asNondeterministic()(RAW))  # type: ignore[call-overload]
    plain = F.trim(F.regexp_replace(F.lower(CLEAN), r"(?U)\s+", " "))
    is_compared = (F.col(CLEAN) != "") & F.col(SCOPE).isNotNull()
    return materialize(cleaned.withColumn(KEY, F.when(is_compared, F.xxhash64(SCOPE, plain))))


def distinct_texts(rows: DataFrame) -> DataFrame:
    """`key`, `scope` and `text`."""
    keyed = rows.where(F.col(KEY).isNotNull()).groupBy(F.col(KEY).alias("key"), F.col(SCOPE).alias("scope"))
    return materialize(keyed.agg(F.min(CLEAN).alias(TEXT)))


def with_vectors(texts: DataFrame, scorer: Scorer, config: Config, output: str | Location | None) -> DataFrame:
    """`SCHEMA`. Only texts that the embedding store lacks are encoded."""
    spark, dimension, settings = texts.sparkSession, scorer.dimension, scorer.config.text
    if scorer.resources.folders:
        texts = texts.withColumn(HASH, F.xxhash64(TEXT))
        shipped, store = ShippedFeaturizer.of(spark, Config(), scorer.resources), store_folder(spark, config, output)
        wanted = texts.select(HASH, TEXT).dropDuplicates([HASH]) if config.corpus.within else texts.select(HASH, TEXT)
        embeddings, _ = embed_questions(wanted, shipped, store, scorer.resources.digests[ENCODER.name])
        texts = texts.join(embeddings, HASH, "inner")
    else:
        texts = texts.withColumn("embedding", F.lit(None).cast("binary"))

    def spell(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            vectors, spelled = with_spelled(as_matrix(frame["embedding"], dimension), frame[TEXT].tolist(), settings)
            yield frame.assign(embedding=list(map(np.ndarray.tobytes, vectors)), spelled=spelled)

    return texts.select(*COLUMNS[:-1]).mapInPandas(spell, SCHEMA)  # type: ignore[arg-type]
