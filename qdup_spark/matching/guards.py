"""The differences that change a question and hardly move its embedding: numbers, names and negations."""

import numpy as np
import regex

from qdup_spark.features.batch import PairBatch
from qdup_spark.serving.examples import Matrix
from qdup_spark.text.language import NEGATIONS, NUMBER_WORDS
from qdup_spark.text.ragged import Bags
from qdup_spark.text.tokens import Tokenized

GUARDS = {
    "other_number": "each has a number that the other lacks",
    "extra_number": "one has a number that the other lacks",
    "other_name": "each has a name that the other lacks",
    "extra_name": "one has a name that the other lacks",
    "negated": "only one has a negation",
    "opposite": "they have opposite words, such as enable and disable",
}
_FEW_TOKENS = 4
# A capital inside a sentence, or inside a word.
_NAME = regex.compile(r"(?<=[^.?!:\s] )[\"'(]?\p{Lu}[\w+#]*|\b\w\p{Ll}*\p{Lu}[\w+#]*")
# The capital that opens a sentence says nothing, so a name is told from a verb ("Reset my", "Getting") by its grammar.
_SUBJECT = regex.compile(
    r"(?m)(?:^|(?<=[.?!:] ))[\"'(\[]?\p{Lu}[\w+#]++(?<!ing|ed|ly)"
    r"(?=[:\]]| (?!(?i:an?|the|my|our|your|this|that|these|some|all|i|me|us|it|you|to|of|up|out)\b))"
)
_OPPOSITES = [
    pair.split("/")
    for pair in """on/off enable/disable open/close add/remove install/uninstall import/export upload/download
    before/after increase/decrease gain/lose best/worst ascending/descending lock/unlock subscribe/unsubscribe
    minimum/maximum buy/sell start/stop show/hide advantages/disadvantages""".split()
]


def guards(batch: PairBatch) -> Matrix:
    """Each of `GUARDS` for each pair, from 0 to 1. Between texts that differ in much else, a guard means less."""
    texts, (_, left, right) = batch.tokenized, batch.token_overlap
    terms = texts.vocabulary.terms
    has_digit = np.fromiter((any(map(str.isdigit, term)) for term in terms), np.bool_, len(terms))
    numbers = [side.total(has_digit | texts.vocabulary.among(NUMBER_WORDS)) > 0 for side in (left, right)]
    named = _has_own(batch, _NAME)
    # Nearly every ticket opens with some noun, so one counts only against another name, where little else differs.
    subjects = _has_own(batch, _SUBJECT) if batch.config.text.language == "english" else named
    unshared = left.sizes + right.sizes
    has_swapped = (named[0] | subjects[0]) & (named[1] | subjects[1]) & (unshared <= _FEW_TOKENS)
    other_name = (named[0] & named[1]) | has_swapped
    negated = batch.both(texts.token_bags.total(texts.vocabulary.among(NEGATIONS)) > 0)
    columns = [numbers[0] & numbers[1], numbers[0] ^ numbers[1], other_name, (named[0] ^ named[1]) & ~other_name]
    strength = _FEW_TOKENS / np.maximum(unshared, _FEW_TOKENS)
    held = np.column_stack([*columns, negated[0] ^ negated[1], _opposed(batch)])
    weighted: Matrix = (held * strength[:, None]).astype(np.float32)
    return weighted


def _has_own(batch: PairBatch, pattern: regex.Pattern[str]) -> list[np.ndarray]:
    """For each side of each pair, whether the pattern finds a word in it that the other side lacks."""
    found, terms = _found(batch, pattern), len(batch.tokenized.vocabulary.terms)
    sides = zip(batch.token_overlap[1:], (batch.left, batch.right), strict=True)
    return [_intersects(unshared, found, texts, terms) for unshared, texts in sides]


def _found(batch: PairBatch, pattern: regex.Pattern[str]) -> Bags:
    """The words that the pattern finds in each text, less stop words, as ids in the batch's vocabulary."""
    vocabulary = batch.tokenized.vocabulary
    found = Tokenized([" ".join(pattern.findall(text)) for text in batch.texts], batch.config.text)
    places = {term: place for place, term in enumerate(vocabulary.terms)}
    ids = np.array([places.get(term, -1) for term in found.vocabulary.terms], np.int64)
    return found.tokens.keep(((ids >= 0) & ~found.is_stop)[found.tokens.values]).map(ids).bags()


def _intersects(unshared: Bags, names: Bags, texts: np.ndarray, terms: int) -> np.ndarray:
    """Per pair, whether one of a side's unshared tokens is a name in that side's text."""
    known = np.repeat(np.arange(len(names.sizes)), names.sizes) * terms + names.values
    pairs = np.repeat(np.arange(len(texts)), unshared.sizes)
    return np.bincount(pairs[np.isin(texts[pairs] * terms + unshared.values, known)], minlength=len(texts)) > 0


def _opposed(batch: PairBatch) -> np.ndarray:
    """Whether one side has a word of `_OPPOSITES` where the other has its opposite."""
    bits = {word: 1 << (2 * place + side) for place, pair in enumerate(_OPPOSITES) for side, word in enumerate(pair)}
    weights = np.array([bits.get(term, 0) for term in batch.tokenized.vocabulary.terms], np.float64)
    left, right = (side.total(weights).astype(np.int64) for side in batch.token_overlap[1:])
    evens = sum(1 << 2 * place for place in range(len(_OPPOSITES)))
    opposed: np.ndarray = ((left & right >> 1) | (right & left >> 1)) & evens > 0
    return opposed
