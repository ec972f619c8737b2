"""A small net on the sentence embeddings, the word vectors, the terms and the dense features.

Both embeddings pass through one shared layer, and merge by operations that ignore their order.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qdup_spark.features.sentence import unit_length
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors.base import Arrays, Inputs, Predictor
from qdup_spark.serving.predictors.scaling import standardise

TERM_BUCKETS = 1 << 19
_VECTOR_STEP = np.float32(1 / 24)  # One int8 step of a word vector whose coordinates have unit variance.
_ROWS_AT_ONCE = 1024


class NetRows(NamedTuple):
    """The net's inputs, small enough for a task to hold its whole sample. An input that is not used has no columns."""

    first: NDArray[np.int8]
    second: NDArray[np.int8]
    vectors: NDArray[np.int8]
    dense: Matrix
    terms: sparse.csr_matrix

    @classmethod
    def of(cls, examples: Examples, inputs: Inputs) -> "NetRows":
        first = second = vectors = np.zeros((len(examples), 0), np.int8)
        if inputs.embeddings:
            assert examples.batch.embeddings
            first, second = examples.batch.embeddings
        if inputs.vectors:
            scale = np.sqrt(np.float32(examples.vectors.shape[1] / 2)) / _VECTOR_STEP
            vectors = np.rint(examples.vectors * scale).clip(-127, 127).astype(np.int8)
        return cls(first, second, vectors, examples.dense(inputs.columns), examples.terms(TERM_BUCKETS, bigrams=True))

    def take(self, rows: NDArray[np.int64] | slice) -> "NetRows":
        return NetRows._make(part[rows] for part in self)


class Activations(NamedTuple):
    """A forward pass. The gradient needs its steps."""

    embeddings: Matrix
    sides: Matrix
    merged: Matrix
    hidden: Matrix
    top: Matrix
    margins: Matrix


def forward(weights: Arrays, rows: NetRows, drop: Callable[[str, Matrix], None] = lambda *_: None) -> Activations:
    """`rows.dense` is standardised. In training, `drop` applies dropout in place."""
    count, dimension = rows.first.shape
    embeddings = unit_length(np.vstack([rows.first, rows.second])).reshape(2, count, dimension)
    embeddings *= np.sqrt(np.float32(dimension))
    mean = (embeddings[0] + embeddings[1]) * np.float32(0.5)
    drop("embeddings", embeddings)
    sides = _layer(weights, "side", embeddings.reshape(2 * count, dimension))
    first, second = sides[:count], sides[count:]
    learnt = [2 * np.abs(first - second), first * second, rows.terms @ weights["terms"]]
    merged = np.hstack([*learnt, mean, rows.vectors * (_VECTOR_STEP * np.float32(0.6)), rows.dense])
    drop("merged", merged[:, : merged.shape[1] - rows.dense.shape[1]])
    hidden = _layer(weights, "hidden", merged)
    drop("hidden", hidden)
    top = _layer(weights, "top", hidden)
    return Activations(embeddings, sides, merged, hidden, top, top @ weights["out"][:, 0] + weights["out_bias"])


def _layer(weights: Arrays, name: str, inputs: Matrix) -> Matrix:
    outputs: Matrix = inputs @ weights[name]
    outputs += weights[f"{name}_bias"]
    return np.maximum(outputs, 0, out=outputs)


class Net(Predictor):
    @cached_property
    def _weights(self) -> Arrays:
        weights = {name: array.astype(np.float32) for name, array in self.arrays.items() if name != "term_rows"}
        terms = np.zeros((TERM_BUCKETS, weights["terms"].shape[1]), np.float32)
        terms[self.arrays["term_rows"]] = weights["terms"]  # Only the rows that training touched are stored.
        return weights | {"terms": terms}

    def margins(self, examples: Examples) -> Matrix:
        rows = examples.once(NetRows.of, self.inputs)
        rows = rows._replace(dense=standardise(rows.dense, self.arrays))
        if len(examples) <= _ROWS_AT_ONCE:  # Cutting a sparse matrix takes longer than scoring one pair does.
            return forward(self._weights, rows).margins
        starts = range(0, len(examples), _ROWS_AT_ONCE)
        return np.concatenate([forward(self._weights, rows.take(slice(i, i + _ROWS_AT_ONCE))).margins for i in starts])

    def importance(self) -> Matrix:
        hidden = self._weights["hidden"]
        norms: Matrix = np.linalg.norm(hidden[len(hidden) - len(self.inputs.columns) :], axis=1)
        return norms
