"""How long the two questions are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, min_max, ratio, sides

_COUNTS = {
    "characters": "Characters",
    "distinct_characters": "Different characters in the tokens",
    "tokens": "Tokens",
    "words": "Words",
    "capitalised": "Runs of text between spaces that start with a capital",
    "question_marks": "Question marks",
}


def compute(batch: PairBatch) -> Columns:
    tokenized = batch.tokenized
    counts = {
        "characters": np.array([len(text) for text in batch.texts]),
        "distinct_characters": tokenized.character_bags.sizes,
        "tokens": tokenized.tokens.sizes,
        "words": tokenized.words.sizes,
        "capitalised": tokenized.capitalised,
        "question_marks": np.array([text.count("?") + text.count("？") + text.count("؟") for text in batch.texts]),
    }
    columns: dict[str, NDArray[Any]] = {}
    for name, per_text in counts.items():
        left, right = batch.both(per_text)
        columns |= min_max(name, left, right) | {f"{name}_difference": np.abs(left - right)}
    return columns | {
        "tokens_mean": (columns["tokens_min"] + columns["tokens_max"]) / 2,
        "characters_ratio": ratio(columns["characters_min"], columns["characters_max"]),
    }


FAMILY = Family(
    "length",
    {
        column: meaning
        for name, what in _COUNTS.items()
        for column, meaning in (sides(name, what) | {f"{name}_difference": f"{what}: the difference"}).items()
    }
    | {"tokens_mean": "Mean token count", "characters_ratio": "The shorter question's length over the longer one's"},
    compute,
)
