"""A batch of pairs, tokenised once for all families."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.resources import Resources
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.frequencies import FREQUENCIES, Term
from qdup_spark.text.ragged import Floats, Ints, Overlap
from qdup_spark.text.tokens import Tokenized
from qdup_spark.text.vectors import VECTORS

Embeddings = NDArray[np.int8]


def tokenize_texts(plain_texts: list[str], config: Config, resources: Resources) -> Tokenized:
    if config.text.mask_entities:
        from qdup_spark.text.parser import PARSER, mask_entities

        plain_texts = mask_entities(resources[PARSER], plain_texts)
    return Tokenized(plain_texts, config.text)


class PairBatch:
    """Pair i is `texts[left[i]]` and `texts[right[i]]`.

    The left text is the one that sorts first, so no kernel can tell in which order the two were given.
    """

    def __init__(
        self,
        first: Sequence[str],
        second: Sequence[str],
        config: Config,
        resources: Resources,
        embeddings: tuple[Embeddings, Embeddings] | None = None,
    ) -> None:
        self.config, self.resources = config, resources
        self.embeddings = embeddings
        """Each pair's two sentence embeddings, in the order given; a row of zeros where a text has none."""
        places: dict[str, int] = {}
        one, other = (
            np.array([places.setdefault(text, len(places)) for text in side], np.int64) for side in (first, second)
        )
        swap = np.fromiter(map(str.__gt__, first, second), np.bool_, len(first))
        self.left: Ints = np.where(swap, other, one)
        self.right: Ints = np.where(swap, one, other)
        self.texts = [drop_markup(text) for text in places]
        """The different texts of the batch, without HTML markup."""

    def __len__(self) -> int:
        return len(self.left)

    def both(self, per_text: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """A value per text as each pair's left and right value."""
        return per_text[self.left], per_text[self.right]

    def both_lists(self, per_text: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        return [per_text[i] for i in self.left.tolist()], [per_text[i] for i in self.right.tolist()]

    @cached_property
    def tokenized(self) -> Tokenized:
        return tokenize_texts(self.texts, self.config, self.resources)

    @cached_property
    def token_overlap(self) -> Overlap:
        return self.tokenized.token_bags.overlap(self.left, self.right)

    @cached_property
    def word_overlap(self) -> Overlap:
        return self.tokenized.word_bags.overlap(self.left, self.right)

    @cached_property
    def stem_overlap(self) -> Overlap:
        return self.tokenized.stem_bags.overlap(self.left, self.right)

    @cached_property
    def idf(self) -> Floats:
        """Per vocabulary entry. Needs `FREQUENCIES`."""
        return self.resources[FREQUENCIES].idf(Term.TOKEN, self.tokenized.vocabulary.hashes)

    @cached_property
    def vectors(self) -> NDArray[np.float32]:
        """Per vocabulary entry, zeros for an unknown one. Needs `VECTORS`."""
        return self.resources[VECTORS].lookup(self.tokenized.vocabulary.terms)

    @cached_property
    def vector_norms(self) -> NDArray[np.float32]:
        norms: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
        return norms

    @cached_property
    def has_vectors(self) -> NDArray[np.bool_]:
        """Per pair: at least half of each side's words have a vector. The rest would say little about the text."""
        words = self.tokenized.word_bags
        known = words.total(self.vector_norms > 0)
        left, right = self.both((known > 0) & (2 * known >= words.sizes))
        result: NDArray[np.bool_] = left & right
        return result
