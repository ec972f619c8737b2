"""Weighs the stack's nets against its trees, on the validation rows, from which neither has learnt."""

import numpy as np
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType

from qdup_spark.schema import LABEL
from qdup_spark.serving.decision import fit_towards
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors import BoostedTrees
from qdup_spark.serving.predictors.base import Arrays
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.text.ragged import Ints
from qdup_spark.training.dataset import Dataset, matrix_of
from qdup_spark.training.splits import KEY, SPLIT, VALIDATION

_PULL = 10.0  # Towards the trees alone, which matters only while there are few rows.


def join_nets(trees: BoostedTrees, data: Dataset) -> BoostedTrees:
    def opinions(examples: Examples, _: object) -> list[Matrix]:
        return [np.column_stack([trees.margins(examples), examples.dense(trees.inputs.joined)])]

    validation = data.where(F.col(SPLIT) == VALIDATION)
    rows = collect_arrow(validation.map(opinions, {"opinions": ArrayType(FloatType())}, [], [KEY, LABEL]))
    rows = rows.sort_by([(KEY, "ascending"), (LABEL, "ascending")])
    line = fit_line(matrix_of(rows["opinions"].combine_chunks()), rows[LABEL].to_numpy())
    return BoostedTrees(trees.inputs, trees.arrays | line)


def fit_line(opinions: Matrix, labels: Ints) -> Arrays:
    """Logistic regression with no negative weight. The first column is the trees' margin, whose mean is kept."""
    design = np.column_stack([opinions, np.ones(len(labels))]).astype(np.float64)
    is_opinion = np.arange(design.shape[1]) < opinions.shape[1]
    trees_alone, least = np.eye(design.shape[1])[0], np.where(is_opinion, 0, -np.inf)
    weights = fit_towards(design, labels, trees_alone, _PULL * is_opinion, least)[:-1]
    spreads = weights * opinions.std(axis=0)
    arrays = {
        "weights": weights,
        "bias": [opinions[:, 0].mean() - (opinions @ weights).mean()],
        "shares": spreads / (spreads.sum() or 1),
    }
    return {f"joined_{name}": np.asarray(array, np.float32) for name, array in arrays.items()}
