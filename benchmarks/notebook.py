"""The baseline's 28 text features in the usual notebook form: pandas `apply`, fuzzywuzzy, gensim and SciPy.

    python benchmarks/notebook.py VECTORS.kv PAIRS.csv

It prints the CPU seconds a pair, without imports and loading. It needs pandas, gensim, POT, fuzzywuzzy and
python-Levenshtein (fuzzywuzzy's fast path), but not this project.
"""

import difflib
import logging
import sys
import time
import warnings

import Levenshtein  # noqa: F401  Without it, fuzzywuzzy would fall back on difflib.
import numpy as np
import pandas as pd
from fuzzywuzzy import fuzz, utils
from gensim.models import KeyedVectors
from gensim.parsing.preprocessing import STOPWORDS
from scipy.spatial import distance
from scipy.stats import kurtosis, skew

SCORERS = ("QRatio", "WRatio", "partial_ratio", "partial_token_set_ratio",
           "partial_token_sort_ratio", "token_set_ratio", "token_sort_ratio")  # fmt: skip
DISTANCES = {name: getattr(distance, name) for name in ("cosine", "cityblock", "euclidean", "canberra", "braycurtis")}


def token_features(left: str, right: str) -> list[float]:
    a, b = set(left.split()), set(right.split())
    kinds = ((a, b), (a - STOPWORDS, b - STOPWORDS), (a & STOPWORDS, b & STOPWORDS))
    shares = [len(x & y) / (pick(len(x), len(y)) or 1) for x, y in kinds for pick in (min, max)]
    match = difflib.SequenceMatcher(None, left, right, autojunk=False).find_longest_match()
    return [*shares, abs(len(a) - len(b)), (len(a) + len(b)) / 2, match.size]


def features(pairs: pd.DataFrame, vectors: KeyedVectors) -> pd.DataFrame:
    def sentence_vector(words: list[str]) -> np.ndarray:
        total = sum((vectors[word] for word in words if word in vectors), np.zeros(vectors.vector_size, np.float32))
        return total / max(np.linalg.norm(total), 1e-9)

    rows = pd.DataFrame()
    for side, column in (("a", "question1"), ("b", "question2")):
        rows[side] = pairs[column].apply(utils.full_process)
        rows[f"words_{side}"] = rows[side].apply(lambda text: [word for word in text.split() if word not in STOPWORDS])
        rows[f"vector_{side}"] = rows[f"words_{side}"].apply(sentence_vector)
    table = pd.DataFrame(rows.apply(lambda row: token_features(row.a, row.b), axis=1).tolist())
    for name in SCORERS:
        table[name] = rows.apply(lambda row, scorer: scorer(row.a, row.b), axis=1, scorer=getattr(fuzz, name))
    for name, norm in (("wmd", False), ("wmd_unit", True)):
        table[name] = rows.apply(
            lambda row, norm: vectors.wmdistance(row.words_a, row.words_b, norm), axis=1, norm=norm
        )
    for name, measure in (DISTANCES | {"minkowski": lambda u, v: distance.minkowski(u, v, 3)}).items():
        table[name] = [measure(u, v) for u, v in zip(rows.vector_a, rows.vector_b, strict=True)]
    for side in "ab":
        for moment in (skew, kurtosis):
            table[f"{moment.__name__}_{side}"] = rows[f"vector_{side}"].apply(moment)
    return table


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    loaded, sample = KeyedVectors.load(sys.argv[1]), pd.read_csv(sys.argv[2], dtype=str, keep_default_na=False)
    features(sample[:20], loaded)
    start = time.process_time()
    features(sample, loaded)
    print((time.process_time() - start) / len(sample))
