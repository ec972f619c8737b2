"""What depends on the language: stop words, base forms, question words and negations."""

from collections.abc import Callable
from functools import cache

import Stemmer
import stop_words

from qdup_spark.config.text import TextSettings
from qdup_spark.errors import UserError, unknown
from qdup_spark.text.cleaning import chunk_tokens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUESTION_WORDS = _words("what which who whom whose when where why how")
NEGATIONS = _words("no not never none nobody nothing nowhere neither nor without")
NUMBER_WORDS = _words("zero two three four five six seven eight nine ten eleven twelve twenty hundred thousand million")

# Function words only. The library's English list has 1,300 entries, and would remove "best", "open" and "problem".
_ENGLISH_STOP_WORDS = QUESTION_WORDS | _words(
    """a an the this that these those some any each all both few more most other such own same
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers herself
    it its itself they them their theirs themselves am is are was were be been being have has had having do does did
    doing can could will would shall should and but or if because as so than then while until of at by for with about
    into through during between against to from in on again further once here there no nor not only too very just"""
)


@cache
def stop_list(language: str) -> frozenset[str]:
    if language == "english":
        return _ENGLISH_STOP_WORDS
    if language not in stop_words.AVAILABLE_LANGUAGES:
        return frozenset()
    cleaned = map(chunk_tokens, stop_words.get_stop_words(language))
    return frozenset(tokens[0] for tokens in cleaned if len(tokens) == 1)


@cache
def base_forms(settings: TextSettings) -> Callable[[list[str]], list[str]]:
    """The function from words to their stems or lemmas. Also the check that the language is known."""
    language = settings.language
    known = {"none", *Stemmer.algorithms(), *stop_words.AVAILABLE_LANGUAGES}
    if language not in known:
        raise unknown("text.language", language, known)
    if settings.base_form == "lemma":
        return _lemmatiser(language)
    if settings.base_form == "none" or language not in Stemmer.algorithms():
        return list
    stem: Callable[[list[str]], list[str]] = Stemmer.Stemmer(language, 0).stemWords
    return stem


def _lemmatiser(language: str) -> Callable[[list[str]], list[str]]:
    try:
        import simplemma
    except ImportError:
        raise UserError('text.base_form=lemma needs an extra: pip install ".[lemma]"') from None
    code = next((code for code, name in stop_words.LANGUAGE_MAPPING.items() if name == language), language)
    try:
        simplemma.lemmatize("a", lang=code)
    except ValueError:
        raise UserError(f"There are no lemmas for text.language={language}. Use text.base_form=stem.") from None
    return lambda words: [simplemma.lemmatize(word, lang=code).casefold() for word in words]
