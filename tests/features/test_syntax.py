import math
import sys

import numpy as np
import pytest

from qdup_spark.config import load_config
from qdup_spark.errors import UserError
from qdup_spark.features.syntax import DECAY, Tree
from qdup_spark.text.parser import MASKED_CHARACTERS, PARSER, mask_entities
from tests.features.helpers import features, random_pairs


@pytest.fixture(scope="module")
def parser():
    pytest.importorskip("en_core_web_sm")
    return PARSER.load(PARSER.fetch(load_config()))


def test_kernel_worked_out():
    spacy = pytest.importorskip("spacy")

    def tree(*words):
        marks = {"heads": [1, 1], "deps": ["nsubj", "ROOT"], "tags": ["NNS", "VBP"]}
        return Tree(spacy.tokens.Doc(spacy.vocab.Vocab(), list(words), **marks))

    # In common: VBP -> bark, nsubj -> NNS, and ROOT -> nsubj VBP with or without each of those two.
    assert tree("dogs", "bark").kernel(tree("seals", "bark")) == pytest.approx(2 * DECAY + DECAY * (1 + DECAY) ** 2)


def test_kernel_equals_the_papers_recursion(parser):
    def phrase(token):
        word = (token.tag_, token.lemma_.casefold())
        return token.dep_, [*map(phrase, token.lefts), word, *map(phrase, token.rights)]

    def nodes(node):
        return [node] if isinstance(node[1], str) else [node, *(low for child in node[1] for low in nodes(child))]

    def common(a, b):
        if isinstance(a[1], str) or isinstance(b[1], str):
            return DECAY * (a == b)
        if a[0] != b[0] or [child[0] for child in a[1]] != [child[0] for child in b[1]]:
            return 0
        return DECAY * math.prod(1 + common(x, y) for x, y in zip(a[1], b[1], strict=True))

    def kernel(*texts):
        left, right = ([node for part in parser(text).sents for node in nodes(phrase(part.root))] for text in texts)
        return sum(common(a, b) for a in left for b in right)

    pairs = [pair for pair in random_pairs(0, 25) if all(pair)]
    expected = [kernel(a, b) / math.sqrt(kernel(a, a) * kernel(b, b)) for a, b in pairs]
    np.testing.assert_allclose(features(["syntax"], pairs).tree_kernel, expected, rtol=1e-6)


def test_values_worked_out(parser):
    pairs = [
        ("Microsoft opened an office in France.", "Microsoft closed an office in Germany."),
        ("The printer stopped in 2020.", "The printers stop."),
        ("How do I reset it?", "How do I\n reset it?"),
        ("", "She lives in France."),
    ]
    found = features(["syntax"], pairs)
    # Shared, then unshared: entities, subjects, root verbs.
    expected = [[1, 1, 0, 2, 0, 2], [0, 1, 1, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]
    np.testing.assert_array_equal(found.drop(columns="tree_kernel"), expected)
    assert 0 < found.tree_kernel[0] < 1 and found.tree_kernel[2] == 1 and np.isnan(found.tree_kernel[3])


def test_neither_order_nor_batch_matters(parser):
    pairs = [*random_pairs(1, 40), ("the log of the job of " * 40_000, "! " * 100_000), ("😀", "如何重置密码")]
    together = features(["syntax"], pairs)
    np.testing.assert_array_equal(features(["syntax"], [pair[::-1] for pair in pairs[:-10:-1]]), together[:-10:-1])


def test_masks_names_but_not_amounts(parser):
    texts = ["Did Barack Obama visit France in 2009?", "", " " * MASKED_CHARACTERS + "I live in France."]
    assert mask_entities(parser, texts) == ["Did Person visit Place in 2009?", *texts[1:]]
    masked = features(["token"], [("I live in France.", "I live in Germany.")], {"text.mask_entities": True})
    assert masked.word_share[0] == features(["token"], [("I live in Place.",) * 2]).word_share[0]


def test_a_wrong_model_is_a_user_error(tmp_path):
    pytest.importorskip("spacy").blank("en").to_disk(tmp_path / "blank")
    with pytest.raises(UserError, match="spacy download xx_missing"):
        PARSER.fetch(load_config(overrides={"linguistics.parser": "xx_missing"}))
    with pytest.raises(UserError, match="needs a `parser`"):
        PARSER.fetch(load_config(overrides={"linguistics.parser": str(tmp_path / "blank")}))


def test_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(UserError, match=r"pip install \"\.\[syntax\]\".*spacy download"):
        PARSER.fetch(load_config())
