"""The columns that come from a first model or from labels: `stack`, `known_links` and `neighbourhood`.

Whatever a training row gets here comes from models and labels that leave its own fold out.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from qdup_spark.features import known_links, neighbourhood
from qdup_spark.features.adjacency import Adjacency
from qdup_spark.features.family import Columns
from qdup_spark.featurizing.embeddings import EMBEDDING1, EMBEDDING2
from qdup_spark.schema import COMPONENT, HASH1, HASH2, LABEL, SOURCE
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.parts import NO_FOLD, Stack, stack_columns
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import fingerprint
from qdup_spark.training.dataset import Dataset, matrix_of, to_arrow
from qdup_spark.training.splits import FOLD, KEY, known_label, pair_draw

# More folds than the stack has: a training row then knows nearly as many links as a scored row does.
LINK_FOLDS = 20
TIED = "tied"
_BATCH_ROWS = 50_000
_STACKED, _WEIGHTS, _CONTEXT = "stacked", "edge_weights", "context"


def with_stack(data: Dataset, stack: Stack) -> Dataset:
    """Adds the first level's margins, and drops the embeddings, which only the first level reads."""
    if stack.learners:
        data = _with_folded(data, stack)
    return _with_nets(data, stack) if stack.nets else data


def _with_folded(data: Dataset, stack: Stack) -> Dataset:
    def predict(examples: Examples, batch: pa.RecordBatch) -> list[Matrix]:
        margins = stack.margins(examples)
        return [stack.out_of_fold(margins, batch[FOLD].to_numpy()), stack.edge_weights(margins)]

    outputs = dict.fromkeys((_STACKED, _WEIGHTS), ArrayType(FloatType()))
    carried = data.frame.drop(EMBEDDING1, EMBEDDING2).columns
    predicted = data.on(data.map(predict, outputs, [folds[0].inputs for folds in stack.learners.values()], carried))
    extended = predicted.plus(_STACKED, stack_columns(stack.learners))
    return extended.on(materialize(extended.frame))


def _with_nets(data: Dataset, stack: Stack) -> Dataset:
    """A training row gets no value, since the nets have learnt from it."""
    is_trained_on, readers = F.col(FOLD) != NO_FOLD, [net.inputs for net in stack.nets.values()]
    others, outputs = data.where(~is_trained_on), {_STACKED: ArrayType(FloatType())}
    predicted = others.map(lambda examples, _: [stack.net_margins(examples)], outputs, readers, data.frame.columns)
    rows = data.frame.where(is_trained_on).withColumn(_STACKED, _undefined(len(stack.nets))).unionByName(predicted)
    extended = data.on(rows).plus(_STACKED, stack_columns(stack.nets))
    return extended.on(materialize(extended.frame))


def _undefined(count: int) -> Column:
    return F.array_repeat(F.lit(float("nan")).cast("float"), count)


def with_graph_context(data: Dataset, seed: int, partitions: int) -> Dataset:
    """Adds `known_links`, `neighbourhood` if the data is stacked, and `TIED`. A task holds whole components."""
    is_stacked = _WEIGHTS in data.frame.columns
    columns = [*known_links.FAMILY.columns, *(neighbourhood.FAMILY.columns if is_stacked else ())]

    def compute(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if collected := list(batches):
            keys, values = _context_of(pa.Table.from_batches(collected), columns)
            for start in range(0, len(keys), _BATCH_ROWS):  # The JVM holds each batch whole, outside its heap.
                part = slice(start, start + _BATCH_ROWS)
                yield pa.record_batch([pa.array(keys[part]), to_arrow(values[part])], names=[KEY, _CONTEXT])

    rows = data.frame.where(F.col(HASH1) != F.col(HASH2)).select(
        KEY,
        COMPONENT,
        F.least(HASH1, HASH2).alias(HASH1),
        F.greatest(HASH1, HASH2).alias(HASH2),
        known_label().cast("double").alias(LABEL),
        FOLD,
        (pair_draw(seed, purpose=1) * LINK_FOLDS).cast("int").alias("link_fold"),
        *([_WEIGHTS] if is_stacked else []),
    )
    context = rows.repartition(partitions, COMPONENT).mapInArrow(compute, f"{KEY} long, {_CONTEXT} array<float>")  # type: ignore[arg-type]
    joined = data.frame.drop(_WEIGHTS).repartition(partitions, KEY).join(context.hint("shuffle_hash"), KEY, "left")
    is_tied = F.col(_CONTEXT).isNotNull() & ~F.isnan(F.col(_CONTEXT)[columns.index("known_duplicate_share")])
    extended = data.on(
        joined.withColumns({TIED: is_tied, _CONTEXT: F.coalesce(_CONTEXT, _undefined(len(columns)))})
    ).plus(_CONTEXT, columns)
    return extended.on(materialize(extended.frame.coalesce(partitions)))


def _context_of(rows: pa.Table, columns: list[str]) -> tuple[np.ndarray, Matrix]:
    def column(name: str) -> np.ndarray:
        return np.asarray(rows[name].to_numpy())

    # Of the copies of a pair, a training copy stands for all: it has a fold, and the others have none.
    order = np.lexsort((-column(FOLD), column(KEY)))
    keys, starts = np.unique(column(KEY)[order], return_index=True)
    first, labels = order[starts], column(LABEL)[order]
    votes = np.add.reduceat(np.nan_to_num(2 * labels - 1), starts)
    label = np.where(votes == 0, np.nan, votes > 0)
    link_fold = np.where(np.logical_or.reduceat(~np.isnan(labels), starts), column("link_fold")[first], NO_FOLD)
    graph = Adjacency(column(HASH1)[first], column(HASH2)[first])
    values = np.empty((len(keys), len(columns)), np.float32)

    def store(chosen: np.ndarray, computed: Columns) -> None:
        for name, vector in computed.items():
            values[chosen, columns.index(name)] = vector

    for fold in np.unique(link_fold):
        chosen = np.flatnonzero(link_fold == fold)
        store(chosen, known_links.compute(graph, chosen, np.where(link_fold == fold, np.nan, label)))
    if _WEIGHTS in rows.schema.names:
        weights, folds = (
            np.concatenate([matrix_of(chunk) for chunk in rows[_WEIGHTS].chunks])[first],
            column(FOLD)[first],
        )
        for fold in np.unique(folds):
            chosen = np.flatnonzero(folds == fold)
            store(chosen, neighbourhood.compute(graph, chosen, weights[:, fold].astype(np.float64)))
    return keys, values


def graph_fingerprint(rows: DataFrame) -> str:
    """Identifies the pairs, and the labels that are not held out."""
    return str(rows.agg(fingerprint(KEY, known_label())).collect()[0][0])


def tied_shares(rows: DataFrame) -> dict[str, float]:
    """For each input, the share of its pairs that have a question in common with another labelled pair."""
    return {row[SOURCE]: row[1] for row in rows.groupBy(SOURCE).agg(F.avg(F.col(TIED).cast("int"))).collect()}
