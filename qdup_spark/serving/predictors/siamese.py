"""A Siamese net, as two ONNX graphs: one encodes each different question, and the other reads out a pair."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qdup_spark.features.batch import PairBatch
from qdup_spark.serving.examples import Examples, Matrix
from qdup_spark.serving.predictors.base import Arrays, Predictor
from qdup_spark.serving.predictors.scaling import standardise
from qdup_spark.text.encoder.runtime import open_session
from qdup_spark.text.ragged import Ints, Ragged

WORD_BUCKETS, CHARACTER_BUCKETS, WORD_CHARACTERS = 1 << 17, 1021, 12
_TOKENS_AT_ONCE = 4096


class Words(NamedTuple):
    """A row for each word. The first stands for no word: for padding, and for a text that has none."""

    vectors: Matrix
    buckets: Ints
    """Hashed, so that a word needs no pretrained vector and no place in a vocabulary to get a learned one."""
    characters: Ints


class Sentences(NamedTuple):
    tokens: Ints
    """Rows of `Words`, padded to the longest text."""
    lengths: Ints


class Wording:
    """The net's inputs for the texts of a batch. Training builds them here too."""

    def __init__(self, batch: PairBatch, max_words: int) -> None:
        vocabulary, self._tokens = batch.tokenized.vocabulary, batch.tokenized.tokens
        self.lengths = self._tokens.sizes.clip(1, max_words)
        unit_variance = np.float32(np.sqrt(batch.vectors.shape[1])) / np.maximum(batch.vector_norms, 1e-9)
        characters = Ragged.of_characters(vocabulary.terms)
        characters = Ragged(characters.values % CHARACTER_BUCKETS, characters.offsets)
        described = (
            batch.vectors * unit_variance[:, None],
            vocabulary.hashes % (WORD_BUCKETS - 1) + 1,
            _padded(characters, np.arange(len(vocabulary.terms)), WORD_CHARACTERS),
        )
        self._words = Words._make(np.insert(part, 0, 0, axis=0) for part in described)

    def of(self, *groups: Ints) -> tuple[Words, list[Sentences]]:
        """Groups of texts, and the words that they use between them."""
        padded = [_padded(self._tokens, texts, self.lengths[texts].max()) for texts in groups]
        used = np.unique(np.concatenate([[0], *(tokens.ravel() for tokens in padded)]))
        sentences = [
            Sentences(np.searchsorted(used, tokens), self.lengths[texts])
            for tokens, texts in zip(padded, groups, strict=True)
        ]
        return Words._make(part[used] for part in self._words), sentences


def _padded(rows: Ragged, chosen: Ints, width: int) -> Ints:
    """The first values of the chosen rows, each raised by one so that 0 can fill up."""
    places = rows.offsets[chosen, None] + np.arange(width)
    is_filled = places < rows.offsets[chosen + 1, None]
    padded = np.zeros(places.shape, np.int64)
    padded[is_filled] = rows.values[places[is_filled]] + 1
    return padded


def read_out_features(examples: Examples, columns: tuple[str, ...], scaling: Arrays) -> Matrix:
    """A last column of zeros keeps the graph the same where there are no features."""
    return np.pad(standardise(examples.dense(columns), scaling), ((0, 0), (0, 1)))


class Siamese(Predictor):
    @cached_property
    def _sessions(self) -> list[Any]:
        return [open_session(self.arrays[name].tobytes()) for name in ("encoder", "read_out")]

    def margins(self, examples: Examples) -> Matrix:
        (encoder, read_out), wording = self._sessions, Wording(examples.batch, self.arrays["max_words"].item())
        order = np.argsort(wording.lengths, kind="stable")
        cuts = np.flatnonzero(np.diff(np.cumsum(wording.lengths[order]) // _TOKENS_AT_ONCE)) + 1
        encoded = []
        for texts in np.split(order, cuts):
            words, (sentences,) = wording.of(texts)
            encoded += encoder.run(None, words._asdict() | sentences._asdict())
        first, second = examples.batch.both(np.concatenate(encoded)[np.argsort(order)])
        features = read_out_features(examples, self.inputs.columns, self.arrays)
        margins: Matrix = read_out.run(None, {"first": first, "second": second, "features": features})[0]
        return margins

    def importance(self) -> Matrix:
        return self.arrays["importance"]
