"""The rules that hold for every text family."""

import os
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from qdup_spark.config import load_config
from qdup_spark.errors import UserError
from qdup_spark.features.family import Family
from qdup_spark.features.featurizer import BATCH_CHARACTERS, bounded_slices
from qdup_spark.features.registry import available, load_families
from tests.features.helpers import ROOT, features, random_pairs, read_pairs

FAMILIES = load_config().families
ODD = ["", " ", "???", "n/a", "a", "手机坏了怎么办", "كيف أغير كلمة المرور", "👍🔥", "<p></p>", "x" * 5000, "\x00"]
PAIRS = [
    *read_pairs(ROOT / "examples" / "helpdesk_train.csv", 60),
    *random_pairs(5, count=60),
    *((a, b) for a in ODD for b in ODD),
]
CORPUS = [text for pair in PAIRS for text in pair]
SHOUTING = Family(
    "shouting",
    {"shouts": "Questions that end in an exclamation mark"},
    lambda batch: {"shouts": sum(batch.both(np.array([text.endswith("!") for text in batch.texts], int)))},
)


@pytest.fixture(scope="module")
def table():
    return features(FAMILIES, PAIRS, corpus=CORPUS)


def test_swapping_changes_nothing(table):
    swapped = features(FAMILIES, [(b, a) for a, b in PAIRS], corpus=CORPUS)
    pd.testing.assert_frame_equal(swapped, table, check_exact=True)


def test_the_batch_changes_nothing(table):
    rng = random.Random(0)
    for rows in [[0], [len(PAIRS) - 1], [120], *(rng.sample(range(len(PAIRS)), size) for size in (1, 2, 7, 90))]:
        alone = features(FAMILIES, [PAIRS[row] for row in rows], corpus=CORPUS)
        pd.testing.assert_frame_equal(alone, table.iloc[rows].reset_index(drop=True), check_exact=True)


def test_undefined_is_nan(table):
    assert (table.dtypes == np.float32).all()
    assert not np.isinf(table).any().any()
    blank = table.iloc[PAIRS.index(("", "a"))]
    assert blank[["cwc_min", "wmd", "vector_cosine", "sentence_cosine", "fuzz_ratio", "tfidf_cosine"]].isna().all()
    assert blank["tokens_max"] == 1


@pytest.mark.parametrize(
    ("text", "similar", "unrelated"),
    [
        ("手机坏了怎么办", "手机坏了怎么修", "今天天气很好"),
        ("كيف أغير كلمة المرور", "كيف يمكنني تغيير كلمة المرور", "أين أقرب مطعم"),
        ("👍🔥🎉", "🔥🎉", "😢💔"),
    ],
)
def test_other_scripts_get_meaningful_features(text, similar, unrelated):
    near, far = features(FAMILIES, [(text, similar), (text, unrelated)]).to_dict("records")
    for column in ("token_jaccard", "tfidf_cosine", "stem_share", "fuzz_ratio"):
        assert near[column] > far[column], column


def test_text_that_the_vectors_do_not_know_is_nan_not_alike():
    row = features(FAMILIES, [("🦩🦩", "🧿")]).iloc[0]
    assert row[["wmd", "vector_cosine", "sentence_cosine"]].isna().all()


def test_costly_kernels_read_a_prefix_and_cheap_ones_everything():
    start = " ".join(f"line{i} failed" for i in range(100))
    log = " ".join(f"w{i}" for i in range(100_000))
    row = features(load_config("classic").families, [(f"{start} {log}", f"{start} other")]).iloc[0]
    assert (row.fuzz_ratio, row.wmd, row.order_tau, row.stem_edit_distance) == (100, 0, 1, 0)
    assert row.tokens_max == 100_200


def test_batches_are_bounded_in_characters():
    texts = ["x" * (BATCH_CHARACTERS // 4)] * 5 + ["x" * BATCH_CHARACTERS, "y"]
    assert [(s.start, s.stop) for s in bounded_slices(texts, texts)] == [(0, 2), (2, 4), (4, 5), (5, 6), (6, 7)]


def test_a_family_from_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info" / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info" / "entry_points.txt").write_text(
        f"[qdup_spark.families]\nshouting = {__name__}:SHOUTING\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    available.cache_clear()
    try:
        assert features(["shouting"], [("a!", "b!"), ("a!", "c")]).shouts.tolist() == [2, 1]
    finally:
        available.cache_clear()


def test_a_family_by_its_import_path():
    assert features([f"{__name__}:SHOUTING"], [("a", "b!")]).shouts.tolist() == [1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["fuzy"], "Did you mean 'fuzzy'"),
        (["nowhere:X"], "cannot be imported"),
        (["wmd", "qdup_spark.features.wmd:FAMILY"], "twice"),
    ],
)
def test_bad_families_are_refused(names, message):
    with pytest.raises(UserError, match=message):
        load_families(names)


@pytest.mark.full
def test_freshly_compiled_kernels_equal_cached_ones(tmp_path):
    code = (
        "from tests.features.helpers import *; print(features(['wmd', 'word_vector'], random_pairs(0)).values.tolist())"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=env) for _ in range(2))
    assert fresh == cached
