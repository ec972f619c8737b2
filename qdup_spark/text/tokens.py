"""A batch of texts as integer ids over its own vocabulary.

Ids follow the terms' alphabetical order, so sums over a text run in the same order in whatever batch it falls.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from qdup_spark.config.text import TextSettings
from qdup_spark.text.cleaning import chunk_tokens
from qdup_spark.text.language import base_forms, stop_list
from qdup_spark.text.ragged import VALUE_MASK, Bags, Ints, Ragged, offsets_of

NUMBER_MASK = "0"
_SPACE = pa.scalar(" ", pa.large_string())


class Vocabulary:
    def __init__(self, terms: list[str]) -> None:
        self.terms = terms

    @classmethod
    def encode(cls, occurrences: list[str]) -> tuple["Vocabulary", Ints]:
        """The vocabulary of some terms, and the id of each."""
        encoded = pa.array(occurrences, pa.large_string()).dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        ids = np.empty(len(order), np.int64)
        ids[order] = np.arange(len(order))
        return cls(_strings(encoded.dictionary.take(order))), ids[encoded.indices.to_numpy()]

    def among(self, words: Collection[str]) -> NDArray[np.bool_]:
        return np.fromiter(map(words.__contains__, self.terms), np.bool_, len(self.terms))

    @cached_property
    def hashes(self) -> Ints:
        """Identifies each term across batches."""
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, self.terms)), np.uint64, len(self.terms))
        return hashes.view(np.int64) & VALUE_MASK

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self.terms, pa.large_string())

    def spell(self, rows: Ragged) -> list[str]:
        """Each row's terms, joined by spaces."""
        terms = pa.LargeListArray.from_arrays(rows.offsets, self._array.take(rows.values))
        return _strings(pc.binary_join(terms, _SPACE))


class Tokenized:
    """Texts as tokens, words (tokens that are no stop words) and stems. Each view is computed when first used."""

    def __init__(self, plain_texts: list[str], settings: TextSettings) -> None:
        self.settings = settings
        split = pc.utf8_split_whitespace(pa.array(plain_texts, pa.large_string()))
        encoded = split.values.dictionary_encode()
        self._chunks = _strings(encoded.dictionary)
        self._rows = Ragged(encoded.indices.to_numpy().astype(np.int64), split.offsets.to_numpy().astype(np.int64))
        cleaned = list(map(chunk_tokens, self._chunks))
        terms = list(chain.from_iterable(cleaned))
        if settings.mask_numbers:
            terms = [NUMBER_MASK if term[0].isdigit() else term for term in terms]
        self.vocabulary, ids = Vocabulary.encode(terms)
        self.tokens = self._rows.expand(Ragged(ids, offsets_of(np.fromiter(map(len, cleaned), np.int64))))

    @property
    def capitalised(self) -> Ints:
        starts_upper = np.array([chunk[:1].isupper() for chunk in self._chunks], np.bool_)
        return self._rows.keep(starts_upper[self._rows.values]).sizes

    @cached_property
    def is_stop(self) -> NDArray[np.bool_]:
        """Per vocabulary entry."""
        return self.vocabulary.among(stop_list(self.settings.language))

    @cached_property
    def is_word(self) -> NDArray[np.bool_]:
        return ~self.is_stop | (not self.settings.remove_stop_words)

    @cached_property
    def words(self) -> Ragged:
        return self.tokens.keep(self.is_word[self.tokens.values])

    @cached_property
    def token_bags(self) -> Bags:
        return self.tokens.bags()

    @cached_property
    def word_bags(self) -> Bags:
        return self.words.bags()

    @cached_property
    def stemming(self) -> tuple[Vocabulary, Ints]:
        """The vocabulary of stems, and each token's id in it."""
        return Vocabulary.encode(base_forms(self.settings)(self.vocabulary.terms))

    @cached_property
    def stems(self) -> Ragged:
        return self.words.map(self.stemming[1])

    @cached_property
    def stem_bags(self) -> Bags:
        return self.stems.bags()

    @cached_property
    def trigram_runs(self) -> tuple[Ints, Ragged]:
        """The hashes of the character trigrams inside space-padded tokens, and each text's ids into them."""
        of_terms = Ragged.of_characters([f" {term} " for term in self.vocabulary.terms]).ngrams(3)
        hashes, ids = np.unique(of_terms.values, return_inverse=True)
        return hashes, self.tokens.expand(Ragged(ids, of_terms.offsets))

    @cached_property
    def trigrams(self) -> tuple[Ints, Bags]:
        hashes, runs = self.trigram_runs
        return hashes, runs.bags()

    @cached_property
    def cleaned(self) -> list[str]:
        return self.vocabulary.spell(self.tokens)

    @cached_property
    def character_bags(self) -> Bags:
        """The code points of each cleaned text, without the spaces."""
        return self.tokens.expand(Ragged.of_characters(self.vocabulary.terms)).bags()

    @cached_property
    def is_long(self) -> NDArray[np.bool_]:
        return np.fromiter(map(len, self.cleaned), np.int64, len(self.cleaned)) > self.settings.prefix_characters

    @cached_property
    def prefix_tokens(self) -> Ragged:
        """The tokens that start within the prefix of the cleaned text that the costly kernels read."""
        if not self.is_long.any():
            return self.tokens
        widths = np.fromiter(map(len, self.vocabulary.terms), np.int64) + 1
        starts = offsets_of(widths[self.tokens.values])
        within_text = starts[:-1] - np.repeat(starts[self.tokens.offsets[:-1]], self.tokens.sizes)
        return self.tokens.keep(within_text < self.settings.prefix_characters)

    @cached_property
    def prefix_words(self) -> Ragged:
        return self.prefix_tokens.keep(self.is_word[self.prefix_tokens.values])

    def cut(self, texts: list[str]) -> list[str]:
        limit = self.settings.prefix_characters
        return [text[:limit] for text in texts]


def _strings(array: pa.Array) -> list[str]:
    strings: list[str] = array.to_numpy(zero_copy_only=False).tolist()  # Several times as fast as to_pylist.
    return strings
