"""From raw text to tokens.

Markup is handled per text. All else is decided per chunk (a run without white space), so a chunk is cleaned once.
"""

import html
import re
import unicodedata
from decimal import Decimal

import regex

_ELEMENTS = (
    "a|abbr|b|big|blockquote|body|br|center|cite|code|dd|del|div|dl|dt|em|font|h[1-6]|head|hr|html|i|img|ins|kbd|li|"
    "meta|ol|p|pre|s|small|span|strike|strong|sub|sup|table|tbody|td|tfoot|th|thead|tr|tt|u|ul"
)
_TAG = re.compile(rf"<(/?)({_ELEMENTS})(\s+[\w:-]+\s*=[^<>]*|\s*/?)>|<!--[^<>]*-->", re.IGNORECASE)
_NEVER_CLOSED = {"br", "hr"}
_ENTITY = re.compile(r"&#?\w{1,32};")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(
    rf"""
    [[{_UNSPACED}]&&\p{{L}}]\p{{M}}*                # With no spaces to go by, a character is a token.
    | [a-z]\+\+ | [a-z]\#(?!\w)
    | \d+(?:\.\d+)+
    | [[\p{{L}}\p{{N}}]--[[{_UNSPACED}]&&\p{{L}}]][[\p{{L}}\p{{N}}\p{{M}}]--[[{_UNSPACED}]&&\p{{L}}]]*
    | [%+=\p{{Sc}}]
    | (?=\p{{So}})\X                                # An emoji with its modifiers.
    """,
    regex.VERBOSE | regex.VERSION1,
)
# Soft hyphens, direction marks, variation selectors, and Arabic's optional vowel marks and stretching.
_DECORATION = regex.compile(r"[[\p{Cf}--\u200d]\ufe0e\ufe0f\u064b-\u0652\u0640]", regex.VERSION1)
_APOSTROPHES = str.maketrans("’‘´`ʼ", "'''''")
_FOREIGN_DIGIT = re.compile(r"(?![0-9])\d")
_GROUPED_NUMBER = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{2,3}){0,6},\d{3}(?!\d)")
_THOUSANDS = re.compile(r"(?<![\w.])(\d{1,9}(?:\.\d{1,3})?)k\b")

_CONTRACTIONS = {
    "can't": "can not", "cannot": "can not", "won't": "will not", "shan't": "shall not", "ain't": "is not",
    "let's": "let us", "n't": " not", "'re": " are", "'ve": " have", "'ll": " will", "'d": " would", "'m": " am",
    "'s": "",
    **{f"{word}'s": f"{word} is" for word in
       ("it", "he", "she", "that", "there", "here", "what", "who", "where", "when", "why", "how")},
}  # fmt: skip
_CONTRACTION = re.compile(
    "|".join(rf"(?<=\w){form}\b" if form[0] == "'" or form == "n't" else rf"\b{form}\b" for form in _CONTRACTIONS)
)
_LONGEST_CACHED, _MOST_CACHED = 40, 1 << 18


def drop_markup(text: str) -> str:
    """Drops HTML tags and decodes entities. A lone `<div>` or `List<B>` is what the question is about, and stays."""
    if "<" in text:
        markup = _NEVER_CLOSED | {tag[2].lower() for tag in _TAG.finditer(text) if tag[1]}
        text = _TAG.sub(lambda tag: " " if not tag[2] or tag[3] or tag[2].lower() in markup else tag[0], text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


class _TokenCache(dict[str, tuple[str, ...]]):
    """Unlike a function around `lru_cache`, it runs no Python for a chunk that it has."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = _tokens(chunk)
        if len(self) >= _MOST_CACHED:
            self.clear()
        if len(chunk) <= _LONGEST_CACHED:
            self[chunk] = tokens
        return tokens


chunk_tokens = _TokenCache().__getitem__


def _tokens(chunk: str) -> tuple[str, ...]:
    if not chunk.isascii():
        chunk = _DECORATION.sub("", unicodedata.normalize("NFKC", chunk.translate(_APOSTROPHES)))
        chunk = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), chunk)
    chunk = chunk.casefold()
    word = chunk.rstrip("?.,")
    if word.isascii() and word.isalpha() and word not in _CONTRACTIONS:
        return (word,)
    chunk = _CONTRACTION.sub(lambda form: _CONTRACTIONS[form[0]], chunk.replace("`", "'"))
    chunk = _GROUPED_NUMBER.sub(lambda number: number[0].replace(",", ""), chunk)
    chunk = _THOUSANDS.sub(lambda number: str(int(Decimal(number[1]) * 1000)), chunk)
    return tuple(_TOKEN.findall(chunk))
