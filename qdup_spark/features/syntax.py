"""How alike the two questions' parses are, and whether they share entities, subjects and main verbs."""

import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family, ratio
from qdup_spark.text.parser import PARSER, named_entities, parse

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

DECAY = 0.4  # Each production in a fragment multiplies its weight by this, or whole-sentence matches would drown all.
_SUBJECT_LABELS = ("nsubj", "csubj", "sb")
_PARTS = {"entities": "Named entities", "subjects": "Grammatical subjects", "roots": "Root verbs"}


class Subtree(NamedTuple):
    production: tuple[str, ...]
    children: tuple[int, ...]
    """Places in the tree's `subtrees`."""


class Tree:
    """A dependency parse as a phrase tree: a word's phrase holds its dependants' phrases and its own tag, in order.

    Equal subtrees are kept once, with a count, so that a repetitive text is cheap. Children come before parents.
    """

    def __init__(self, doc: "Doc") -> None:
        self.subtrees: dict[Subtree, int] = {}
        self.counts: Counter[int] = Counter()
        self._by_production: dict[tuple[str, ...], list[tuple[int, tuple[int, ...]]]] = defaultdict(list)
        top_down = [token for token in doc if token.head.i == token.i]
        for token in top_down:
            top_down.extend(token.children)
        phrases: dict[int, tuple[str, int]] = {}
        for token in reversed(top_down):
            tag = token.tag_ or token.pos_
            head = (tag, self._add(Subtree(("word", tag, _lemma(token)), ())))
            parts = [*(phrases[left.i] for left in token.lefts), head, *(phrases[right.i] for right in token.rights)]
            labels, children = zip(*parts, strict=True)
            phrases[token.i] = (token.dep_, self._add(Subtree(("phrase", token.dep_, *labels), children)))

    def _add(self, subtree: Subtree) -> int:
        if subtree not in self.subtrees:
            self._by_production[subtree.production].append((len(self.subtrees), subtree.children))
        place = self.subtrees.setdefault(subtree, len(self.subtrees))
        self.counts[place] += 1
        return place

    def kernel(self, other: "Tree") -> float:
        """Collins and Duffy's weighted count of the fragments that both trees hold."""
        rooted_at: dict[tuple[int, int], float] = {}
        for (production, children), place in self.subtrees.items():
            for match, its_children in other._by_production.get(production, ()):
                below = (1 + rooted_at.get(pair, 0) for pair in zip(children, its_children, strict=True))
                rooted_at[place, match] = DECAY * math.prod(below)
        return sum(weight * self.counts[place] * other.counts[match] for (place, match), weight in rooted_at.items())


def _lemma(token: "Token") -> str:
    return (token.lemma_ or token.text).casefold()


def _parts(doc: "Doc") -> dict[str, set[str]]:
    return {
        "entities": {entity.text.casefold() for entity in named_entities(doc)},
        "subjects": {_lemma(token) for token in doc if token.dep_.startswith(_SUBJECT_LABELS)},
        "roots": {_lemma(token) for token in doc if token.dep_ == "ROOT" and token.pos_ in ("VERB", "AUX")},
    }


def compute(batch: PairBatch) -> Columns:
    limit = batch.config.text.prefix_characters
    trees, parts = [], []
    for doc in parse(batch.resources[PARSER], (" ".join(text.split())[:limit] for text in batch.texts)):
        trees.append(Tree(doc))
        parts.append(_parts(doc))
    left_norm, right_norm = batch.both(np.sqrt([tree.kernel(tree) for tree in trees]))
    kernels = np.array(list(map(Tree.kernel, *batch.both_lists(trees))), float)
    columns = {"tree_kernel": ratio(kernels, left_norm * right_norm)}
    for name in _PARTS:
        left, right = batch.both_lists([found[name] for found in parts])
        columns[f"shared_{name}"] = np.array([len(a & b) for a, b in zip(left, right, strict=True)])
        columns[f"unshared_{name}"] = np.array([len(a ^ b) for a, b in zip(left, right, strict=True)])
    return columns


FAMILY = Family(
    "syntax",
    {
        "tree_kernel": "Collins-Duffy kernel of the two parses, from 0 to 1",
        **{f"shared_{name}": f"{meaning} of both questions" for name, meaning in _PARTS.items()},
        **{f"unshared_{name}": f"{meaning} of one question only" for name, meaning in _PARTS.items()},
    },
    compute,
    needs=(PARSER,),
)
