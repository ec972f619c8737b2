"""What a learner sees of a batch of pairs. Training and scoring both build it here."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.word_vector import weighted_sums
from qdup_spark.text.frequencies import FREQUENCIES, Term
from qdup_spark.text.ragged import Bags, Floats, Ints, Ragged

Matrix = NDArray[np.float32]
T = TypeVar("T")
_EDGE = 1  # Stands before the first token and after the last one, so that bigrams can tell how a question starts.
_BIGRAM_WEIGHT = 6.0  # About the IDF of an ordinary word.


class Examples:
    def __init__(self, values: Matrix, columns: Sequence[str], batch: PairBatch | None) -> None:
        """`batch` may be None where no learner looks past the dense features."""
        self.values, self.columns, self._batch = values, list(columns), batch
        self._derived: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.values)

    def dense(self, columns: Sequence[str]) -> Matrix:
        places = {name: place for place, name in enumerate(self.columns)}
        return np.take(self.values, np.array([places[name] for name in columns], np.int64), axis=1)

    def plus(self, values: Matrix, columns: Sequence[str]) -> "Examples":
        return Examples(np.hstack([self.values, values]), [*self.columns, *columns], self._batch)

    @property
    def batch(self) -> PairBatch:
        assert self._batch is not None
        return self._batch

    @cached_property
    def vectors(self) -> Matrix:
        """The TF-IDF-weighted word vectors of the unshared tokens, beside those of the shared ones."""
        batch = self.batch
        shared, left, right = batch.token_overlap
        weights = batch.idf / np.maximum(batch.vector_norms, 1e-9)
        unshared = left.members.beside(right.members).bags()
        return np.hstack([weighted_sums(bags, batch.vectors, weights) for bags in (unshared, shared)])

    def terms(self, buckets: int, bigrams: bool) -> sparse.csr_matrix:
        """Hashed TF-IDF terms: even columns for the tokens' shared stems, odd ones for unshared."""
        return self.once(Examples._hash_terms, buckets, bigrams)

    def once(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(self, *arguments)`, which is kept for the other folds and learners."""
        if (derive, arguments) not in self._derived:
            self._derived[derive, arguments] = derive(self, *arguments)
        derived: T = self._derived[derive, arguments]
        return derived

    def _hash_terms(self, buckets: int, bigrams: bool) -> sparse.csr_matrix:
        batch = self.batch
        vocabulary, stem_of = batch.tokenized.stemming
        stems = batch.tokenized.tokens.map(stem_of)
        # Stop words have no counts as stems, so they take their IDF as tokens.
        idf = batch.resources[FREQUENCIES].idf(Term.STEM, vocabulary.hashes)
        as_token = batch.resources[FREQUENCIES].idf(Term.TOKEN, vocabulary.hashes)
        hashes, weights = vocabulary.hashes, np.minimum(idf, as_token)
        if bigrams:
            edges = Ragged(np.full(len(batch.texts), _EDGE), np.arange(len(batch.texts) + 1))
            runs = edges.beside(stems.map(hashes)).beside(edges).ngrams(2)
            seen, ids = np.unique(runs.values, return_inverse=True)
            stems = stems.beside(Ragged(ids + len(hashes), runs.offsets))
            hashes, weights = np.append(hashes, seen), np.append(weights, np.full(len(seen), _BIGRAM_WEIGHT))
        shared, left, right = stems.bags().overlap(batch.left, batch.right)
        columns = hashes % (buckets // 2) * 2
        blocks = ((shared, columns), (left, columns + 1), (right, columns + 1))
        matrix: sparse.csr_matrix = sum(_unit_rows(bags, places, weights, buckets) for bags, places in blocks)
        return matrix


def _unit_rows(bags: Bags, columns: Ints, weights: Floats, width: int) -> sparse.csr_matrix:
    values = weights[bags.values] / np.repeat(np.sqrt(bags.total(weights**2)), bags.sizes)
    rows = sparse.csr_matrix((values.astype(np.float32), columns[bags.values], bags.offsets), (len(bags.sizes), width))
    rows.sum_duplicates()
    return rows
