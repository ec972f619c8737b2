"""Word vectors: from the sentence model's token table, from a user's file, or trained on the input."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.resources import Resource, cached_folder
from qdup_spark.text.encoder.source import ModelSource, file_stamps
from qdup_spark.text.vectors.files import read_vectors, source_files
from qdup_spark.text.vectors.pieces import PIECES, PieceVectors, write_pieces
from qdup_spark.text.vectors.table import TableVectors, write_table
from qdup_spark.text.vectors.training import train_vectors

__all__ = ["VECTORS", "WordVectors", "train_vectors"]

_FORMAT = 1  # Raise it when a conversion changes, so that caches are rebuilt.


class WordVectors(Protocol):
    dimension: int

    def lookup(self, words: Sequence[str]) -> NDArray[np.float32]:
        """A row for each case-folded, NFKC-normalised word; zeros for an unknown one."""


def _load(folder: Path) -> WordVectors:
    return PieceVectors(folder) if (folder / PIECES).exists() else TableVectors(folder)


def _fetch(config: Config) -> Path:
    if config.vectors.path is None:
        source = ModelSource.parse(config.sentence.model)
        return cached_folder("vectors", (_FORMAT, source), partial(write_pieces, source))
    path = Path(config.vectors.path).expanduser()
    key = (_FORMAT, file_stamps(*source_files(path)))
    return cached_folder("vectors", key, partial(write_table, read_vectors(path)))


VECTORS: Resource[WordVectors] = Resource("vectors", _load, _fetch)
