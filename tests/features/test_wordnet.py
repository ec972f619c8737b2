import sys
import zipfile

import numpy as np
import pytest

from qdup_spark.config import load_config
from qdup_spark.errors import UserError
from qdup_spark.features.wordnet import SENSES, WORDNET, find_wordnet, open_wordnet
from qdup_spark.text.language import stop_list
from tests.features.helpers import features, quora_pairs, tokenize

NAN = np.nan


@pytest.fixture(scope="module")
def database():
    try:
        return find_wordnet(load_config())
    except UserError as error:
        pytest.skip(str(error))


def test_values_worked_out(database):
    cases = {
        ("geese running", "the goose ran"): [1, 1, 1, 1, 0],
        ("buy a car", "purchase an automobile"): [0, 1, 1, 1, 0],
        ("qzx oak", "qzx tree"): [0.5, 0.5, 1, 0, 0],
        ("hot tea", "cold tea"): [0.5, 0.5, 0.5, 0, 1],
        ("hot and cold", "cold and hot"): [1, 1, 1, NAN, 0],
        ("密码", "密室"): [0.5, 0.5, 0.5, 0, 0],
        ("what is it", "a printer"): [NAN] * 5,
        ("", ""): [NAN] * 5,
    }
    np.testing.assert_allclose(features(["wordnet"], list(cases)), list(cases.values()))


def test_reads_only_the_prefix(database):
    pair = ("tea " * 20 + "hot", "cold")
    assert features(["wordnet"], [pair]).has_antonym[0] == 1
    assert features(["wordnet"], [pair], {"text.prefix_characters": 50}).has_antonym[0] == 0


def test_equals_asking_nltk_word_by_word(database):
    pairs = quora_pairs(300)

    def meanings(word):
        lemmas = [(lemma, part) for part in "nvar" if (lemma := wordnet.morphy(word, part))]
        synsets = {sense.synset() for entry in lemmas for sense in wordnet.lemmas(*entry)[:SENSES]}
        parents = {parent for synset in synsets for parent in synset.hypernyms() + synset.instance_hypernyms()}
        own = {word, *(lemma for lemma, _ in lemmas)}
        return own, *(own | {synset.name() for synset in found} for found in (synsets, synsets | parents))

    def shares(pair):
        left, right = ([meanings(word) for word in set(tokenize(text)) - stop_list("english")] for text in pair)
        sides = [(word, right) for word in left] + [(word, left) for word in right]
        return [
            np.mean([any(word[k] & other[k] for other in side) for word, side in sides]) if left and right else NAN
            for k in range(3)
        ]

    with open_wordnet(database) as wordnet:
        expected = list(map(shares, pairs))
    found = features(["wordnet"], pairs)
    np.testing.assert_allclose(found[["lemma_share", "synonym_share", "hypernym_share"]], expected, rtol=1e-6)
    np.testing.assert_array_equal(features(["wordnet"], [pair[::-1] for pair in pairs[:50]]), found[:50])


def test_reads_a_zip_as_nltk_ships_it(tmp_path, monkeypatch):
    pytest.importorskip("nltk")
    monkeypatch.setenv("QDUP_CACHE", str(tmp_path))
    nouns = {
        "data.noun": "00000000 06 n 02 car 0 auto 0 000 | a vehicle\n",
        "index.noun": "auto n 1 0 1 0 00000000\ncar n 1 0 1 0 00000000\n",
    }
    with zipfile.ZipFile(tmp_path / "wordnet.zip", "w") as archive:
        for part in "noun", "verb", "adj", "adv":
            for name in f"data.{part}", f"index.{part}", f"{part}.exc":
                archive.writestr(f"wordnet/{name}", nouns.get(name, ""))
    found = features(["wordnet"], [("cars", "auto")], {"linguistics.wordnet": str(tmp_path / "wordnet.zip")})
    assert (found.lemma_share[0], found.synonym_share[0]) == (0, 1)
    with pytest.raises(UserError, match="no WordNet database"):
        WORDNET.fetch(load_config(overrides={"linguistics.wordnet": str(tmp_path)}))


def test_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk", None)
    with pytest.raises(UserError, match=r"pip install \"\.\[wordnet\]\".*nltk.downloader"):
        WORDNET.fetch(load_config())
