"""Distances between the sums of each question's word vectors, and how well single words match."""

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, min_max, sides
from qdup_spark.text.frequencies import FREQUENCIES
from qdup_spark.text.ragged import Bags, Floats, Ints, compiled
from qdup_spark.text.vectors import VECTORS

Vectors = NDArray[np.float32]

_DISTANCES = {
    "vector_cosine": "Cosine distance between the summed word vectors",
    "vector_cityblock": "City-block distance between the sums, scaled to unit length",
    "vector_euclidean": "Euclidean distance between the same",
    "vector_minkowski": "Minkowski distance (p=3) between the same",
    "vector_canberra": "Canberra distance between the same",
    "vector_braycurtis": "Bray-Curtis distance between the same",
    "vector_jaccard": "Jaccard distance between the sets of positive coordinates",
    "vector_tfidf_cosine": "Cosine distance with TF-IDF weights",
    "vector_distinct_cosine": "Cosine distance on the distinct words only",
    "vector_boosted_cosine": "Cosine distance with distinct words weighted 1 + ln(the question's word count)",
}


def compute(batch: PairBatch) -> Columns:
    tokenized, overlap, vectors = batch.tokenized, batch.word_overlap, batch.vectors
    boosts = np.log(np.maximum(np.stack(batch.both(tokenized.words.sizes)), 1)).astype(np.float32)
    distances, (left_moments, right_moments) = _compare_sums(
        tokenized.word_bags, overlap.left_only, overlap.right_only, batch.left, batch.right, vectors, batch.idf, boosts
    )
    words = tokenized.prefix_words
    known = words.keep(batch.vector_norms[words.values] > 0).bags()
    left, right = (
        _matches(known, one, other, vectors, batch.vector_norms, batch.idf)
        for one, other in ((batch.left, batch.right), (batch.right, batch.left))
    )
    columns = {
        **dict(zip(_DISTANCES, distances, strict=True)),
        **min_max("vector_skew", left_moments[0], right_moments[0]),
        **min_max("vector_kurtosis", left_moments[1], right_moments[1]),
        "distinct_best_match": np.fmax(left[0], right[0]),
        "distinct_worst_match_min": np.fmin(left[1], right[1]),
        "distinct_worst_match_max": np.maximum(left[1], right[1]),
        **min_max("unmatched_idf", left[2], right[2]),
    }
    return {name: np.where(batch.has_vectors, values, np.nan) for name, values in columns.items()}


@compiled
def weighted_sums(bags: Bags, vectors: Vectors, weights: Floats) -> Vectors:
    """Each row's vectors, summed with these weights and scaled to unit length; zeros if it has none."""
    sums = np.empty((len(bags.offsets) - 1, vectors.shape[1]), np.float32)
    for row in range(len(sums)):
        _add_up(bags, row, vectors, weights, sums[row])
        _to_unit(sums[row])
    return sums


@compiled
def _add_up(bags: Bags, row: int, vectors: Vectors, weights: Floats, total: Vectors) -> None:
    total[:] = 0
    for place in range(bags.offsets[row], bags.offsets[row + 1]):
        word = bags.values[place]
        weight = np.float32(bags.counts[place] * weights[word])
        for k in range(len(total)):
            total[k] += weight * vectors[word, k]


@compiled
def _dot(u: Vectors, v: Vectors) -> np.float32:
    total = np.float32(0)
    for k in range(len(u)):
        total += u[k] * v[k]
    return total


@compiled
def _to_unit(vector: Vectors) -> None:
    scale = np.float32(1) / max(np.sqrt(_dot(vector, vector)), np.float32(1e-30))
    for k in range(len(vector)):
        vector[k] *= scale


@compiled
def _cosine_distance(sides: Vectors) -> float:
    u, v = sides[0], sides[1]
    return 1.0 - np.float64(_dot(u, v)) / np.float64(np.sqrt(np.float64(_dot(u, u)) * np.float64(_dot(v, v))))


