"""Chooses the columns that hold a pair's questions and its label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.names import find_column, listing, name_key, required_column

_SIDES = (("1", "2"), ("_a", "_b"), ("_left", "_right"))
_USUAL_QUESTIONS = [
    *(
        ([f"{stem}{left}" for stem in stems], [f"{stem}{right}" for stem in stems])
        for stems in (["question"], ["sentence"], ["text"], ["q"], ["title", "body"], ["title"])
        for left, right in _SIDES
    ),
    (["#1 String"], ["#2 String"]),
]
"""In order of preference."""
_USUAL_LABELS = ("is_duplicate", "label", "duplicate", "labels")
_NO_LABEL = "none"


@dataclass(frozen=True)
class Layout:
    """Columns by their index."""

    question1: tuple[int, ...]
    question2: tuple[int, ...]
    label: int | None

    @property
    def columns(self) -> tuple[int, ...]:
        return self.question1 + self.question2 + (() if self.label is None else (self.label,))


def expected_names(settings: InputSettings) -> list[str]:
    """The names that mark a row as the header of a table of pairs."""
    usual = [name for left, right in _USUAL_QUESTIONS for name in left + right]
    # Not the usual labels: `duplicate` is a label's value as often as its header.
    return [*usual, *settings.question1, *settings.question2, _named_label(settings) or ""]


class UnknownLayout(UserError):
    """The table has no usual header, and no option names its questions."""


def choose_layout(table: str, names: Sequence[str], settings: InputSettings) -> Layout:
    keys = set(map(name_key, names))
    usual = next((pair for pair in _USUAL_QUESTIONS if keys >= set(map(name_key, pair[0] + pair[1]))), ([], []))
    first, second = settings.question1 or usual[0], settings.question2 or usual[1]
    if not first or not second:
        hint = " If the fields were not split, name the delimiter: --set input.delimiter=X." if len(names) == 1 else ""
        raise UnknownLayout(
            f"{table}: cannot tell which columns hold the two questions. Its columns are {listing(names)}. "
            f"Name them, by name or position, with --question1 and --question2, and any label with --label.{hint}"
        )
    question1 = tuple(required_column(table, names, wanted, "--question1") for wanted in first)
    question2 = tuple(required_column(table, names, wanted, "--question2") for wanted in second)
    if question1 == question2:
        raise UserError(f"{table}: both questions are '{names[question1[0]]}'. Correct --question1 or --question2.")

    named = _named_label(settings)
    wanted_labels = [named] if named else [] if settings.label else _USUAL_LABELS
    label = next((found for name in wanted_labels if (found := find_column(names, name, table)) is not None), None)
    # In a test file with no label column, the label's position may be that of a question.
    return Layout(question1, question2, None if label in question1 + question2 else label)


def require_named_label(settings: InputSettings, tables: Mapping[str, tuple[Sequence[str], Layout]]) -> None:
    """One input may lack the label column that the user named; if all do, the name is wrong."""
    if _named_label(settings) and all(layout.label is None for _, layout in tables.values()):
        table, (names, _) = next(iter(tables.items()))
        raise UserError(
            f"{table} has no column '{settings.label}' beside the questions. Give --label one of: {listing(names)}."
        )


def _named_label(settings: InputSettings) -> str | None:
    return None if settings.label == _NO_LABEL else settings.label
