"""Boosted trees and random forests, kept in XGBoost's own UBJSON format."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors.base import Predictor

if TYPE_CHECKING:
    from xgboost import Booster

_TERM_BUCKETS = 1 << 13
_TERM_LEVELS = 3  # Every different weight of every term would be a bin of each histogram.
_ABOVE_ROUNDING = np.float32(2e-5)
_NOT_QUITE_ZERO = np.float32(1e-30)  # In a sparse row, zero means missing.


class BoostedTrees(Predictor):
    def design(self, examples: Examples) -> Matrix | sparse.csr_matrix:
        dense = examples.dense(self.inputs.columns)
        if self.inputs.terms:
            present = sparse.csr_matrix(np.nan_to_num(np.where(dense == 0, _NOT_QUITE_ZERO, dense)))
            terms = (examples.terms(_TERM_BUCKETS, bigrams=False) * _TERM_LEVELS).ceil()
            return sparse.hstack([present, terms], "csr")
        return np.hstack([dense, examples.vectors]) if self.inputs.vectors else dense

    def start(self, examples: Examples) -> Matrix | None:
        """The margins that the first tree corrects. Trees alone follow a smooth score in steps, badly on few rows."""
        if not self.inputs.start:
            return None
        centred = np.nan_to_num(examples.dense(self.inputs.start) - self.arrays["start_mean"])
        margins: Matrix = (centred * self.arrays["start_weights"]).sum(axis=1) + self.arrays["start_bias"]
        return margins

    @cached_property
    def booster(self) -> "Booster":
        from xgboost import Booster  # Slow to import, and most tasks never need it.

        return Booster({"nthread": 1}, model_file=bytearray(self.arrays["booster"].tobytes()))

    def margins(self, examples: Examples) -> Matrix:
        design = self.design(examples)
        # A split sits exactly on a training value, where another machine's rounding would send a pair the other way.
        values = design if isinstance(design, np.ndarray) else design.data
        values += np.abs(values) * _ABOVE_ROUNDING + _ABOVE_ROUNDING / 64
        margins: Matrix = self.booster.inplace_predict(design, predict_type="margin", base_margin=self.start(examples))
        if "joined_weights" not in self.arrays:
            return margins
        opinions = np.column_stack([margins, examples.dense(self.inputs.joined)])
        joined = (opinions * self.arrays["joined_weights"]).sum(axis=1) + self.arrays["joined_bias"]
        return np.where(np.isnan(joined), margins, joined)  # No net has an opinion on a row that it trained on.

    def importance(self) -> Matrix:
        gains = self.booster.get_score(importance_type="total_gain")
        by_column = np.array([gains.get(f"f{place}", 0) for place in range(len(self.inputs.columns))], np.float32)
        if self.inputs.start:
            by_column[[self.inputs.columns.index(name) for name in self.inputs.start]] += self.arrays["start_gains"]
        if self.inputs.joined:
            shares = self.arrays["joined_shares"]
            by_column *= shares[0] / (by_column.sum() or 1)
            by_column[[self.inputs.columns.index(name) for name in self.inputs.joined]] = shares[1:]
        return by_column


class Forest(BoostedTrees):
    def margins(self, examples: Examples) -> Matrix:
        share = super().margins(examples).clip(1e-3, 1 - 1e-3)  # A forest averages its leaves' share of duplicates.
        log_odds: Matrix = np.log(share / (1 - share))
        return log_odds
