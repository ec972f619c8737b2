"""Draws the bounded samples that drift is measured on, at training and at scoring."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qdup_spark.features.registry import load_families
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.schema import LABEL, SOURCE, SOURCE_ROW
from qdup_spark.serving.drift import Drift, Histogram, measure_drift
from qdup_spark.serving.examples import Matrix
from qdup_spark.serving.model import Model
from qdup_spark.spark.frames import collect_arrow, draw
from qdup_spark.text.vectors import VECTORS
from qdup_spark.training.dataset import DENSE, packed
from qdup_spark.training.selection import Selection

SAMPLE_ROWS = 10_000


def describe_features(table: FeatureTable, selection: Selection) -> dict[str, Histogram]:
    """The histogram of each text feature over the labelled rows, if new pairs of their kind would share it."""
    has_fitted_vectors, biased = selection.definition.config().vectors.train, set[str]()
    for family in load_families(selection.definition.families):
        biased.update(family.columns if has_fitted_vectors and VECTORS in family.needs else family.in_sample)
    if not (columns := [name for name in selection.text_columns if name not in biased]):
        return {}
    share = SAMPLE_ROWS / sum(item.labelled for item in table.manifest.inputs)
    values = _matrix(_sample(table.rows.where(F.col(LABEL).isNotNull()), columns, F.lit(share)), columns)
    return {name: Histogram.of(column) for name, column in zip(columns, values.T, strict=True)}


def drift_of(table: FeatureTable, model: Model) -> dict[str, Drift | None]:
    """For each input of a table that has the model's text features. None where there is too little to tell."""
    training, inputs = model.manifest.histograms, table.manifest.inputs
    if not training:
        return {item.name: None for item in inputs}
    shares = F.create_map(*(F.lit(value) for item in inputs for value in (item.name, SAMPLE_ROWS / max(item.rows, 1))))
    sample = _sample(table.rows, list(training), shares[F.col(SOURCE)])
    return {
        item.name: measure_drift(training, _matrix(sample.filter(pc.field(SOURCE) == item.name), list(training)))
        for item in inputs
    }


def _sample(rows: DataFrame, columns: Sequence[str], share: Column) -> pa.Table:
    drawn = rows.where(draw(SOURCE_ROW, salt=-1) < share)  # No seed is negative, so this is apart from --sample.
    return collect_arrow(drawn.selectExpr(SOURCE, packed(columns)))


def _matrix(sample: pa.Table, columns: Sequence[str]) -> Matrix:
    matrix: Matrix = pc.list_flatten(sample[DENSE]).to_numpy().reshape(-1, len(columns))
    return matrix
