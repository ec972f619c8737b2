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


def compare(
    left: Sequence[Any], right: Sequence[Any], scorer: Callable[..., float], dtype: Any = np.float32
) -> NDArray[Any]:
    scores: NDArray[Any] = process.cpdist(left, right, scorer=scorer, dtype=dtype)
    return scores


def compute(batch: PairBatch) -> Columns:
    tokenized = batch.tokenized
    cleaned = tokenized.cut(tokenized.cleaned)
    in_order = batch.both_lists(cleaned)
    in_sorted_order = batch.both_lists(tokenized.cut(tokenized.vocabulary.spell(tokenized.prefix_tokens.sorted())))
    characters = Ragged.of_characters(cleaned)
    shorter = np.minimum(*batch.both(characters.sizes))
    syllables = batch.both(_syllables(batch))
    scores = {
        name: compare(*texts, scorer, np.float64)
        for scorers, texts in ((_ON_CLEANED_TEXT, in_order), (_ON_SORTED_TOKENS, in_sorted_order))
        for name, (scorer, _) in scorers.items()
        if scorer is not fuzz.WRatio
    }
    columns: Columns = {
        **scores,
        **_implied_scores(batch, *in_order, scores, ratio(np.maximum(*batch.both(characters.sizes)), shorter)),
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


def _implied_scores(batch: PairBatch, left: list[str], right: list[str], scores: Columns, stretch: Floats) -> Columns:
    """Where a token is shared, two costly scores follow from the others, so few pairs need their scorers."""
    of_tokens = 0.95 * np.maximum(scores["fuzz_token_set_ratio"], scores["fuzz_token_sort_ratio"])
    of_parts = 0.9 * np.maximum(scores["fuzz_partial_ratio"], 95)
    weighted = np.maximum(scores["fuzz_ratio"], np.where(stretch < 1.5, of_tokens, of_parts))
    partial_set = np.full(len(batch), 100.0)
    is_long = np.logical_or(*batch.both(batch.tokenized.is_long))
    if undecided := np.flatnonzero((batch.token_overlap.shared.sizes == 0) | is_long | (stretch >= 8)).tolist():
        texts = [left[i] for i in undecided], [right[i] for i in undecided]
        weighted[undecided] = compare(*texts, fuzz.WRatio)
        partial_set[undecided] = compare(*texts, fuzz.partial_token_set_ratio)
    return {"fuzz_wratio": weighted, "fuzz_partial_token_set_ratio": partial_set}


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
