"""The interface of a learner."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, FloatType

from qdup_spark.config import Config
from qdup_spark.schema import LABEL
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.predictors import BoostedTrees, Inputs, Linear, Predictor
from qdup_spark.training.dataset import Dataset, Output
from qdup_spark.training.splits import KEY, SPLIT

WEIGHT, FEATURES, START = "weight", "features", "start"


@dataclass(frozen=True)
class Task:
    data: Dataset
    """Training rows with a `WEIGHT`, and the validation rows. Only XGBoost reads the latter, to stop."""
    rows: int
    """About how many training rows there are."""
    inputs: Inputs
    config: Config
    seed: int


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    curves: dict[str, list[float]] = field(default_factory=dict)
    """The loss after each round, by the rows that it was measured on."""


Learner = Callable[[Task], Fitted]


def design_rows(data: Dataset, unfitted: Linear | BoostedTrees, partitions: int) -> DataFrame:
    """`FEATURES` as the predictor will build them, in partitions and an order that depend on the pairs alone."""
    kind = VectorUDT() if unfitted.inputs.terms else ArrayType(FloatType())
    carried = [KEY, LABEL, SPLIT, WEIGHT]
    outputs = {FEATURES: kind} | ({START: FloatType()} if unfitted.inputs.start else {})

    def build(examples: Examples, _: object) -> list[Output]:
        start = unfitted.start(examples) if isinstance(unfitted, BoostedTrees) else None
        return [unfitted.design(examples), *([] if start is None else [start])]

    rows = data.map(build, outputs, [unfitted.inputs], carried)
    return rows.repartition(partitions, KEY).sortWithinPartitions(KEY, LABEL)
