"""Which tokens the two questions share, and in what order."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides
from qdup_spark.text.frequencies import FREQUENCIES, Term
from qdup_spark.text.language import NEGATIONS, NUMBER_WORDS, QUESTION_WORDS
from qdup_spark.text.ragged import Floats, Ints, Ragged, compiled

_SHARES = {"cwc": "words", "csc": "stop words", "ctc": "tokens"}
_KINDS = {"question_words": "question words", "negations": "negations", "numbers": "numbers", "rare": "rare words"}
_NGRAMS = {"bigram": 2, "trigram": 3}
_RARE_ONE_IN = 10_000
_EXACT_UP_TO = 33  # SciPy's limit too.


def compute(batch: PairBatch) -> Columns:
    return {**_shares(batch), **_kinds(batch), **_order(batch)}


def _shares(batch: PairBatch) -> Columns:
    totals = {
        "cwc": batch.word_overlap.totals(),
        "csc": batch.token_overlap.totals(batch.tokenized.is_stop),
        "ctc": batch.token_overlap.totals(),
    }
    columns = {}
    for name, (shared, left, right) in totals.items():
        columns[f"{name}_min"] = ratio(shared, shared + np.minimum(left, right))
        columns[f"{name}_max"] = ratio(shared, shared + np.maximum(left, right))
    shared, left, right = totals["ctc"]
    words, left_words, right_words = totals["cwc"]
    fewest_distinct = np.minimum(left_words, right_words)
    return {
        **columns,
        "shared_tokens": shared,
        "total_tokens": 2 * shared + left + right,
        "word_share": ratio(shared, 2 * shared + left + right),
        "token_jaccard": ratio(shared, shared + left + right),
        "word_jaccard": ratio(words, words + left_words + right_words),
        "word_subset": np.where(words + fewest_distinct > 0, fewest_distinct == 0, np.nan),
        **min_max("distinct_words", left_words, right_words),
    }


def _kinds(batch: PairBatch) -> Columns:
    vocabulary, frequencies = batch.tokenized.vocabulary, batch.resources[FREQUENCIES]
    is_rare = frequencies.count(Term.TOKEN, vocabulary.hashes) <= max(2, frequencies.documents / _RARE_ONE_IN)
    kinds = {
        "question_words": vocabulary.among(QUESTION_WORDS),
        "negations": vocabulary.among(NEGATIONS),
        "numbers": vocabulary.among(NUMBER_WORDS) | np.array([term[0].isdigit() for term in vocabulary.terms], bool),
        "rare": is_rare & batch.tokenized.is_word,
    }
    columns: dict[str, NDArray[Any]] = {}
    for name, is_of_kind in kinds.items():
        shared, left, right = batch.token_overlap.totals(is_of_kind)
        columns |= {f"{name}_shared": shared, **min_max(f"{name}_unshared", left, right)}
    return columns


def _order(batch: PairBatch) -> Columns:
    tokens = batch.tokenized.tokens
    padded = np.append(tokens.values, -1)
    columns = {}
    for name, places in {"same_first_token": tokens.offsets[:-1], "same_last_token": tokens.offsets[1:] - 1}.items():
        left, right = batch.both(np.where(tokens.sizes > 0, padded[places], -1))
        columns[name] = np.where(np.minimum(left, right) >= 0, left == right, np.nan)
    for name, n in _NGRAMS.items():
        runs = tokens.map(batch.tokenized.vocabulary.hashes).ngrams(n)
        shared, left, right = runs.bags().overlap(batch.left, batch.right).totals()
        columns[f"{name}_jaccard"] = ratio(shared, shared + left + right)
        columns[f"{name}_containment"] = ratio(shared, shared + np.minimum(left, right))
    size = len(batch.tokenized.vocabulary.terms)
    shared, discordant = _discordance(batch.tokenized.prefix_tokens, batch.left, batch.right, size)
    couples = shared * (shared - 1) // 2
    cases, case_of_pair = np.unique(shared << 32 | np.minimum(discordant, couples - discordant), return_inverse=True)
    p_values = np.array([_p_value(case >> 32, case & 0xFFFFFFFF) for case in cases.tolist()])
    return columns | {"order_tau": ratio(couples - 2 * discordant, couples), "order_p_value": p_values[case_of_pair]}


@compiled
def _discordance(tokens: Ragged, left: Ints, right: Ints, vocabulary_size: int) -> tuple[Ints, Ints]:
    """How many tokens are shared, and how many couples of them first appear in opposite orders."""
    shared, discordant = np.zeros(len(left), np.int64), np.zeros(len(left), np.int64)
    seen_in, place_of = np.full(vocabulary_size, -1), np.empty(vocabulary_size, np.int64)
    places = np.empty(vocabulary_size, np.int64)
    for pair in range(len(left)):
        for place in range(tokens.offsets[left[pair] + 1] - 1, tokens.offsets[left[pair]] - 1, -1):
            seen_in[tokens.values[place]], place_of[tokens.values[place]] = pair, place
        for place in range(tokens.offsets[right[pair]], tokens.offsets[right[pair] + 1]):
            token = tokens.values[place]
            if seen_in[token] == pair:
                seen_in[token] = -1
                for earlier in range(shared[pair]):
                    discordant[pair] += places[earlier] > place_of[token]
                places[shared[pair]] = place_of[token]
                shared[pair] += 1
    return shared, discordant


def _p_value(n: int, inversions: int) -> float:
    """The two-sided p-value of Kendall's tau."""
    if n < 2:
        return math.nan
    if n <= _EXACT_UP_TO:
        return min(1.0, 2 * float(_inversion_chances(n)[: inversions + 1].sum()))
    surplus = n * (n - 1) / 2 - 2 * inversions
    return math.erfc(surplus / math.sqrt(n * (n - 1) * (2 * n + 5) / 9))


@cache
def _inversion_chances(n: int) -> Floats:
    """The chance of each number of inversions in a random order of n items."""
    return np.ones(1) if n == 1 else np.convolve(_inversion_chances(n - 1), np.full(n, 1 / n)).astype(np.float64)


def _declare() -> dict[str, str]:
    columns = {}
    for name, what in _SHARES.items():
        columns[f"{name}_min"] = f"Shared {what} over the smaller count of different {what}"
        columns[f"{name}_max"] = f"Shared {what} over the larger count of different {what}"
    columns |= {
        "shared_tokens": "Different tokens in both questions",
        "total_tokens": "The two questions' counts of different tokens, added",
        "word_share": "shared_tokens over total_tokens",
        "token_jaccard": "Jaccard index of the tokens",
        "word_jaccard": "Jaccard index of the words",
        "word_subset": "1 if one question's words are all in the other",
        **sides("distinct_words", "Words that the other question lacks"),
    }
    for name, what in _KINDS.items():
        columns[f"{name}_shared"] = f"Shared {what}"
        columns |= sides(f"{name}_unshared", f"{what.capitalize()} that the other question lacks")
    columns |= {"same_first_token": "1 if the first tokens match", "same_last_token": "1 if the last tokens match"}
    for name in _NGRAMS:
        columns[f"{name}_jaccard"] = f"Jaccard index of the token {name}s"
        columns[f"{name}_containment"] = f"Shared token {name}s over the smaller count"
    return columns | {
        "order_tau": "Kendall's tau on the order in which shared tokens first appear",
        "order_p_value": "The two-sided p-value of order_tau",
    }


FAMILY = Family("token", _declare(), compute, needs=(FREQUENCIES,), in_sample=("rare_shared",))
