"""Logistic regression and the linear SVM, on Spark ML."""

from typing import Any

import numpy as np
from pyspark.ml.classification import LinearSVC, LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

from qdup_spark.schema import LABEL
from qdup_spark.serving.predictors import Linear
from qdup_spark.serving.predictors.scaling import fit_scaling
from qdup_spark.spark import materialize, task_count
from qdup_spark.training.learners.base import FEATURES, WEIGHT, Fitted, Task, design_rows, summed_moments
from qdup_spark.training.splits import SPLIT, TRAIN


def fit_logistic(task: Task) -> Fitted:
    return _fit(task, LogisticRegression)


def fit_svm(task: Task) -> Fitted:
    return _fit(task, LinearSVC)


def _fit(task: Task, estimator: Any) -> Fitted:
    data, settings = task.data.where(F.col(SPLIT) == TRAIN), task.config.linear
    scaling = fit_scaling(summed_moments(data, task.inputs.columns))
    rows = design_rows(data, Linear(task.inputs, scaling), task_count(data.frame, task.rows, 200_000))
    features = F.col(FEATURES) if task.inputs.terms else array_to_vector(F.col(FEATURES))
    model = estimator(
        labelCol=LABEL,
        weightCol=WEIGHT,
        regParam=settings.l2 / task.rows,
        maxIter=settings.iterations,
        tol=1e-5,
        standardization=False,  # Standardised, a rare term would go almost unpenalised.
    ).fit(materialize(rows.select(features.alias(FEATURES), LABEL, WEIGHT)))
    summary = model.summary() if callable(model.summary) else model.summary
    arrays = {
        "weights": model.coefficients.toArray().astype(np.float32),
        "bias": np.array([model.intercept], np.float32),
    }
    return Fitted(Linear(task.inputs, scaling | arrays), {"training": list(summary.objectiveHistory)})
