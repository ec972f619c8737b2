"""The interface of a learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, FloatType

from qdup_spark.config import Config
from qdup_spark.schema import LABEL
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.predictors import BoostedTrees, Inputs, Linear, Predictor
from qdup_spark.serving.predictors.scaling import moments
from qdup_spark.spark.frames import collect_arrow
from qdup_spark.training.dataset import Block, Dataset, Output, matrix_of, to_arrow
from qdup_spark.training.splits import KEY, SPLIT

WEIGHT, FEATURES, START = "weight", "features", "start"


@dataclass(frozen=True)
class Task:
    data: Dataset
    """Training rows with a `WEIGHT`, and the validation rows. XGBoost and the PyTorch nets stop by the latter."""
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


def summed_moments(data: Dataset, columns: tuple[str, ...]) -> np.ndarray:
    if not columns:
        return np.zeros((3, 0))

    def add_up(blocks: Iterator[Block]) -> Iterator[pa.RecordBatch]:
        total = sum((moments(examples.dense(columns)) for examples, _ in blocks), np.zeros((3, len(columns))))
        yield pa.record_batch([to_arrow(total.reshape(1, -1))], names=["moments"])

    sums = collect_arrow(data.map_partitions(add_up, "moments array<double>", [], []))["moments"]
    total: np.ndarray = matrix_of(sums.combine_chunks()).sum(axis=0).reshape(3, -1)
    return total
