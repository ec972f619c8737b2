import gzip
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.fasttext import save_facebook_model
from safetensors import safe_open

from qdup_spark.config import load_config
from qdup_spark.errors import UserError
from qdup_spark.resources import digest
from qdup_spark.text.encoder.source import ModelSource
from qdup_spark.text.vectors import VECTORS, train_vectors

GLOVE = Path(__file__).parents[3] / "shared" / "data" / "vectors" / "glove.6B.50d.top30k.txt.gz"
SENTENCES = [["reset", "my", "password"], ["my", "printer", "café", "密码"], ["42", "printer"]] * 5
WORDS = sorted({word for sentence in SENTENCES for word in sentence})


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QDUP_CACHE", str(tmp_path / "cache"))


def fetch(path=None):
    return VECTORS.fetch(load_config(overrides={"vectors.path": path and str(path)}))


def vectors_of(path=None):
    return VECTORS.load(fetch(path))


def test_by_default_a_word_is_the_sum_of_its_pieces(monkeypatch):
    model = ModelSource.parse(load_config().sentence.model).folder()
    pieces = (model / "vocab.txt").read_text(encoding="utf-8").split("\n")
    with safe_open(model / "model.safetensors", "numpy") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    expected = [sum(table[pieces.index(piece)] for piece in word) for word in (["king"], ["token", "##izer"])]
    fetch()
    monkeypatch.setattr(ModelSource, "folder", None)  # Cached from here on.
    vectors = vectors_of()
    found = vectors.lookup(["king", "tokenizer", "😀", "", "x" * 100_000, "\ud800"])
    assert found.dtype == np.float32 and not found[2:].any()
    np.testing.assert_allclose(found[:2], expected, atol=0.004)
    np.testing.assert_array_equal(vectors.lookup(["tokenizer"])[0], found[1])
    assert vectors.lookup([]).shape == (0, 384)


WRITERS = {
    "word2vec text": lambda model, path: model.wv.save_word2vec_format(path),
    "word2vec binary": lambda model, path: model.wv.save_word2vec_format(path, binary=True),
    "glove": lambda model, path: model.wv.save_word2vec_format(path, write_header=False),
    "gensim vectors": lambda model, path: model.wv.save(path, sep_limit=0),
    "gensim model": lambda model, path: model.save(path),
    "fasttext binary": save_facebook_model,
}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("layout", WRITERS)
def test_reads_what_gensim_writes(tmp_path, layout, suffix):
    options = {"sentences": SENTENCES, "vector_size": 7, "min_count": 1, "workers": 1}
    model = FastText(bucket=50, **options) if "fasttext" in layout else Word2Vec(**options)
    path = tmp_path / f"my [vectors]{suffix}"
    WRITERS[layout](model, str(path))
    found = vectors_of(path).lookup([*WORDS, "absent"])
    np.testing.assert_allclose(found[:-1], model.wv[WORDS], atol=1e-7)
    assert not found[-1].any()


@pytest.mark.skipif(not GLOVE.exists(), reason="needs the GloVe sample in ../shared")
def test_real_glove_equals_gensims_reading():
    expected = KeyedVectors.load_word2vec_format(GLOVE, no_header=True)
    words = [word for word in expected.index_to_key if word.isascii()]
    np.testing.assert_array_equal(vectors_of(GLOVE).lookup(words), expected[words])


def test_reads_a_spacy_folder(tmp_path):
    nlp = pytest.importorskip("spacy").blank("en")
    expected = {"king": [1, 2], "Paris": [3, 4], "agent": [5, 6]}  # "agent" is one of spaCy's unhashed symbols.
    for word, vector in expected.items():
        nlp.vocab.set_vector(word, np.array(vector, np.float32))
    nlp.to_disk(tmp_path / "model")
    for folder in tmp_path / "model", tmp_path:
        assert vectors_of(folder).lookup(["king", "paris", "agent"]).tolist() == list(expected.values())


def test_folds_words_and_prefers_the_lower_case_entry_then_the_first(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("\ufeffApple 1 1\r\napple 2 2 \r\n\nNASA 3 3\nNasa 4 4\nStraße 5 5\n. . . 6 6\nﬁle 7 7\n", "utf-8")
    folder = fetch(path)
    assert VECTORS.load(folder).lookup(["apple", "nasa", "strasse", ". . .", "file"])[:, 0].tolist() == [2, 3, 5, 6, 7]
    assert not any(b"apple" in file.read_bytes() for file in folder.iterdir())


def test_a_rewritten_file_is_converted_again(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("a 1 2\n")
    first = fetch(path)
    assert fetch(path) == first
    path.write_text("a 3 4\n")
    assert vectors_of(path).lookup(["a"]).tolist() == [[3, 4]] and digest(fetch(path)) != digest(first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no vectors"),
        (b"id,question1,question2\n1,a,b\n", "not a word followed by"),
        (b"a 1 2 3\nb 1\n", "not a word followed by"),
        (b"a 1 two\n", "could not convert"),
        (b"a 1 nan\n", "not finite"),
        (b"3 2\na 1 2\n", "2 words early"),
        (b"2 2\na \x00\x00\x80\x3f\x00\x00\x80\x3fb \x00", "ends early"),
        (gzip.compress(b"a 1 2\n" * 1000, mtime=0)[:-20], "ended before"),
        (pickle.dumps({"a": 1}), "not of gensim"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_a_user_error(tmp_path, content, cause):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        fetch(tmp_path / "vectors")
    assert not list((tmp_path / "cache" / "vectors").iterdir())


def test_a_wrong_path_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        fetch(tmp_path / "missing.bin")
    with pytest.raises(UserError, match="0 spaCy models"):
        fetch(tmp_path)


def test_training_is_the_same_in_another_process(tmp_path):
    script = f"from qdup_spark.text.vectors import train_vectors; print(train_vectors({SENTENCES!a}, 3))"
    environment = os.environ | {"PYTHONHASHSEED": "7", "QDUP_CACHE": str(tmp_path / "other")}
    there = Path(subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip())
    assert digest(there) == digest(train_vectors(SENTENCES, 3)) != digest(train_vectors(SENTENCES, 4))


def test_training_puts_words_of_one_topic_together():
    rng = np.random.default_rng(0)
    topics = [[f"{topic}{word}" for word in range(20)] for topic in "abcde"]
    sentences = [rng.choice(topics[row % 5], 6).tolist() for row in range(1000)]
    one, same, other = VECTORS.load(train_vectors(sentences, 0)).lookup(["a0", "a1", "b0"])
    assert one @ same > 0.8 * np.linalg.norm(one) * np.linalg.norm(same) and one @ other < 0.2 * one @ same


@pytest.mark.parametrize("sentences", [[], [[]], [["one"]], [["one", "two"], []]])
def test_training_copes_with_tiny_input(sentences):
    found = VECTORS.load(train_vectors(sentences, 0)).lookup(["one", "absent"])
    assert np.isfinite(found).all() and found.any(axis=1).tolist() == [any(sentences), False]
