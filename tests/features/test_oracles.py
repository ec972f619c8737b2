"""Each family against another implementation, on seeded random pairs and on real ones."""

import difflib
import math
from collections import Counter

import numpy as np
import pytest
from gensim.models import KeyedVectors
from nltk.metrics import edit_distance
from nltk.stem.snowball import EnglishStemmer
from nltk.util import ngrams
from rapidfuzz import fuzz
from scipy import stats
from scipy.spatial import distance
from sklearn.feature_extraction.text import TfidfVectorizer

from qdup_spark.config import Config
from qdup_spark.features.sentence import embed
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.language import stop_list
from qdup_spark.text.vectors import VECTORS
from tests.features.helpers import features, quora_pairs, random_pairs, tokenize

STOP = stop_list("english")
NAN = math.nan


@pytest.fixture(params=["random", "long random", "quora"])
def pairs(request):
    if request.param == "quora":
        return quora_pairs(300)
    return random_pairs(0) if request.param == "random" else wide_pairs()


def wide_pairs():
    """Enough different words for long augmenting paths, and for the asymptotic p-value."""
    rng = np.random.default_rng(1)
    words = [
        f"{a}{b}"
        for a in ("re", "un", "pre", "de", "sub", "in", "co")
        for b in ["set", "lock", "load", "code", "mit", "form", "pay"]
    ]
    return [tuple(" ".join(rng.choice(words, rng.integers(20, 110))) for _ in "ab") for _ in range(25)]


def words_of(text):
    return [token for token in tokenize(text) if token not in STOP]


def divide(a, b):
    return a / b if b else NAN


def check(table, pairs, expected, tolerance=1e-5):
    rows = [expected(*sorted(pair)) for pair in pairs]
    for column in {name for row in rows for name in row}:
        wanted = [row.get(column, NAN) for row in rows]
        np.testing.assert_allclose(table[column], wanted, rtol=tolerance, atol=tolerance, err_msg=column)


def keyed_vectors(pairs):
    words = sorted({word for pair in pairs for text in pair for word in words_of(text)})
    rows = VECTORS.load(VECTORS.fetch(Config())).lookup(words)
    vectors = KeyedVectors(rows.shape[1])
    vectors.add_vectors([word for word, row in zip(words, rows, strict=True) if row.any()], rows[rows.any(axis=1)])
    return vectors


def fitted_tfidf(pairs, analyzer):
    return TfidfVectorizer(analyzer=analyzer).fit(sorted({text for pair in pairs for text in pair if text.strip()}))


def test_word_movers_distance_equals_gensims(pairs):
    vectors = keyed_vectors(pairs)

    def expected(first, second):
        a, b = words_of(first), words_of(second)
        only_a, only_b = [w for w in a if w not in b], [w for w in b if w not in a]
        if not a or not b:
            return {}
        return {
            "wmd": vectors.wmdistance(a, b, norm=False),
            "wmd_unit": vectors.wmdistance(a, b),
            "wmd_distinct": vectors.wmdistance(only_a, only_b) if only_a and only_b else NAN,
        }

    table = features(["wmd"], pairs)
    check(table, pairs, expected, tolerance=3e-6)
    assert table.wmd_distinct.notna().sum() > 10


def test_vector_distances_equal_scipys(pairs):
    vectors, tfidf = keyed_vectors(pairs), fitted_tfidf(pairs, words_of)
    idf = dict(zip(tfidf.get_feature_names_out(), tfidf.idf_, strict=True))

    def total(words, weight=lambda word: 1):
        summed = sum(vectors[word].astype(float) * weight(word) for word in words)
        return summed / np.linalg.norm(summed)

    def boosted(words, other):
        return total(words, lambda word: 1 if word in other else 1 + math.log(len(words)))

    def expected(first, second):
        a, b = words_of(first), words_of(second)
        if not a or not b:
            return {}
        u, v = total(a), total(b)
        only = [w for w in a if w not in b], [w for w in b if w not in a]
        matches = [
            {word: max(vectors.similarity(word, match) for match in other) for word in own}
            for own, other in zip(only, (b, a), strict=True)
        ]
        found = [*matches[0].values(), *matches[1].values()]
        return {
            **{
                f"vector_{name}": getattr(distance, name)(u, v)
                for name in ("cosine", "cityblock", "euclidean", "braycurtis")
            },
            "vector_minkowski": distance.minkowski(u, v, 3),
            "vector_skew_min": min(stats.skew(u), stats.skew(v)),
            "vector_kurtosis_max": max(stats.kurtosis(u), stats.kurtosis(v)),
            "vector_tfidf_cosine": distance.cosine(total(a, idf.get), total(b, idf.get)),
            "vector_distinct_cosine": distance.cosine(*map(total, only)) if all(only) else NAN,
            "vector_boosted_cosine": distance.cosine(boosted(a, b), boosted(b, a)),
            "distinct_best_match": max(found, default=NAN),
            "distinct_worst_match_min": min(found, default=NAN),
            "unmatched_idf_max": max(sum(idf[word] * (1 - best) for word, best in side.items()) for side in matches),
        }

    check(features(["word_vector"], pairs), pairs, expected, tolerance=1e-4)


