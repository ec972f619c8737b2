"""The base rate: what any model must beat."""

import numpy as np
from pyspark.sql import functions as F

from qdup_spark.schema import LABEL
from qdup_spark.serving.predictors import Constant, Inputs
from qdup_spark.training.learners.base import WEIGHT, Fitted, Task
from qdup_spark.training.splits import SPLIT, TRAIN


def fit_prior(task: Task) -> Fitted:
    duplicates, rows = (
        task.data.frame.where(F.col(SPLIT) == TRAIN)
        .agg(F.sum(F.col(LABEL) * F.col(WEIGHT)), F.sum(WEIGHT))
        .collect()[0]
    )
    odds = (duplicates + 0.5) / (rows - duplicates + 0.5)
    return Fitted(Constant(Inputs(columns=()), {"margin": np.log([odds])}))
