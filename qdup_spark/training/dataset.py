"""A feature table in the shape that learners read, and the one way to run NumPy code over it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType
from scipy import sparse

from qdup_spark.features.definition import Definition
from qdup_spark.featurizing.embeddings import EMBEDDING1, EMBEDDING2, as_matrix, with_embeddings
from qdup_spark.featurizing.shipped import ShippedFeaturizer
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.io.frames import quoted
from qdup_spark.schema import COMPONENT, PAIR_COLUMNS, QUESTION1, QUESTION2
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors import Inputs
from qdup_spark.spark import task_count
from qdup_spark.text.encoder import ENCODER

DENSE = "dense"
Block = tuple[Examples, pa.RecordBatch]
Output: TypeAlias = NDArray[Any] | sparse.csr_matrix


@dataclass(frozen=True)
class Dataset:
    frame: DataFrame
    """`schema.PAIR_COLUMNS`, the features as the array `DENSE`, and whatever the steps add."""
    columns: tuple[str, ...]
    """The names of the values in `DENSE`."""
    shipped: ShippedFeaturizer

    @classmethod
    def of(cls, table: FeatureTable, definition: Definition, readers: Sequence[Inputs]) -> "Dataset":
        """The columns of `definition`, and the embeddings if one of the readers wants them."""
        columns = tuple(definition.columns)
        kept = [*PAIR_COLUMNS, *([COMPONENT] if COMPONENT in table.rows.columns else [])]
        frame = table.rows.selectExpr(*kept, packed(columns))
        if any(reader.embeddings for reader in readers):
            assert table.embeddings is not None
            frame = with_embeddings(frame, table.embeddings, task_count(frame, table.manifest.rows))
        resources = table.resources.only(definition.digests)
        return cls(frame, columns, ShippedFeaturizer.of(frame.sparkSession, definition.config(), resources))

    def on(self, frame: DataFrame) -> "Dataset":
        return replace(self, frame=frame)

    def where(self, condition: Column) -> "Dataset":
        return self.on(self.frame.where(condition))

    def plus(self, array: str, columns: Sequence[str]) -> "Dataset":
        """Moves an array column onto the end of `DENSE`."""
        frame = self.frame.withColumn(DENSE, F.concat(DENSE, array)).drop(array)
        return Dataset(frame, (*self.columns, *columns), self.shipped)

    def map_partitions(
        self,
        function: Callable[[Iterator[Block]], Iterator[pa.RecordBatch]],
        schema: StructType | str,
        readers: Sequence[Inputs],
        carried: Sequence[str],
    ) -> DataFrame:
        """`function` gets each batch's examples, with all that the readers need, beside the carried columns."""
        columns, shipped = self.columns, self.shipped
        reads_text = any(reader.reads_text for reader in readers)
        sent = [DENSE, *carried, *([QUESTION1, QUESTION2] if reads_text else [])]
        sent += [EMBEDDING1, EMBEDDING2] if any(reader.embeddings for reader in readers) else []

        def blocks(batches: Iterator[pa.RecordBatch]) -> Iterator[Block]:
            featurizer = shipped.open() if reads_text else None
            for batch in batches:
                values, embeddings = matrix_of(batch[DENSE]), None
                if featurizer is None:
                    yield Examples(values, columns, None), batch
                    continue
                if EMBEDDING1 in sent:
                    size = featurizer.resources[ENCODER].dimension
                    embeddings = (
                        as_matrix(_objects(batch[EMBEDDING1]), size),
                        as_matrix(_objects(batch[EMBEDDING2]), size),
                    )
                for rows, pairs in featurizer.batches(
                    _objects(batch[QUESTION1]), _objects(batch[QUESTION2]), embeddings
                ):
                    yield Examples(values[rows], columns, pairs), batch[rows]

        frame = self.frame.select(*dict.fromkeys(sent))
        return frame.mapInArrow(lambda batches: function(blocks(iter(batches))), schema)

    def map(
        self,
        function: Callable[[Examples, pa.RecordBatch], Sequence[Output]],
        outputs: Mapping[str, DataType],
        readers: Sequence[Inputs],
        carried: Sequence[str],
    ) -> DataFrame:
        """The carried columns and the outputs: a vector of values, or a matrix for an array or a sparse vector."""
        fields = [self.frame.schema[name] for name in carried] + [StructField(*item) for item in outputs.items()]
        arrow_schema = to_arrow_schema(StructType(fields))

        def run(blocks: Iterator[Block]) -> Iterator[pa.RecordBatch]:
            for examples, batch in blocks:
                arrays = [*(batch[name] for name in carried), *map(to_arrow, function(examples, batch))]
                yield pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)

        return self.map_partitions(run, StructType(fields), readers, carried)


def packed(columns: Sequence[str]) -> str:
    """The SQL for `DENSE`. One expression costs one call to the JVM, and a list of columns one for each."""
    return f"array({', '.join(map(quoted, columns))}) AS {DENSE}"


def matrix_of(arrays: pa.Array) -> Matrix:
    matrix: Matrix = arrays.flatten().to_numpy(zero_copy_only=False).reshape(len(arrays), -1)
    return matrix


def to_arrow(values: Output) -> pa.Array:
    if sparse.issparse(values):
        assert isinstance(values, sparse.csr_matrix)
        values.sort_indices()
        (count, width), fields = values.shape, list(to_arrow_schema(VectorUDT.sqlType()))
        lists = [pa.ListArray.from_arrays(values.indptr, part) for part in (values.indices, values.data)]
        parts = [pa.array(np.zeros(count, np.int8)), pa.array(np.full(count, width)), *lists]
        return pa.StructArray.from_arrays([p.cast(f.type) for p, f in zip(parts, fields, strict=True)], fields=fields)
    if values.ndim == 1:
        return pa.array(values)
    return pa.ListArray.from_arrays(np.arange(len(values) + 1, dtype=np.int32) * values.shape[1], values.ravel())


def _objects(array: pa.Array) -> list[Any]:
    objects: list[Any] = array.to_numpy(zero_copy_only=False).tolist()
    return objects
