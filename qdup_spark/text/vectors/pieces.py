"""Word vectors from a sentence model's token table: a word is the sum of its pieces."""

import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numba
import numpy as np
from numpy.typing import NDArray

from qdup_spark.errors import UserError
from qdup_spark.text.encoder.quantise import quantise_rows
from qdup_spark.text.encoder.source import WEIGHTS, ModelSource, read_weights, transformer_folder
from qdup_spark.text.encoder.tokenizer import TOKENIZER, Tokenizer, cut, unknown_id
from qdup_spark.text.ragged import Ints

PIECES = "pieces.npy"
_SCALES = "scales.npy"
_TABLE_NAMES = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight", "shared.weight")
_SPACE_PIECES = ("▁", "Ġ")
_MAX_CHARACTERS = 128
_MAX_PIECES = 32
_KEPT_WORDS = 1 << 18


class PieceVectors:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer(folder)
        self._pieces = np.asarray(np.load(folder / PIECES, mmap_mode="r"))
        self._scales = np.load(folder / _SCALES)
        self._split: dict[str, tuple[int, ...]] = {}  # Most words of a batch were in an earlier one.
        self.dimension: int = self._pieces.shape[1]

    def lookup(self, words: Sequence[str]) -> NDArray[np.float32]:
        known = self._split = self._split if len(self._split) < _KEPT_WORDS else {}
        if new := [word for word in words if word not in known]:
            # The space makes a byte-level tokenizer see the start of a word.
            ids = self._tokenizer.ids([f" {cut(word, _MAX_CHARACTERS)}" for word in new], _MAX_PIECES, markers=False)
            known.update(zip(new, map(tuple, ids), strict=True))
        split = list(map(known.__getitem__, words))
        counts = np.fromiter(map(len, split), np.int64, len(split))
        return _add_pieces(np.fromiter(chain.from_iterable(split), np.int64), counts, self._pieces, self._scales)


@numba.njit(cache=True)
def _add_pieces(ids: Ints, counts: Ints, pieces: NDArray[np.int8], scales: NDArray[np.float32]) -> NDArray[np.float32]:
    vectors = np.zeros((len(counts), pieces.shape[1]), np.float32)
    start = 0
    for word, count in enumerate(counts):
        for piece in ids[start : start + count]:
            vector, row, scale = vectors[word], pieces[piece], scales[piece]
            for k in range(len(vector)):
                vector[k] += np.float32(row[k]) * scale
        start += count
    return vectors


def write_pieces(source: ModelSource, folder: Path) -> None:
    model = transformer_folder(source.folder())
    complete = (model / WEIGHTS).is_file() and (model / TOKENIZER).is_file()
    tables = list(read_weights(model, *_TABLE_NAMES).values()) if complete else []
    if not tables:
        raise UserError(
            f"Word vectors come from the token table of {source.name}, but it has none in {WEIGHTS} with a "
            f"{TOKENIZER} beside it. Check `sentence.model`, or give vectors with `--set vectors.path=FILE`."
        )
    pieces, scales = quantise_rows(tables[0])
    meaningless = [*map(Tokenizer(model).id_of, _SPACE_PIECES), unknown_id(model)]
    scales[[piece for piece in meaningless if piece is not None]] = 0
    np.save(folder / PIECES, pieces)
    np.save(folder / _SCALES, scales)
    shutil.copyfile(model / TOKENIZER, folder / TOKENIZER)
