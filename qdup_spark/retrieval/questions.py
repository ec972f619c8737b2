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
from qdup_spark.matching.boilerplate import FEWEST_REPEATS, Boilerplate, Level, opening, segments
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
_EXAMPLES, _EXAMPLE_LENGTH = 15, 200


def fit_boilerplate(rows: DataFrame, count: int, columns: CorpusSettings) -> Boilerplate:
    """Counts in the whole corpus, and in each scope too, as one customer may have a template of their own."""
    titled = len(columns.text) > 1
    if not columns.strip_boilerplate:
        return Boilerplate(is_stripped=False)

    def split(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            parts = []
            for pool, text in zip(frame["pool"], frame[RAW], strict=True):
                if len(found := segments(text, titled)[0]) > 1:
                    start = opening(found, titled)
                    for part in found:
                        is_spared = part.opens or part.asks or part.is_label
                        parts.append((pool, part.key(pool), start, None if is_spared else part.text[:_EXAMPLE_LENGTH]))
            yield pd.DataFrame(parts, columns=["pool", "key", "opening", TEXT])

    pools = F.array_distinct(F.array(F.lit(""), F.coalesce(SCOPE, F.lit(""))))
    texts = (
        rows.select(F.explode(pools).alias("pool"), RAW).repartition(task_count(rows, count, 400_000), RAW).distinct()
    )
    parts = texts.mapInPandas(split, f"pool string, key long, opening long, {TEXT} string")  # type: ignore[arg-type]
    counted = parts.groupBy("pool", "key").agg(F.count_distinct("opening").alias("holders"), F.min(TEXT).alias(TEXT))
    repeated = counted.where(F.col("holders") >= FEWEST_REPEATS).join(texts.groupBy("pool").count(), "pool", "inner")
    commonest = repeated.select("key", "holders", "count", TEXT).orderBy(F.desc("holders"), "key").limit(_MOST_SEGMENTS)
    keys: dict[Level, list[int]] = {}
    examples: dict[str, int] = {}
    for key, holders, total, text in zip(*collect_arrow(commonest).to_pydict().values(), strict=True):
        keys.setdefault(level := Level.of(holders, total), []).append(key)
        if level >= Level.COMMON and text and len(examples) < _EXAMPLES:
            examples.setdefault(text, holders)
    return Boilerplate(titled=titled, keys=keys, examples=examples)


def with_keys(rows: DataFrame, boilerplate: Boilerplate) -> DataFrame:
    """Adds the text to compare, and a key that rows share if they say just the same: null for one to leave alone."""

    def strip(frames: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        for frame in frames:
            given = list(zip(frame[RAW], frame[SCOPE].fillna(""), strict=True))
            stripped = {both: boilerplate.strip(*both) for both in set(given)}
            yield pd.Series([stripped[both] for both in given], dtype=object)

    udf = pandas_udf(strip, "string").asNondeterministic()  # type: ignore[call-overload]
    plain = F.trim(F.regexp_replace(F.lower(CLEAN), r"(?U)\s+", " "))
    is_compared = (F.col(CLEAN) != "") & F.col(SCOPE).isNotNull()
    cleaned = rows.withColumn(CLEAN, udf(F.struct(RAW, SCOPE)))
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
        wanted = texts.select(HASH, TEXT).dropDuplicates([HASH])
        embeddings, _ = embed_questions(wanted, shipped, store, scorer.resources.digests[ENCODER.name])
        texts = texts.join(embeddings, HASH, "inner")
    else:
        texts = texts.withColumn("embedding", F.lit(None).cast("binary"))

    def spell(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for frame in frames:
            vectors, spelled = with_spelled(as_matrix(frame["embedding"], dimension), frame[TEXT].tolist(), settings)
            yield frame.assign(embedding=list(map(np.ndarray.tobytes, vectors)), spelled=spelled)

    return texts.select(*COLUMNS[:-1]).mapInPandas(spell, SCHEMA)  # type: ignore[arg-type]
