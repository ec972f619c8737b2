"""The learners. Each takes a `Task` and returns a predictor that needs no Spark."""

from collections.abc import Sequence
from functools import partial

from qdup_spark.config import Config
from qdup_spark.config.neural import NEURAL, SIAMESE
from qdup_spark.serving.predictors import Inputs
from qdup_spark.training.learners.base import Fitted, Learner, Task
from qdup_spark.training.learners.linear import fit_logistic, fit_svm
from qdup_spark.training.learners.net import fit_net
from qdup_spark.training.learners.neural import fit_neural
from qdup_spark.training.learners.prior import fit_prior
from qdup_spark.training.learners.trees import fit_boosting, fit_forest

__all__ = ["NEED_ALL_SLOTS", "Fitted", "Task", "fit", "inputs_of"]

_LEARNERS: dict[str, Learner] = {
    "prior": fit_prior,
    "logistic": fit_logistic,
    "svm": fit_svm,
    "random_forest": fit_forest,
    "xgboost": fit_boosting,
    "embedding_net": fit_net,
    **{kind: partial(fit_neural, kind) for kind in NEURAL},
}
NEED_ALL_SLOTS = {"random_forest", "xgboost"}


def fit(kind: str, task: Task) -> Fitted:
    return _LEARNERS[kind if task.inputs.columns or task.inputs.wording else "prior"](task)


def inputs_of(kind: str, columns: Sequence[str], families: Sequence[str], config: Config) -> Inputs:
    """The embedding net reads embeddings and word vectors only where their families are trained on."""
    if kind in NEURAL:
        return Inputs(columns=tuple(columns) if kind in SIAMESE and config.siamese.features else (), wording=True)
    if kind == "prior" or not columns:
        return Inputs(columns=())
    if kind == "embedding_net":
        has_vectors = not {"word_vector", "wmd"}.isdisjoint(families)
        return Inputs(columns=tuple(columns), terms=True, vectors=has_vectors, embeddings="sentence" in families)
    extra = config.model.extra
    return Inputs(columns=tuple(columns), terms=extra == "terms", vectors=extra == "vectors")
