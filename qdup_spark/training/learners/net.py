"""The embedding net: one Spark task trains it on a bounded sample."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from safetensors.numpy import load, save
from scipy import sparse

from qdup_spark.schema import LABEL
from qdup_spark.serving.predictors import Net
from qdup_spark.serving.predictors.net import NetRows
from qdup_spark.training.dataset import Block
from qdup_spark.training.learners.base import WEIGHT, Fitted, Task
from qdup_spark.training.learners.descent import train_net
from qdup_spark.training.splits import KEY, SPLIT, TRAIN, pair_draw


def fit_net(task: Task) -> Fitted:
    inputs, settings, seed = task.inputs, task.config.net, task.seed

    def train(blocks: Iterator[Block]) -> Iterator[pa.RecordBatch]:
        parts, known = [], []
        for examples, batch in blocks:
            parts.append(NetRows.of(examples, inputs))
            known.append([batch[name].to_numpy().copy() for name in (KEY, LABEL, WEIGHT)])
        keys, labels, weights = map(np.concatenate, zip(*known, strict=True))
        rows = _stack(parts)
        order = np.lexsort((labels, keys))  # The same whatever the partitions were.
        arrays = train_net(rows, order, labels.astype(np.float32), weights.astype(np.float32), settings, seed)
        yield pa.record_batch({"arrays": [save(arrays)]})

    sample = task.data.where((F.col(SPLIT) == TRAIN) & (pair_draw(seed, purpose=0) < settings.max_rows / task.rows))
    trained = sample.on(sample.frame.coalesce(1)).map_partitions(train, "arrays binary", [inputs], [KEY, LABEL, WEIGHT])
    return Fitted(Net(inputs, load(bytes(trained.collect()[0][0]))))


def _stack(parts: list[NetRows]) -> NetRows:
    """Empties the list as it goes, so that the sample is never held twice."""
    *dense, terms = (list(column) for column in zip(*parts, strict=True))
    parts.clear()
    first, second, vectors, values = (np.concatenate(dense.pop(0)) for _ in range(4))
    return NetRows(first, second, vectors, values, sparse.vstack(terms, "csr"))
