"""The vectors that neighbours are found by, and exact cosines between them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config.text import TextSettings
from qdup_spark.features.batch import Embeddings
from qdup_spark.serving.examples import Matrix
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.encoder.quantise import quantise_rows
from qdup_spark.text.ragged import Ints, compiled
from qdup_spark.text.tokens import Tokenized

SPELLED_DIMENSION = 384
"""Where there is no encoder to match."""
_PLACES = 4  # A term is spread over several coordinates, so that two terms that share one hardly look alike.


def with_spelled(
    embeddings: Embeddings, texts: Sequence[str], settings: TextSettings
) -> tuple[Embeddings, NDArray[np.bool_]]:
    """Gives each text that the encoder cannot read a random projection of its words, word pairs and trigrams.

    Their cosine is near that of the terms themselves, and near zero with any real embedding.
    """
    is_spelled: NDArray[np.bool_] = np.count_nonzero(embeddings, axis=1) == 0
    if not is_spelled.any():
        return embeddings, is_spelled
    tokenized = Tokenized([drop_markup(texts[row]) for row in np.flatnonzero(is_spelled).tolist()], settings)
    hashes, (trigram_hashes, trigrams) = tokenized.vocabulary.hashes, tokenized.trigrams
    dimension = embeddings.shape[1]
    sums = np.zeros((int(is_spelled.sum()), dimension), np.float32)
    for terms, weight in (
        (tokenized.word_bags.members.map(hashes), 1.0),
        (tokenized.tokens.map(hashes).ngrams(2), 0.4),
        (trigrams.members.map(trigram_hashes), 0.3),
    ):
        rows = np.repeat(np.arange(len(sums)), terms.sizes)
        for place in range(_PLACES):
            bits = terms.values >> 7 * place
            np.add.at(sums, (rows, (bits >> 1) % dimension), np.where(bits & 1, weight, -weight))
    embeddings = embeddings.copy()
    embeddings[is_spelled], _ = quantise_rows(sums)
    return embeddings, is_spelled


@compiled
def cosines(queries: Embeddings, stored: Embeddings, rows: Ints) -> Matrix:
    """Of each query with its own row of `rows`; -2 where that holds -1."""
    result = np.full(rows.shape, -2, np.float32)
    for i in range(rows.shape[0]):
        query = queries[i].astype(np.float32)  # Sums of int8 products are exact in float32, in any order.
        own = (query * query).sum()
        for k in range(rows.shape[1]):
            if rows[i, k] >= 0:
                other, product, square = stored[rows[i, k]], np.float32(0), np.float32(0)
                for d in range(len(query)):
                    value = np.float32(other[d])
                    product += query[d] * value
                    square += value * value
                result[i, k] = product / np.sqrt(max(np.float64(own) * np.float64(square), 1.0))
    return result


def nearest_of(queries: Embeddings, stored: Embeddings, rows: Ints, count: int) -> tuple[Ints, Matrix]:
    """The `count` best of each query's `rows`, best first, with their cosines."""
    found = cosines(queries, stored, rows)
    order = np.argsort(-found, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(found, order, 1)
