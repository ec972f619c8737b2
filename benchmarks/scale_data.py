"""Generates pairs with Quora's shape at any size. Of Quora it takes only the words and the questions' lengths.

Questions come in topics of very uneven size, and each topic has a few meanings. A meaning rewrites some of its topic's
words, and a question some of its meaning's. Two questions are duplicates if they share a meaning, bar noise.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

HUB_PAIRS, CHAIN_PAIRS, KAGGLE_TEST_PAIRS = 100_000, 10_000, 2_345_796
LABEL_NOISE = 0.04
_LARGEST_TOPIC, _BRIDGED_SHARE, _NEW_WORD_SHARE = 160, 0.02, 0.01
_CHUNK = 200_000


@dataclass(frozen=True)
class Language:
    words: pa.Array
    running: np.ndarray
    """Running text, as places in `words`: a uniform draw from it has a real word's frequency."""
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, questions: pd.Series) -> "Language":
        split = pc.utf8_split_whitespace(pc.utf8_rtrim(pa.array(questions.unique()), "?"))
        split = split.filter(pc.greater(pc.list_value_length(split), 3))
        encoded = split.flatten().dictionary_encode()
        offsets = split.offsets.to_numpy()
        return cls(encoded.dictionary, encoded.indices.to_numpy(), offsets[:-1], np.diff(offsets))


@dataclass(frozen=True)
class Questions:
    topic: np.ndarray
    meaning: np.ndarray


def generate(language: Language, pairs: int, hard: bool) -> pa.Table:
    """With `hard`, the same pairs and then a hub and a chain, both tied into the rest."""
    rng = np.random.default_rng(pairs)
    questions, ends = _graph(rng, pairs)
    if hard:
        questions, ends = _with_hub_and_chain(rng, questions, ends)
    labels = (questions.meaning[ends[0]] == questions.meaning[ends[1]]) ^ (_uniform(ends[0], ends[1]) < LABEL_NOISE)
    chunks = np.array_split(np.arange(len(questions.topic)), len(questions.topic) // _CHUNK + 1)
    texts = pa.concat_arrays([_texts(language, questions, chunk) for chunk in chunks])
    order = rng.permutation(len(labels))
    first, second = rng.permuted(ends[:, order], axis=0)
    columns = np.arange(len(order)), texts.take(first), texts.take(second), labels[order].astype(np.int8)
    return pa.table(columns, names=["id", "question1", "question2", "is_duplicate"])


def kaggle_test(questions: pd.Series) -> pa.Table:
    """Unlabelled pairs of the given questions, each with one that starts alike. They tie all into one component."""
    texts, rng = np.sort(questions.unique()), np.random.default_rng(0)
    first = rng.integers(len(texts) - 2, size=KAGGLE_TEST_PAIRS)
    sides = (pa.array(texts).take(side) for side in (first, first + rng.integers(1, 3, len(first))))
    return pa.table([np.arange(len(first)), *sides], names=["test_id", "question1", "question2"])


def write_csv(table: pa.Table, path: Path) -> None:
    draft = path.with_suffix(".draft")
    pyarrow.csv.write_csv(table, draft)
    draft.replace(path)


def _graph(rng: np.random.Generator, pairs: int) -> tuple[Questions, np.ndarray]:
    sizes = np.minimum(1 + rng.zipf(2.9, int(0.7 * pairs)), _LARGEST_TOPIC)
    topic = np.repeat(np.arange(len(sizes)), sizes)
    first = (sizes.cumsum() - sizes)[topic]
    rank = np.arange(len(topic)) - first
    has_main_meaning = (rank == 0) | (rng.random(len(topic)) < np.minimum(0.24 + 0.025 * sizes, 0.7)[topic])
    meaning = np.where(has_main_meaning, first, np.arange(len(topic)))
    # Each question is paired with earlier ones of its topic, mostly the first few; in a large topic, with many.
    later = np.repeat(np.arange(len(topic)), (rank > 0) * (1 + rng.poisson(np.clip(rank - 2, 0, 100) / 3.5)))
    earlier = first[later] + (rank[later] * rng.random(len(later)) ** 2).astype(int)
    bridges = int(_BRIDGED_SHARE * pairs)
    ends = np.stack(np.divmod(np.unique(later * len(topic) + earlier), len(topic)))[:, : pairs - bridges]
    # Pairs across topics join the large ones into a giant component, far larger than Quora's, which is harder.
    ends = np.hstack([ends, rng.choice(ends[1], (2, bridges))])
    assert ends.shape[1] == pairs
    return Questions(topic[: ends.max() + 1], meaning[: ends.max() + 1]), ends


def _with_hub_and_chain(rng: np.random.Generator, old: Questions, ends: np.ndarray) -> tuple[Questions, np.ndarray]:
    """The hub is paired with questions of all topics. The chain hangs from it, and no task can take it alone."""
    hub = len(old.topic)
    chain = hub + np.arange(CHAIN_PAIRS + 1)
    spokes = np.stack([np.full(HUB_PAIRS - 1, hub), rng.choice(hub, HUB_PAIRS - 1, replace=False)])
    questions = Questions(np.append(old.topic, chain - chain % 4), np.append(old.meaning, chain - chain % 2))
    return questions, np.hstack([ends, spokes, [chain[:-1], chain[1:]]])


def _texts(language: Language, questions: Questions, chosen: np.ndarray) -> pa.Array:
    def pick(values: np.ndarray, *keys: np.ndarray | int) -> np.ndarray:
        return values[(_uniform(*keys) * len(values)).astype(int)]

    topic, meaning = questions.topic[chosen], questions.meaning[chosen]
    lengths = pick(language.lengths, topic, 1) + pick(np.array([-1, 0, 0, 0, 1, 2]), chosen, 2)
    row = np.repeat(np.arange(len(chosen)), lengths)
    place = np.arange(len(row)) - (lengths.cumsum() - lengths)[row]
    author = 3 * topic[row]
    for kind, ids, least, most in ((1, meaning, 0.05, 0.6), (2, chosen, 0.0, 0.4)):
        share = least + (most - least) * _uniform(ids, kind, 3)
        is_rewritten = _uniform(ids[row], place, kind, 4) < share[row]
        author = np.where(is_rewritten | (place == pick(np.arange(3), ids, kind, 5)[row]), 3 * ids[row] + kind, author)
    spot = pick(language.starts, author, place, 6) + place
    word = np.where(place < 3, language.running[spot % len(language.running)], pick(language.running, author, place, 7))
    # Compounds keep the vocabulary growing with the size, as a real one does.
    is_new = _uniform(author, place, 8) < _NEW_WORD_SHARE
    endings = language.words.take(pa.array(pick(language.running, author, place, 9), mask=~is_new))
    words = pc.binary_join_element_wise(language.words.take(word), endings, "", null_handling="skip")
    texts = pc.binary_join(pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), words), " ")
    return pc.binary_join_element_wise(texts, "?", "")


def _uniform(*keys: np.ndarray | int) -> np.ndarray:
    """A number in [0, 1) that depends on the keys alone, by SplitMix64's mixing."""
    state = np.zeros(1, np.uint64)
    for key in keys:
        state = (state + np.asarray(key, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
    return (state >> np.uint64(11)) / 2**53
