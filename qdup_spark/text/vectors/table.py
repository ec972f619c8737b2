"""Word vectors as a memory-mapped matrix with a sorted index of word hashes, which all workers share."""

import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

Entry = tuple[str, NDArray[Any]]

_HASHES = "hashes.npy"
_ROWS = "rows.npy"
_MATRIX = "matrix.float32"


class TableVectors:
    def __init__(self, folder: Path) -> None:
        self._hashes = np.asarray(np.load(folder / _HASHES, mmap_mode="r"))
        self._rows = np.asarray(np.load(folder / _ROWS, mmap_mode="r"))
        values = np.asarray(np.memmap(folder / _MATRIX, "<f4", "r"))
        self._matrix = values.reshape(self._rows[-1] + 1, -1)
        self.dimension: int = self._matrix.shape[1]

    def lookup(self, words: Sequence[str]) -> NDArray[np.float32]:
        hashes = np.fromiter(map(_hash, words), np.uint64, len(words))
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        vectors: NDArray[np.float32] = self._matrix[self._rows[np.where(self._hashes[places] == hashes, places, -1)]]
        return vectors


def write_table(entries: Iterable[Entry], folder: Path) -> None:
    """Stores one or more entries, given most frequent first.

    Of the spellings that fold to one word, the one that is folded already wins, and otherwise the first.
    """
    hashes, respelt = array("Q"), array("B")
    with (folder / _MATRIX).open("wb") as matrix:
        for word, vector in entries:
            folded = unicodedata.normalize("NFKC", word).casefold()
            hashes.append(_hash(folded))
            respelt.append(folded != word)
            matrix.write(row := vector.astype("<f4", copy=False).tobytes())
        matrix.write(bytes(len(row)))  # The last row, of zeros, serves unknown words.
    order = np.lexsort((respelt, hashes))
    distinct, first = np.unique(np.asarray(hashes)[order], return_index=True)
    np.save(folder / _HASHES, distinct)
    np.save(folder / _ROWS, np.append(order[first], len(hashes)).astype(np.int32))


def _hash(word: str) -> int:
    return xxhash.xxh3_64_intdigest(word.encode(errors="replace"))
