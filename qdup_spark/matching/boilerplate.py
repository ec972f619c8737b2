"""Takes greetings, signatures and the fixed lines of templates out of a text, so that sharing them makes no match.

What is fixed is learnt from the corpus. A question that many people ask in the same words is frequent too, so
a text's opening and its questions go only where they look like part of a form.
"""

import re
from enum import IntEnum
from functools import cached_property
from itertools import chain, pairwise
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
_NAMES = r"(?: (?-i:\p{Lu})[\w.'-]*){0,3}"
_GREETING = regex.compile(
    r"(?i)(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))"
    rf"(?: (?:all|there|team|support|everyone|folks|guys|sir|madam)){{0,2}}{_NAMES}?(?:[,!]\s*|[.:]?$)"
)
_SIGN_OFF = regex.compile(
    r"(?i)--|(?:sent from my|get outlook for)(?: \w+){1,3}\.?|"
    r"(?:(?:many |kind |best |warm |with ){0,3}(?:thanks|thank you|regards|wishes)"
    r"(?: (?:and|&) regards| in advance| a lot)?"
    rf"|cheers|best|(?:yours )?(?:sincerely|faithfully))(?:[.!]*|,{_NAMES})"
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

    def key(self, scope: str = "") -> int:
        """With a scope, for counting inside that scope alone."""
        return xxhash.xxh3_64_intdigest(f"{scope}\0{' '.join(self.text.casefold().split())}".encode()) >> 1

    @property
    def asks(self) -> bool:
        return self.text.endswith(("?", "？"))

    @property
    def is_notice(self) -> bool:
        return not self.asks and len(self.text.split()) >= _LONG_WORDS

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


def opening(found: list[Segment], titled: bool) -> int:
    """Stands for the body's first two sentences. Texts that share them count as one, or a complaint that was sent
    three times would pass for a signature."""
    body = [segment for segment in found[titled:] if not segment.is_label]
    return Segment(" ".join(segment.text for segment in body[:2]), True).key()


def _joined(kept: list[Segment]) -> str:
    """A body keeps its own line, or its first word would pass for a name inside the title's sentence."""
    gaps = ("\n" if part.opens and not before.is_label else " " for before, part in pairwise(kept))
    return "".join(gap + part.text for gap, part in zip(chain([""], gaps), kept, strict=False))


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

    def strip(self, text: str, scope: str = "") -> str:
        """The text itself where there is nothing to take out, and nothing where it says nothing."""
        if self.is_stripped:
            found, is_cut = segments(text, self.titled)
            kept = self._own(found, scope) if len(found) > 1 else found
            if is_cut or len(kept) < len(found):
                text = _joined(kept)
        return text if _SAYS_SOMETHING.search(drop_markup(text)) else ""

    def _own(self, found: list[Segment], scope: str) -> list[Segment]:
        levels = [max(self._levels.get(part.key(pool), Level.OWN) for pool in {"", scope}) for part in found]
        labels = sum(part.is_label and level >= Level.COMMON for part, level in zip(found, levels, strict=True))
        heads_notice = found[0].is_label and levels[1] == Level.EVERYWHERE and found[1].is_notice
        ending = len(found)
        while levels[ending - 1] and not found[ending - 1].opens and not found[ending - 1].asks:
            ending -= 1
        if len(found) - ending > 1:  # One person's signature. A single line may be a pasted error message.
            found, levels = found[:ending], levels[:ending]
        has_own = min(levels) < Level.EVERYWHERE
        prompts = sum(level == Level.EVERYWHERE and after < Level.COMMON for level, after in pairwise(levels))

        def is_fixed(segment: Segment, level: Level) -> bool:
            if segment.is_label:  # One alone, such as "Android:", may be all that tells two texts apart.
                return level >= Level.COMMON and (labels > 1 or heads_notice)
            if level < Level.COMMON or not (segment.opens or segment.asks):
                return level >= Level.COMMON
            return level == Level.EVERYWHERE and has_own and (prompts > 1 or segment.is_notice)

        return [segment for segment, level in zip(found, levels, strict=True) if not is_fixed(segment, level)]
