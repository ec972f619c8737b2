"""Approximate search: FAISS divides the vectors into cells by topic, and a query reads only the cells nearest to it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from qdup_spark.features.batch import Embeddings
from qdup_spark.features.sentence import unit_length
from qdup_spark.matching.vectors import nearest_of
from qdup_spark.serving.examples import Matrix
from qdup_spark.text.ragged import Ints

EXACT_ROWS = 40_000
"""Up to here, comparing a query with every vector costs about as much as reading its cells."""
_MOST_CELLS = 8192
_SHORTLIST = 32  # Beyond those asked for, because the 4-bit codes order the vectors only roughly.
_ROWS_AT_ONCE = 20_000


def cell_count(rows: int) -> int:
    return min(_MOST_CELLS, round(1.4 * math.sqrt(rows)))


def probe_count(cells: int) -> int:
    """Enough to find 99% of the exact ten nearest."""
    return min(cells, round(5 * math.sqrt(cells)))


def nearest_cells(centres: Matrix, vectors: Embeddings, count: int) -> Ints:
    """In no order."""
    closeness = vectors.astype(np.float32) @ centres.T
    nearest: Ints = closeness.argmax(axis=1)[:, None] if count == 1 else np.argpartition(closeness, -count)[:, -count:]
    return nearest


@dataclass(frozen=True)
class Cells:
    centres: Matrix
    empty_index: NDArray[np.uint8]
    """Trained and serialised. Each shard fills a copy."""

    @classmethod
    def train(cls, sample: Embeddings, count: int) -> "Cells":
        import faiss

        dimension = sample.shape[1]
        recipe = f"IVF{count},PQ{dimension // math.gcd(dimension, 2)}x4fs"
        index: Any = faiss.index_factory(dimension, recipe, faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.cp.spherical, index.cp.min_points_per_centroid = 10, True, 1
        index.train(unit_length(sample))
        index.nprobe = probe_count(count)
        return cls(index.quantizer.reconstruct_n(0, count), faiss.serialize_index(index))


def cells_to_bytes(cells: Cells | None) -> bytes:
    return save(vars(cells) if cells else {"centres": np.zeros((0, 0), np.float32)})


def cells_from_bytes(content: bytes) -> Cells | None:
    arrays = load(content)
    return Cells(**arrays) if "empty_index" in arrays else None


class Shard:
    """The vectors that one task holds."""

    def __init__(self, vectors: Embeddings, cells: Cells | None) -> None:
        """With no cells, the search is exact."""
        import faiss

        self._vectors = vectors
        self._index: Any = faiss.deserialize_index(cells.empty_index) if cells else faiss.IndexFlatIP(vectors.shape[1])
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            self._index.add(unit_length(vectors[start : start + _ROWS_AT_ONCE]))

    def search(self, queries: Embeddings, count: int) -> tuple[Ints, Matrix]:
        """Each query's nearest rows, best first, with their cosines. A row is -1 where there are too few."""
        _, rows = self._index.search(unit_length(queries), min(count + _SHORTLIST, len(self._vectors)))
        return nearest_of(queries, self._vectors, rows, count)
