"""Edit distances and other comparisons of the characters."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process
from rapidfuzz.distance import JaroWinkler, Levenshtein, Postfix, Prefix

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, ratio
from qdup_spark.text.ragged import Bags, Floats, Ints, Ragged, compiled

_ON_CLEANED_TEXT: dict[str, tuple[Callable[..., float], str]] = {
    "fuzz_ratio": (fuzz.ratio, "RapidFuzz's ratio, 0 to 100"),
    "fuzz_wratio": (fuzz.WRatio, "RapidFuzz's WRatio"),
    "fuzz_partial_ratio": (fuzz.partial_ratio, "The best ratio of the shorter question to a part of the longer"),
    "fuzz_token_set_ratio": (fuzz.token_set_ratio, "RapidFuzz's token-set ratio"),
    "levenshtein": (Levenshtein.normalized_distance, "Edit distance in characters, over the longer length"),
    "jaro_winkler": (JaroWinkler.similarity, "Jaro-Winkler similarity"),
    "common_prefix": (Prefix.similarity, "Characters in the common prefix"),
    "common_suffix": (Postfix.similarity, "Characters in the common suffix"),
}
# The token-sort ratios are these scorers on sorted tokens, and the whole batch is sorted at once.
_ON_SORTED_TOKENS: dict[str, tuple[Callable[..., float], str]] = {
    "fuzz_token_sort_ratio": (fuzz.ratio, "The ratio of the sorted tokens"),
    "fuzz_partial_token_sort_ratio": (fuzz.partial_ratio, "The partial ratio of the sorted tokens"),
}
_VOWEL_RUN = re.compile("[aeiouyà-æè-ïò-öù-ýаеиоуыэюя]+")
_TOP_CHARACTERS = 5


def compare(left: Sequence[Any], right: Sequence[Any], scorer: Callable[..., float]) -> NDArray[np.float32]:
    scores: NDArray[np.float32] = process.cpdist(left, right, scorer=scorer, dtype=np.float32)
    return scores


def compute(batch: PairBatch) -> Columns:
    tokenized = batch.tokenized
    cleaned = tokenized.cut(tokenized.cleaned)
    in_order = batch.both_lists(cleaned)
    in_sorted_order = batch.both_lists(tokenized.cut(tokenized.vocabulary.spell(tokenized.prefix_tokens.sorted())))
    characters = Ragged.of_characters(cleaned)
    shorter = np.minimum(*batch.both(characters.sizes))
    syllables = batch.both(_syllables(batch))
    columns: Columns = {
        **{name: compare(*in_order, scorer) for name, (scorer, _) in _ON_CLEANED_TEXT.items()},
        **{name: compare(*in_sorted_order, scorer) for name, (scorer, _) in _ON_SORTED_TOKENS.items()},
        "fuzz_partial_token_set_ratio": _partial_token_set_ratio(batch, *in_order),
        "token_levenshtein": compare(
            *batch.both_lists(tokenized.prefix_tokens.as_strings()), Levenshtein.normalized_distance
        ),
        "longest_substring_ratio": ratio(_longest_substring(characters, batch.left, batch.right), shorter),
        "character_cosine": tokenized.character_bags.cosine(batch.left, batch.right),
        "syllable_ratio": ratio(np.minimum(*syllables), np.maximum(*syllables)),
        "top_characters_distance": _top_characters_distance(tokenized.character_bags, batch.left, batch.right),
    }
    as_typed = batch.both_lists(tokenized.cut(batch.texts))
    has_text = np.minimum(*batch.both(np.array([len(text.strip()) for text in batch.texts]))) > 0
    return {
        **{name: np.where(shorter > 0, values, np.nan) for name, values in columns.items()},
        "fuzz_qratio": np.where(has_text, compare(*as_typed, fuzz.QRatio), np.nan),
    }


def _partial_token_set_ratio(batch: PairBatch, left: list[str], right: list[str]) -> Floats:
    """One shared token makes it 100, so few pairs need the scorer."""
    is_long = np.logical_or(*batch.both(batch.tokenized.is_long))
    undecided = np.flatnonzero((batch.token_overlap.shared.sizes == 0) | is_long).tolist()
    scores = np.full(len(batch), 100.0)
    if undecided:
        scorer = fuzz.partial_token_set_ratio
        scores[undecided] = compare([left[i] for i in undecided], [right[i] for i in undecided], scorer)
    return scores


def _syllables(batch: PairBatch) -> Ints:
    """Per text. A token has as many as it has runs of vowels, and at least one."""
    per_term = np.array([len(_VOWEL_RUN.findall(term)) or 1 for term in batch.tokenized.vocabulary.terms], np.int64)
    tokens = batch.tokenized.tokens
    return np.diff(np.append(0, np.cumsum(per_term[tokens.values]))[tokens.offsets])


@compiled
def _longest_substring(texts: Ragged, left: Ints, right: Ints) -> Ints:
    points = texts.values.astype(np.int32)
    longest = np.zeros(len(left), np.int64)
    runs = np.zeros((2, np.max(texts.offsets[1:] - texts.offsets[:-1]) + 1), np.int32)
    for pair in range(len(left)):
        other = points[texts.offsets[right[pair]] : texts.offsets[right[pair] + 1]]
        before, now = runs[0], runs[1]
        before[: len(other) + 1] = 0
        best = np.int32(0)
        for place in range(texts.offsets[left[pair]], texts.offsets[left[pair] + 1]):
            point = points[place]
            for j in range(len(other)):
                run = np.int32(before[j] + 1) if other[j] == point else np.int32(0)
                now[j + 1] = run
                best = max(best, run)
            before, now = now, before
        longest[pair] = best
    return longest


@compiled
def _top_characters_distance(bags: Bags, left: Ints, right: Ints) -> Floats:
    # Each text's most frequent characters, as places in `bags`; the lower code point wins a tie.
    top = np.full((len(bags.offsets) - 1, _TOP_CHARACTERS + 1), -1)
    for text in range(len(top)):
        for place in range(bags.offsets[text], bags.offsets[text + 1]):
            rank = _TOP_CHARACTERS
            while rank > 0 and (top[text, rank - 1] < 0 or bags.counts[top[text, rank - 1]] < bags.counts[place]):
                top[text, rank] = top[text, rank - 1]
                rank -= 1
            top[text, rank] = place
    distance = np.empty(len(left))
    for pair in range(len(left)):
        shared = total = 0.0
        for i in range(_TOP_CHARACTERS):
            a, b = top[left[pair], i], top[right[pair], i]
            total += (bags.counts[a] if a >= 0 else 0) + (bags.counts[b] if b >= 0 else 0)
            for j in range(_TOP_CHARACTERS):
                b = top[right[pair], j]
                if a >= 0 and b >= 0 and bags.values[a] == bags.values[b]:
                    shared += bags.counts[a] + bags.counts[b]
        distance[pair] = 1 - shared / total
    return distance


FAMILY = Family(
    "fuzzy",
    {
        **{name: meaning for name, (_, meaning) in (_ON_CLEANED_TEXT | _ON_SORTED_TOKENS).items()},
        "fuzz_partial_token_set_ratio": "RapidFuzz's partial-token-set ratio",
        "fuzz_qratio": "RapidFuzz's QRatio on the text as typed, with its case and punctuation",
        "token_levenshtein": "Edit distance in tokens, over the larger count",
        "longest_substring_ratio": "Longest common substring over the shorter length",
        "character_cosine": "Cosine of the character frequencies",
        "syllable_ratio": "The smaller syllable count over the larger",
        "top_characters_distance": "Of each side's five most frequent characters, the share of uses not in both lists",
    },
    compute,
)
