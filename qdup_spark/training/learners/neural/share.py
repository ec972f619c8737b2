"""A process's share of the rows. It stays on disk as Parquet, and is read a row group at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qdup_spark.features.featurizer import Featurizer
from qdup_spark.schema import LABEL, QUESTION1, QUESTION2
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.training.dataset import DENSE, matrix_of
from qdup_spark.training.learners.base import WEIGHT
from qdup_spark.training.splits import SPLIT, TRAIN, VALIDATION


class Block(NamedTuple):
    examples: Examples
    labels: Matrix
    weights: Matrix


class Share:
    def __init__(self, handed: Path, featurizer: Featurizer, columns: tuple[str, ...]) -> None:
        """Spark hands over an Arrow stream, which can only be read from its start."""
        self._featurizer, self._columns, self._files = featurizer, columns, {}
        for side in (TRAIN, VALIDATION):
            path = handed.with_name(f"{side}.parquet")
            with pa.ipc.open_stream(handed) as stream, pq.ParquetWriter(path, stream.schema) as writer:
                for batch in stream:
                    if len(rows := batch.filter(pc.equal(batch[SPLIT], side))):
                        writer.write_batch(rows)
            self._files[side] = pq.ParquetFile(path)
        self.training_rows: int = self._files[TRAIN].metadata.num_rows
        if not self.training_rows:
            raise ValueError("This process got no training rows. Lower neural.processes.")

    def training(self, rng: np.random.Generator) -> Iterator[Block]:
        """Epoch after epoch, without end."""
        file = self._files[TRAIN]
        while True:
            for group in rng.permutation(file.num_row_groups):
                yield from self._blocks(file.read_row_group(group).combine_chunks().to_batches()[0])

    def validation(self, most_rows: int) -> list[Block]:
        first = next(self._files[VALIDATION].iter_batches(most_rows), None)
        return list(self._blocks(first)) if first else []

    def _blocks(self, rows: pa.RecordBatch) -> Iterator[Block]:
        values = matrix_of(rows[DENSE])
        labels, weights = (rows[name].to_numpy().astype(np.float32) for name in (LABEL, WEIGHT))
        for part, pairs in self._featurizer.batches(rows[QUESTION1].to_pylist(), rows[QUESTION2].to_pylist()):
            yield Block(Examples(values[part], self._columns, pairs), labels[part], weights[part])
