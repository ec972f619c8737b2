"""Settings for splits, learners, scoring and tracking."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from qdup_spark.config.base import Names, Section
from qdup_spark.config.neural import NEURAL

LEARNERS = ("prior", "logistic", "svm", "random_forest", "xgboost", "embedding_net", *NEURAL)
Share = Annotated[float, Field(gt=0, lt=1)]


def _only_learners(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or not set(names) <= set(LEARNERS):
        raise ValueError(f"choose from {', '.join(LEARNERS)}")
    return tuple(dict.fromkeys(names))


class SplitSettings(Section):
    kind: Literal["random", "question_disjoint", "kfold"] = "random"
    """`question_disjoint` puts no question on both sides. `kfold` trains `k` times for the figures, then on all."""
    test: float = Field(default=0.1, gt=0, le=0.5)
    """The share of labelled pairs that is held out for the reported figures."""
    validation: float = Field(default=0.1, gt=0, le=0.5)
    """The share of the rest that stops the boosting, calibrates and chooses the threshold."""
    max_test_rows: int = Field(default=20_000, ge=10, le=200_000)
    """Lowers the held-out share on a large table."""
    max_validation_rows: int = Field(default=12_000, ge=10, le=200_000)
    """Lowers the validation share on a large table."""
    k: int = Field(default=5, ge=2, le=20)
    """The rounds of `kfold`."""


class ModelSettings(Section):
    kind: Literal["stack", *LEARNERS] = "stack"  # type: ignore[valid-type]
    """One learner alone, or `stack`: XGBoost on the features and on the first level's out-of-fold predictions."""
    stack: Annotated[Names, AfterValidator(_only_learners)] = ("embedding_net",)
    """The stack's first-level learners. The Siamese nets and the cross-encoder train once, and not in folds."""
    folds: int = Field(default=4, ge=2, le=20)
    """The folds of the stack's first level."""
    families: Names = ()
    """The families to train on. Unset: all in the table, and with `graph` also `known_links` and `neighbourhood`."""
    drop: Names = ()
    """Families or columns to leave out. `*` is a wildcard."""
    extra: Literal["none", "terms", "vectors"] = "none"
    """Gives linear models and trees sparse TF-IDF `terms` or TF-IDF-weighted word `vectors` too; not a stack's top."""
    class_weight: Literal["balanced"] | Annotated[float, Field(gt=0)] = 1.0
    """The weight of a duplicate in training, or `balanced`. Calibration undoes the shift in probability."""
    resample: Share | None = None
    """Drops training rows of one class until duplicates have this share."""
    min_characters: int = Field(default=0, ge=0)
    """Leaves pairs with a shorter question out of training. They are still scored and reported."""
    precision: Share | None = None
    """Chooses the lowest threshold with this precision on the validation rows. Unset: the one with the best F1."""


class BoostingSettings(Section):
    rounds: int = Field(default=1500, ge=1)
    """The most trees."""
    patience: int = Field(default=30, ge=1)
    """Stops after this many trees without a better validation loss."""
    learning_rate: float = Field(default=0.06, gt=0, le=1)
    """Shrinks each tree."""
    max_depth: int | None = Field(default=None, ge=1, le=14)
    """Unset: from 2 to 7, by the number of training rows."""
    min_child_weight: float = Field(default=5.0, ge=0)
    """The least summed curvature in a leaf."""
    subsample: float = Field(default=0.8, gt=0, le=1)
    """The share of rows that a tree sees."""
    colsample: float = Field(default=0.5, gt=0, le=1)
    """The share of columns that a tree sees."""
    l2: float = Field(default=10.0, ge=0)
    """The penalty on leaf values."""
    workers: int | None = Field(default=None, ge=1)
    """Tasks that train together, for the forest too. Unset: two, or one per 50,000 rows, up to the task slots."""


class ForestSettings(Section):
    trees: int = Field(default=100, ge=1)
    """Trees in the random forest."""
    max_depth: int = Field(default=10, ge=1, le=14)
    """Their greatest depth. Each further level doubles a worker's memory."""


class LinearSettings(Section):
    l2: float = Field(default=3.0, gt=0)
    """The penalty on the weights, against the summed loss: scikit-learn's 1/C."""
    iterations: int = Field(default=60, ge=1)
    """The optimiser's most passes over the data."""


class NetSettings(Section):
    epochs: int = Field(default=6, ge=1)
    """Passes over the sample."""
    hidden: int = Field(default=256, ge=4, le=2048)
    """Units in the first hidden layer."""
    max_rows: int = Field(default=400_000, ge=100)
    """The size of the sample that one task trains on. It takes about 4 kB a row."""


class ScoreSettings(Section):
    part: Literal["auto", "text", "graph"] = "auto"
    """Which part of the model scores. `auto` takes the graph part only where its features hold."""
    prior: Share | None = None
    """The share of duplicates in the scored population, where it differs from training's."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """Overrides the model's decision threshold."""


class TrackingSettings(Section):
    experiment: str = Field(default="qdup", min_length=1)
    """The MLflow experiment."""
    run_name: str | None = None
    """Unset: MLflow makes one up."""
    tags: tuple[Annotated[str, Field(pattern="^[^=]+=")], ...] = ()
    """The run's tags, as a list of `key=value`."""
    register_as: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    """Registers the model under this name. It takes the alias `champion` if it beats the version that has it."""
    send_text: bool = False
    """Whether the report that goes to a remote tracking server may quote questions."""
