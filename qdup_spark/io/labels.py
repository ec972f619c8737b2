"""Reads the values of a label column as 1, 0 or unlabelled."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from qdup_spark.config.input import InputSettings

_SYNONYMS = {
    **dict.fromkeys(["true", "yes", "y", "t"], "1"),
    **dict.fromkeys(["false", "no", "n", "f"], "0"),
}
_USUAL_POSITIVE = {"1", "duplicate"}
_USUAL_NEGATIVE = {"0", "non duplicate", "not duplicate", "nonduplicate"}


class NotALabel(Exception):
    """The message gives the cause and the fix."""


class AmbiguousLabels(NotALabel):
    """No one row is at fault, so none can be set aside."""


def _key(value: object) -> str:
    """What `1`, `1.0`, ` TRUE` and `Yes` have in common. Empty for no label."""
    text = "" if value is None or value != value else str(value).strip().casefold()
    with suppress(ValueError):
        text = repr(float(text.replace(",", "."))).removesuffix(".0")
    text = re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text)
    return _SYNONYMS.get(text, text)


@dataclass
class Labels:
    """The label values met in one input, as the input spells them, and how many rows have them."""

    settings: InputSettings
    positives: set[object] = field(default_factory=set)
    negatives: set[object] = field(default_factory=set)
    labelled: int = 0
    duplicates: int = 0

    def read(self, value: object) -> int | None:
        key = _key(value)
        if not key:
            return None
        positive, negative = (set(map(_key, named)) for named in (self.settings.positive, self.settings.negative))
        if key in (positive or _USUAL_POSITIVE - negative):
            self.positives.add(value)
            return 1
        if positive and not negative:
            self._require_one_other(value)
        elif key not in (negative or _USUAL_NEGATIVE):
            raise NotALabel(
                f"'{str(value)[:60]}' is not a label. Use 1/0, true/false or yes/no, name the label of duplicates "
                "with --positive, or name another column with --label (`none` for no labels)"
            )
        self.negatives.add(value)
        return 0

    def count(self, value: object, rows: int) -> None:
        label = self.read(value)
        self.labelled += rows * (label is not None)
        self.duplicates += rows * (label == 1)

    def _require_one_other(self, value: object) -> None:
        """A third value may be a typo of the positive one, which must not pass as a negative."""
        other = next(iter(self.negatives), value)
        if _key(other) != _key(value):
            raise AmbiguousLabels(
                f"both '{str(other)[:60]}' and '{str(value)[:60]}' stand beside the positive label "
                f"'{', '.join(self.settings.positive)}'. Correct the label or --positive, "
                "or list the labels that mean not a duplicate with --set input.negative=A,B"
            )
