"""Sentence embeddings on Spark. They are kept by encoder and text, so a question is encoded once, ever."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from uuid import uuid4

import numpy as np
import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.loading import with_overrides
from qdup_spark.errors import UserError
from qdup_spark.features.batch import Embeddings
from qdup_spark.features.sentence import embed
from qdup_spark.featurizing.questions import HASH, TEXT
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.io.frames import PLAIN_PARQUET, write_parquet
from qdup_spark.progress import log
from qdup_spark.resources import cache_root
from qdup_spark.schema import HASH1, HASH2
from qdup_spark.spark import is_local, materialize, task_count
from qdup_spark.spark.paths import read_path
from qdup_spark.storage import Location, Remote, output_path, published, publishing
from qdup_spark.text.encoder import ENCODER

SCHEMA = f"{HASH} long, embedding binary, cut boolean"
EMBEDDING1, EMBEDDING2, ENCODER_CUT = "_qdup_embedding1", "_qdup_embedding2", "_qdup_cut"
_STORE_FORMAT = 1
_TEXTS_PER_TASK = 20_000


def store_folder(spark: SparkSession, config: Config, output: str | Location | None) -> Location:
    if config.sentence.store:
        return output_path(config.sentence.store)
    if is_local(spark):
        return cache_root() / "embeddings"
    if output is None:
        raise UserError("On a cluster, set sentence.store to a folder that the driver and all executors share.")
    return output_path(output).parent / "qdup-embeddings"


def on_gpus_if_any(spark: SparkSession, config: Config) -> Config:
    """Where Spark gives each task a GPU, the backend that can use it."""
    if config.sentence.backend != "auto" or not spark.sparkContext.getConf().contains("spark.task.resource.gpu.amount"):
        return config
    if find_spec("sentence_transformers") is None:
        log.warning('Tasks have GPUs, but the encoder needs an extra to use them: pip install ".[torch]"')
        return config
    return with_overrides(config, {"sentence.backend": "torch"})


def embed_questions(
    questions: DataFrame, shipped: ShippedFeaturizer, store: Location, digest: str
) -> tuple[DataFrame, int]:
    """One row of `SCHEMA` per question, and how many of them had to be encoded."""
    folder = store / f"v{_STORE_FORMAT}-{digest}"

    def stored() -> DataFrame:
        spark, parts = questions.sparkSession, [read_path(batch) for batch in _whole_batches(folder)]
        return spark.read.schema(SCHEMA).parquet(*parts) if parts else spark.createDataFrame([], SCHEMA)

    def encode(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        encoder, task = shipped.open().resources[ENCODER], TaskContext.get()
        gpus = task.resources().get("gpu") if task else None
        for frame in frames:
            embeddings, cut = embed(encoder, frame[TEXT].tolist(), gpus.addresses[0] if gpus else None)
            yield pd.DataFrame({HASH: frame[HASH], "embedding": [row.tobytes() for row in embeddings], "cut": cut})

    new = materialize(questions.join(stored().select(HASH).hint("shuffle_hash"), HASH, "anti"))
    if count := new.count():
        log.info("Encoding %s new questions", f"{count:,}")
        with publishing(folder / f"batch-{uuid4().hex}", "embeddings") as draft:
            encoded = new.repartition(task_count(new, count, _TEXTS_PER_TASK), HASH).mapInPandas(encode, SCHEMA)  # type: ignore[arg-type]
            write_embeddings(encoded, draft)
    wanted = stored().join(questions.select(HASH).hint("shuffle_hash"), HASH, "semi")
    # Two runs at once may both have stored a text, with the same result.
    return materialize(wanted.dropDuplicates([HASH])), count


def _whole_batches(folder: Location) -> list[Location]:
    """A remote batch that is still being written has a folder already, but no version to point to."""
    batches: list[Location] = list(folder.glob("batch-*"))
    current = ((batch, published(batch)) for batch in sorted(batches, key=str))
    return [files for batch, files in current if files != batch or not isinstance(batch, Remote)]


def write_embeddings(embeddings: DataFrame, folder: Location) -> None:
    write_parquet(embeddings, folder, compression="none", **PLAIN_PARQUET)


def with_embeddings(pairs: DataFrame, embeddings: DataFrame, partitions: int) -> DataFrame:
    """Adds `EMBEDDING1` and `EMBEDDING2`, null for a blank question, and `ENCODER_CUT`."""
    pairs = pairs.withColumn(ENCODER_CUT, F.lit(False))
    for key, name in ((HASH1, EMBEDDING1), (HASH2, EMBEDDING2)):
        side = embeddings.toDF(key, name, "_qdup_side_cut").repartition(partitions, key).hint("merge")
        is_cut = F.col(ENCODER_CUT) | F.coalesce("_qdup_side_cut", F.lit(False))
        # A join takes at least the session's shuffle partitions, which in a notebook are 200.
        joined = pairs.repartition(partitions, key).join(side, key, "left").coalesce(partitions)
        pairs = joined.withColumn(ENCODER_CUT, is_cut).drop("_qdup_side_cut")
    return pairs


def as_matrix(embeddings: Iterable[bytes | None], dimension: int) -> Embeddings:
    missing = bytes(dimension)
    return np.frombuffer(b"".join([row or missing for row in embeddings]), np.int8).reshape(-1, dimension)
