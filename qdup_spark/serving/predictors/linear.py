"""A linear model, exported from Spark ML as arrays."""

import numpy as np
from scipy import sparse

from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors.base import Predictor
from qdup_spark.serving.predictors.scaling import standardise

_TERM_BUCKETS = 1 << 16


class Linear(Predictor):
    def design(self, examples: Examples) -> Matrix | sparse.csr_matrix:
        dense = standardise(examples.dense(self.inputs.columns), self.arrays)
        if self.inputs.terms:
            return sparse.hstack([sparse.csr_matrix(dense), examples.terms(_TERM_BUCKETS, bigrams=False)], "csr")
        return np.hstack([dense, examples.vectors]) if self.inputs.vectors else dense

    def margins(self, examples: Examples) -> Matrix:
        margins: Matrix = (self.design(examples) @ self.arrays["weights"] + self.arrays["bias"]).astype(np.float32)
        return margins

    def importance(self) -> Matrix:
        weights: Matrix = np.abs(self.arrays["weights"][: len(self.inputs.columns)])
        return weights