@compiled
def _compare_sums(
    bags: Bags,
    left_only: Bags,
    right_only: Bags,
    left: Ints,
    right: Ints,
    vectors: Vectors,
    idf: Floats,
    boosts: Vectors,
) -> tuple[Floats, Floats]:
    size, ones = vectors.shape[1], np.ones(len(vectors))
    distances, moments = np.empty((10, len(left))), np.empty((2, 2, len(left)))
    sums = np.empty((4, 2, size), np.float32)
    plain, weighted, distinct, boosted = sums[0], sums[1], sums[2], sums[3]
    for pair in range(len(left)):
        for side in range(2):
            text, boost = right[pair] if side else left[pair], boosts[side, pair]
            _add_up(bags, text, vectors, ones, plain[side])
            _add_up(bags, text, vectors, idf, weighted[side])
            _add_up(right_only if side else left_only, pair, vectors, ones, distinct[side])
            for k in range(size):
                boosted[side, k] = plain[side, k] + boost * distinct[side, k]
            _to_unit(plain[side])
            moments[side, 0, pair], moments[side, 1, pair] = _skew_and_kurtosis(plain[side])
        gaps = squares = cubes = canberra = spans = signs_differ = either_positive = np.float32(0)
        for k in range(size):
            x, y = plain[0, k], plain[1, k]
            gap = abs(x - y)
            gaps += gap
            squares += gap * gap
            cubes += gap * gap * gap
            canberra += gap / (abs(x) + abs(y) + np.float32(1e-30))
            spans += abs(x + y)
            signs_differ += np.float32((x > 0) != (y > 0))
            either_positive += np.float32((x > 0) | (y > 0))
        values = (
            _cosine_distance(plain),
            np.float64(gaps),
            np.float64(squares) ** 0.5,
            np.float64(cubes) ** (1 / 3),
            np.float64(canberra),
            np.float64(gaps) / np.float64(spans),
            np.float64(signs_differ) / np.float64(either_positive),
            _cosine_distance(weighted),
            _cosine_distance(distinct),
            _cosine_distance(boosted),
        )
        for column in range(10):
            distances[column, pair] = values[column]
    return distances, moments


@compiled
def _skew_and_kurtosis(vector: Vectors) -> tuple[float, float]:
    total = second = third = fourth = np.float32(0)
    for k in range(len(vector)):
        total += vector[k]
    mean = total / np.float32(len(vector))
    for k in range(len(vector)):
        gap = vector[k] - mean
        second += gap * gap
        third += gap * gap * gap
        fourth += gap * gap * gap * gap
    variance = np.float64(second) / len(vector)
    return np.float64(third) / len(vector) / variance**1.5, np.float64(fourth) / len(vector) / variance**2 - 3


@compiled
def _matches(bags: Bags, one: Ints, other: Ints, vectors: Vectors, norms: Vectors, idf: Floats) -> Floats:
    """Of the best cosines that `one`'s distinct words find in `other`: the best, the worst, and the IDF unmatched."""
    result = np.full((3, len(one)), np.nan)
    for pair in range(len(one)):
        start, end = bags.offsets[other[pair]], bags.offsets[other[pair] + 1]
        if start == end:
            continue
        result[2, pair] = 0
        for place in range(bags.offsets[one[pair]], bags.offsets[one[pair] + 1]):
            word, is_shared, best = bags.values[place], False, -1.0
            for candidate in range(start, end):
                is_shared |= bags.values[candidate] == word
            if is_shared:
                continue
            for candidate in range(start, end):
                match = bags.values[candidate]
                best = max(best, np.float64(_dot(vectors[word], vectors[match]) / (norms[word] * norms[match])))
            if not result[0, pair] >= best:
                result[0, pair] = best
            if not result[1, pair] <= best:
                result[1, pair] = best
            result[2, pair] += idf[word] * (1 - best)
    return result


FAMILY = Family(
    "word_vector",
    {
        **_DISTANCES,
        **sides("vector_skew", "Skew of the summed vector's coordinates"),
        **sides("vector_kurtosis", "Excess kurtosis of the summed vector's coordinates"),
        "distinct_best_match": "The highest cosine that a distinct word finds in the other question",
        **sides("distinct_worst_match", "The best cosine of the distinct word that is matched worst"),
        **sides("unmatched_idf", "Sum over the distinct words of IDF times one minus the best cosine"),
    },
    compute,
    needs=(VECTORS, FREQUENCIES),
)
