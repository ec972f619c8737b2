"""Takes greetings, signatures and the fixed lines of templates out of a text, so that sharing them makes no match.

What is fixed is learnt from the corpus. A question that many people ask in the same words is frequent too, so
a text's opening and its questions go only where they look like part of a form.
"""

import re
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import regex
import xxhash
from pydantic import Field

from qdup_spark.manifest import Record
from qdup_spark.text.cleaning import drop_markup

FEWEST_REPEATS = 3
_BLOCK_END = re.compile(r"<(?:br\s*/?|/p|/div|/li|/tr|/h[1-6])>", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])")
_LABEL = re.compile(r"[^.?!:]{1,40}:(?=\s)")
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))(?: [\w.]+){0,3}?(?:[,!]\s*|[.:]?$)", re.I
)
_SIGN_OFF = re.compile(
    r"--|_{4,}|(?:sent from my|get outlook for) .{1,40}|"
    r"(?:(?:many |kind |best |warm |with ){0,3}(?:thanks|thank you|regards|wishes)"
    r"(?: (?:and|&) regards| in advance| a lot)?"
    r"|cheers|best|(?:yours )?(?:sincerely|faithfully))(?:[,.!]*|,(?: [^\s?]+){1,3})",
    re.IGNORECASE,
)
_SIGNATURE_SEGMENTS = 12
_LONG_WORDS = 10
_SAYS_SOMETHING = regex.compile(r"[\p{L}\p{N}\p{So}]")


class Level(IntEnum):
    """In how many of a corpus's different texts a segment stands."""

    OWN = 0
    REPEATED = 1
    COMMON = 2
    EVERYWHERE = 3

    @classmethod
    def of(cls, count: int, texts: int) -> "Level":
        return cls((count >= FEWEST_REPEATS) + (count >= max(5, texts / 100)) + (count >= max(5, texts / 10)))


class Segment(NamedTuple):
    text: str
    opens: bool

    @property
    def key(self) -> int:
        return xxhash.xxh3_64_intdigest(" ".join(self.text.casefold().split()).encode()) >> 1

    @property
    def asks(self) -> bool:
        return self.text.endswith(("?", "？"))

    @property
    def is_label(self) -> bool:
        return self.text.rstrip("*").endswith(":") or self.text.startswith("#")


def segments(text: str, titled: bool) -> tuple[list[Segment], bool]:
    """A text's sentences and labels, and whether a greeting or a signed ending was left out."""
    lines = drop_markup(_BLOCK_END.sub("\\g<0>\n", text) if "<" in text else text).splitlines()
    found: list[Segment] = []
    is_cut, opens = False, True
    for number, line in enumerate(lines):
        line, opens = line.strip(), opens or (titled and number == 1)
        if opens and (greeting := _GREETING.match(line)):
            line, is_cut = line[greeting.end() :], True
        label = "" if _SIGN_OFF.fullmatch(line) or not (match := _LABEL.match(line)) else match[0]
        for part in filter(None, map(str.strip, [label, *_SENTENCE_END.split(line[len(label) :])])):
            found.append(Segment(part, opens))
            opens &= found[-1].is_label
    end = len(found)
    for place in range(len(found) - 1, max(len(found) - _SIGNATURE_SEGMENTS, 0), -1):
        if found[place].asks:
            break
        # In the middle of a line, "Thanks." may be followed by more of the story.
        segment = found[place]
        if _SIGN_OFF.fullmatch(segment.text) and not segment.opens:
            end = place if place == len(found) - 1 or segment.text in map(str.strip, lines) else end
    return found[:end], is_cut or end < len(found)


class Boilerplate(Record):
    is_stripped: bool = True
    titled: bool = False
    """Whether a text's first line is a title."""
    keys: dict[Level, list[int]] = Field(default_factory=dict)
    examples: dict[str, int] = Field(default_factory=dict)
    """The most common segments, with the number of texts that hold each."""

    @cached_property
    def _levels(self) -> dict[int, Level]:
        return {key: level for level, keys in self.keys.items() for key in keys}

    def strip(self, text: str) -> str:
        """The text itself where there is nothing to take out, and nothing where it says nothing."""
        if self.is_stripped:
            found, is_cut = segments(text, self.titled)
            kept = self._own(found) if len(found) > 1 else found
            if is_cut or len(kept) < len(found):
                text = " ".join(segment.text for segment in kept)
        return text if _SAYS_SOMETHING.search(drop_markup(text)) else ""

    def _own(self, found: list[Segment]) -> list[Segment]:
        levels = [self._levels.get(segment.key, Level.OWN) for segment in found]
        ending = len(found)
        while levels[ending - 1] and not found[ending - 1].opens and not found[ending - 1].asks:
            ending -= 1
        if len(found) - ending > 1:  # One person's signature. A single line may be a pasted error message.
            found, levels = found[:ending], levels[:ending]
        has_own = min(levels) < Level.EVERYWHERE
        prompts = sum(level == Level.EVERYWHERE and after < Level.COMMON for level, after in pairwise(levels))

        def is_fixed(segment: Segment, level: Level) -> bool:
            if level < Level.COMMON or segment.is_label or not (segment.opens or segment.asks):
                return level >= Level.COMMON
            is_notice = not segment.asks and len(segment.text.split()) >= _LONG_WORDS
            return level == Level.EVERYWHERE and has_own and (prompts > 1 or is_notice)

        return [segment for segment, level in zip(found, levels, strict=True) if not is_fixed(segment, level)]
