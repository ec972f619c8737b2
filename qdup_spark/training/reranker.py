"""Trains the reranker: a net, or trees that read the features, which learn from the pairs that a corpus brings.

Labelled pairs were chosen to be hard or likely, so a model that has seen only those calls half of all nearest
neighbours duplicates. Here each neighbour that the training labels do not link to the question is a negative.
"""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from qdup_spark.config import Config
from qdup_spark.config.neural import NEURAL
from qdup_spark.features.featurizer import Featurizer
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.retrieval.clusters import closure, with_groups
from qdup_spark.retrieval.neighbours import as_candidates, is_worth_scoring, nearest
from qdup_spark.retrieval.scoring import with_sides
from qdup_spark.retrieval.sharding import shard
from qdup_spark.schema import HASH1, HASH2, LABEL, QUESTION1, QUESTION2
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.parts import stack_columns
from qdup_spark.serving.predictors import Inputs
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import draw
from qdup_spark.training import learners
from qdup_spark.training.dataset import DENSE, Dataset
from qdup_spark.training.fitting import Round
from qdup_spark.training.learners import Fitted, Task
from qdup_spark.training.learners.base import WEIGHT
from qdup_spark.training.learners.neural import is_given
from qdup_spark.training.selection import Selection
from qdup_spark.training.splits import FOLD, KEY, SPLIT, TRAIN, VALIDATION, pair_key

_FEWEST_OF_A_CLASS = 200
_VALIDATION_SHARE = 0.08
_BOOSTING = {"rounds": 300, "patience": 20, "learning_rate": 0.12}


def wants_reranker(current: Round, selection: Selection, config: Config) -> bool:
    can_learn = sum(current.counts[TRAIN]) >= config.rerank.fewest_labels and "sentence" in selection.families
    return config.rerank.questions > 0 and (can_learn or config.rerank.kind in NEURAL)


def fit_reranker(table: FeatureTable, current: Round, selection: Selection, config: Config) -> Fitted | None:
    """None where the neighbours hold too few pairs of either class to learn from."""
    kind, reads_wording = config.rerank.kind, Inputs(columns=(), wording=True)
    if is_given(kind, config):
        return current.fit(kind, reads_wording, config)
    assert table.embeddings is not None
    rows = current.data.frame.where(F.col(HASH1) != F.col(HASH2))
    pairs, questions = _mine(rows, table.embeddings, config)
    counts = {(split, label): count for split, label, count in pairs.groupBy(SPLIT, LABEL).count().collect()}
    if min(counts.get((TRAIN, label), 0) for label in (0, 1)) < _FEWEST_OF_A_CLASS or (VALIDATION, 1) not in counts:
        return None
    total, stack, shipped = sum(counts.values()), current.stack, current.data.shipped
    bare = with_sides(pairs, total, questions, questions).withColumns(
        {DENSE: F.array(F.lit(0).cast("float")), WEIGHT: F.lit(1.0)}
    )
    if kind in NEURAL:
        return learners.fit(kind, Task(Dataset(bare, (), shipped), total, reads_wording, config, config.seed))
    stacked = stack_columns(stack.learners)  # The stack's nets have learnt from many of these pairs.
    columns = (*selection.text_columns, *stacked)

    def describe(examples: Examples, batch: pa.RecordBatch) -> list[Matrix]:
        featurizer = Featurizer(examples.batch.config, examples.batch.resources)
        examples = Examples(featurizer.compute(examples.batch), featurizer.columns, examples.batch)
        if stack.learners:
            examples = examples.plus(stack.out_of_fold(stack.margins(examples), batch[FOLD].to_numpy()), stacked)
        return [examples.dense(columns)]

    reads_all = Inputs(columns=(), embeddings=True)
    described = Dataset(bare, (), shipped).map(
        describe, {"described": ArrayType(FloatType())}, [reads_all], [KEY, LABEL, SPLIT, WEIGHT, FOLD]
    )
    frame = materialize(described.withColumnRenamed("described", DENSE))
    settings = config.model_copy(update={"xgboost": config.xgboost.model_copy(update=_BOOSTING)})
    task = Task(Dataset(frame, columns, shipped), total, Inputs(columns=columns), settings, config.seed)
    return learners.fit("xgboost", task)


def _mine(rows: DataFrame, embeddings: DataFrame, config: Config) -> tuple[DataFrame, DataFrame]:
    """Labelled neighbours of a sample of the training questions, and those questions. No other label is read."""
    training = rows.where(F.col(SPLIT) == TRAIN)
    ends = training.selectExpr(f"stack(2, {HASH1}, {QUESTION1}, {HASH2}, {QUESTION2}) AS (key, text)", FOLD, KEY)
    # Out of this fold, the first level has not seen the question, or at least not all of its pairs.
    texts = ends.groupBy("key").agg(F.first("text").alias("text"), F.min_by(FOLD, KEY).alias(FOLD))
    questions = texts.join(embeddings.selectExpr("hash AS key", "embedding"), "key", "inner")
    is_readable = F.expr("embedding != unhex(repeat('00', length(embedding)))")
    questions = materialize(questions.where(is_readable).withColumns({"scope": F.lit(""), "spelled": F.lit(False)}))
    count = questions.count()
    questions, sharding = shard(questions, config.dedupe.shard_rows, config.seed)
    askers = questions.where(draw("key", config.seed + 1) < config.rerank.questions / max(count, 1))
    found = nearest(questions, sharding, askers, min(count, config.rerank.questions), config.dedupe.neighbours)
    found = as_candidates(found).where(is_worth_scoring(count, config.dedupe))
    duplicates = training.where(F.col(LABEL) == 1).selectExpr(f"{HASH1} AS asker", f"{HASH2} AS other")
    found = with_groups(found, closure(duplicates, config.dedupe.task_pairs))
    found = found.join(askers.selectExpr("key AS asker", f"{FOLD} AS asker_fold"), "asker", "inner")
    found = found.withColumns({HASH1: F.col("asker"), HASH2: F.col("other")}).withColumn(KEY, pair_key())
    is_training = F.col(SPLIT) == TRAIN
    known = rows.groupBy(KEY).agg(F.max(F.when(is_training, F.col(LABEL))).alias("given"), F.max(FOLD).alias(FOLD))
    # A pair of the table that validates, is held out or waits to be scored is left out.
    found = found.join(known, KEY, "left").where(F.col(FOLD).isNull() | F.col("given").isNotNull())
    split = F.when(draw("asker", config.seed + 2) < _VALIDATION_SHARE, VALIDATION).otherwise(TRAIN)
    label = F.coalesce("given", F.col("same_cluster").cast("int"))
    pairs = found.select("asker", "other", KEY, label.alias(LABEL), split.alias(SPLIT), F.coalesce(FOLD, "asker_fold"))
    return materialize(pairs.toDF("asker", "other", KEY, LABEL, SPLIT, FOLD)), questions
