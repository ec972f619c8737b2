"""A transformer that reads both questions at once, as an ONNX graph for each seed."""

from functools import cached_property
from typing import Any

import numpy as np

from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors.base import Predictor
from qdup_spark.text.encoder.backend import equal_length_batches
from qdup_spark.text.encoder.runtime import BATCH_TOKENS, open_session, overflows
from qdup_spark.text.encoder.tokenizer import Tokenizer

GRAPH_PREFIX = "graph_"


class CrossEncoder(Predictor):
    @cached_property
    def _sessions(self) -> list[Any]:
        avoid_overflow = overflows(self.arrays["probe"].tobytes())
        graphs = (array for name, array in sorted(self.arrays.items()) if name.startswith(GRAPH_PREFIX))
        return [open_session(graph.tobytes(), avoid_overflow) for graph in graphs]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.arrays["tokenizer"].tobytes())

    def margins(self, examples: Examples) -> Matrix:
        """The mean over both orders of the pair."""
        batch = examples.batch
        pairs, places = np.unique(np.column_stack([batch.left, batch.right]), axis=0, return_inverse=True)
        orders = np.vstack([pairs, pairs[:, ::-1]])
        ids, segments = self._tokenizer.pairs(batch.texts, orders.tolist(), self.arrays["max_tokens"].item())
        margins = np.empty(len(orders), np.float32)
        for rows, _ in equal_length_batches(list(map(len, ids)), BATCH_TOKENS):
            given = {"ids": np.array([ids[row] for row in rows]), "segments": np.array([segments[row] for row in rows])}
            margins[rows] = np.mean([session.run(None, given)[0] for session in self._sessions], axis=0)
        averaged: Matrix = margins.reshape(2, -1).mean(axis=0)[places.ravel()]
        return averaged

    def importance(self) -> Matrix:
        return np.zeros(0, np.float32)