def test_sign_and_canberra_distances_equal_scipys(tmp_path):
    """On vectors of its own: a sum of int8 steps can be zero but for rounding, and then has no stable sign."""
    pairs, rng = random_pairs(2), np.random.default_rng(2)
    rows = {word: rng.normal(size=20).round(5) for word in sorted({w for p in pairs for t in p for w in t.split()})}
    (tmp_path / "v.txt").write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows.items()))

    def expected(*texts):
        if not all(map(words_of, texts)):
            return {}
        u, v = (total / np.linalg.norm(total) for total in (sum(rows[w] for w in words_of(text)) for text in texts))
        return {"vector_canberra": distance.canberra(u, v), "vector_jaccard": distance.jaccard(u > 0, v > 0)}

    check(features(["word_vector"], pairs, {"vectors.path": str(tmp_path / "v.txt")}), pairs, expected, 1e-3)


def test_tfidf_equals_scikit_learns(pairs):
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).build_analyzer()
    on_words, on_characters = (
        fitted_tfidf(pairs, words_of),
        fitted_tfidf(pairs, lambda t: trigrams(" ".join(tokenize(t)))),
    )
    idf = dict(zip(on_words.get_feature_names_out(), on_words.idf_, strict=True))

    def cosine(vectorizer, texts):
        rows = vectorizer.transform(texts)
        return (rows @ rows.T)[0, 1] if rows.getnnz(axis=1).all() else NAN

    def expected(*texts):
        a, b = (set(words_of(text)) for text in texts)
        shared, left, right = (sum(map(idf.get, part)) for part in (a & b, a - b, b - a))
        return {
            "tfidf_cosine": cosine(on_words, texts),
            "tfidf_character_cosine": cosine(on_characters, texts),
            "idf_share": divide(2 * shared, 2 * shared + left + right),
            "shared_idf_sum": shared,
            "shared_idf_top": max(map(idf.get, a & b), default=NAN),
            "distinct_idf_sum_max": max(left, right),
            "distinct_idf_top_max": max(map(idf.get, a ^ b), default=NAN),
        }

    check(features(["tfidf"], pairs), pairs, expected)


def test_token_overlap_and_order(pairs):
    def expected(*texts):
        first, second = map(tokenize, texts)
        a, b = set(first), set(second)
        row = {}
        for name, (x, y) in {"ctc": (a, b), "cwc": (a - STOP, b - STOP), "csc": (a & STOP, b & STOP)}.items():
            row |= {f"{name}_{pick.__name__}": divide(len(x & y), pick(len(x), len(y))) for pick in (min, max)}
        for name, n in (("bigram", 2), ("trigram", 3)):
            x, y = set(ngrams(first, n)), set(ngrams(second, n))
            row[f"{name}_jaccard"] = divide(len(x & y), len(x | y))
        if len(a & b) > 1:
            tau = stats.kendalltau(*([tokens.index(token) for token in a & b] for tokens in (first, second)))
            row |= {"order_tau": tau.statistic, "order_p_value": tau.pvalue}
        if a and b:
            row |= {"same_first_token": first[0] == second[0], "same_last_token": first[-1] == second[-1]}
        if a - STOP and b - STOP:
            row["word_subset"] = a - STOP <= b - STOP or b - STOP <= a - STOP
        return row | {
            "word_share": divide(len(a & b), len(a) + len(b)),
            "token_jaccard": divide(len(a & b), len(a | b)),
        }

    check(features(["token"], pairs), pairs, expected)


def test_fuzzy_equals_difflib_nltk_and_scalar_rapidfuzz(pairs):
    pairs = pairs[:80] if len(pairs) > 25 else pairs[:2]  # NLTK's edit distance is slow.

    def expected(*texts):
        first, second = map(tokenize, texts)
        if not first or not second:
            return {}
        a, b = " ".join(first), " ".join(second)
        x, y = Counter("".join(first)), Counter("".join(second))
        top_x, top_y = (dict(sorted(c.items(), key=lambda item: (-item[1], item[0]))[:5]) for c in (x, y))
        scorers = [name for name in fuzz.__all__ if name not in ("QRatio", "token_ratio", "partial_token_ratio")]
        return {
            **{f"fuzz_{name.lower()}": getattr(fuzz, name)(a, b) for name in scorers if name.lower().endswith("ratio")},
            "fuzz_qratio": fuzz.QRatio(*texts),
            "levenshtein": edit_distance(a, b) / max(len(a), len(b)),
            "token_levenshtein": edit_distance(first, second) / max(len(first), len(second)),
            "longest_substring_ratio": difflib.SequenceMatcher(None, a, b, False).find_longest_match().size
            / min(len(a), len(b)),
            "character_cosine": 1 - distance.cosine([x[c] for c in x | y], [y[c] for c in x | y]),
            "top_characters_distance": 1
            - sum(x[c] + y[c] for c in top_x if c in top_y) / sum([*top_x.values(), *top_y.values()]),
        }

    check(features(["fuzzy"], pairs), pairs, expected)


def test_stems_equal_nltks():
    pairs, stem = random_pairs(3), EnglishStemmer().stem
    texts = {text for pair in pairs for text in pair if text}
    share = {s: n / len(texts) for s, n in Counter(s for text in texts for s in set(map(stem, words_of(text)))).items()}

    def expected(*texts):
        first, second = (sorted(map(stem, words_of(text))) for text in texts)
        a, b = set(first), set(second)
        fewer, more = sorted([len(a - b), len(b - a)])
        return {
            "stem_share": divide(2 * len(a & b), len(a) + len(b)),
            "stem_tversky": divide(len(a & b), len(a & b) + 0.8 * fewer + 0.2 * more),
            "shared_stem_frequency": divide(sum(map(share.get, a & b)), len(a & b)),
            "stem_edit_distance": edit_distance(" ".join(first), " ".join(second)),
            "stem_sort_ratio": fuzz.ratio(" ".join(first), " ".join(second)) if a | b else NAN,
        }

    check(features(["stem"], pairs), pairs, expected)


def test_sentence_distances_equal_scipys():
    pairs, encoder = random_pairs(4, count=20), ENCODER.load(ENCODER.fetch(Config()))

    def expected(*texts):
        if not all(texts):
            return {}
        u, v = (row / np.linalg.norm(row) for row in embed(encoder, texts)[0].astype(float))
        return {
            "sentence_cosine": 1 - distance.cosine(u, v),
            "sentence_cityblock": distance.cityblock(u, v),
            "sentence_chebyshev": distance.chebyshev(u, v),
        }

    check(features(["sentence"], pairs), pairs, expected)


def test_counts_worked_out_by_hand():
    pair = ("Why is My printer not printing 2 pages?", "Why can printer print 3 or two pages?? How")
    row = features(["length", "token", "fuzzy"], [pair], corpus=[*pair, "printer pages", "printer pages print"]).iloc[0]
    expected = {
        "characters_min": 39, "characters_difference": 3, "tokens_mean": 8.5, "words_min": 4, "words_max": 5,
        "capitalised_max": 2, "question_marks_difference": 1, "question_words_shared": 1,
        "question_words_unshared_max": 1, "negations_unshared_max": 1, "negations_unshared_min": 0,
        "numbers_shared": 0, "numbers_unshared_min": 1, "numbers_unshared_max": 2, "rare_shared": 0,
        "rare_unshared_min": 2, "rare_unshared_max": 3, "common_prefix": 4, "common_suffix": 0, "syllable_ratio": 1,
    }  # fmt: skip
    assert row[list(expected)].to_dict() == expected
