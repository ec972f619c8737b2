"""Settings for reading users' tables."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from qdup_spark.config.base import Names, Section


def _as_typed(value: object) -> object:
    """Undoes YAML's reading of `yes`, `no`, `2` and paths as something other than text."""
    if isinstance(value, list | tuple):
        return [_as_typed(item) for item in value]
    if isinstance(value, bool):
        return "yes" if value else "no"
    return None if value is None else str(value)


AsTyped = BeforeValidator(_as_typed)


class InputSettings(Section):
    question1: Annotated[Names, AsTyped] = ()
    """The first question's columns, by name or position from 1. Several are joined. Unset: a usual header."""
    question2: Annotated[Names, AsTyped] = ()
    """The second question's columns."""
    label: str | None = None
    """The label's column, by name or position. `none` reads no labels. Unset: a usual header, if there is one."""
    positive: Annotated[Names, AsTyped] = ()
    """The labels that mean duplicate. Unset: `1`, `true`, `yes` and `duplicate`."""
    negative: Annotated[Names, AsTyped] = ()
    """The labels that mean not a duplicate. Needed only where there are several."""
    header: Annotated[Literal["auto", "yes", "no"], AsTyped] = "auto"
    """Whether the table has a row of column names. `auto` stops where it cannot tell."""
    sheet: str | None = None
    """The sheet of a workbook, by name or position. Needed where several are filled."""
    where: str | None = None
    """A SQL condition, such as `day >= '2027-01-01'`, that picks the rows of every `table:` input."""
    bad_rows: Annotated[str | None, AsTyped] = None
    """A CSV file to set malformed rows aside in. Unset: the first one stops the run."""
    encoding: str | None = None
    """The encoding of text files, such as `gbk`. Unset: UTF-8, UTF-16 or Windows-1252, whichever fits."""
    delimiter: str | None = None
    """The character between fields, `tab`, or `none` for one text a line. Unset: comma, semicolon, tab or bar."""
    quotes: Literal["auto", "doubled", "backslash", "bare"] = "auto"
    """How a quote stands in a field: `doubled` as in Excel, after a `backslash` as in Spark's CSV, or `bare`."""
    max_field_characters: int = Field(default=1_000_000, ge=1, le=100_000_000)
    """The hard limit on one field. A row with a longer one is malformed."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("no such encoding") from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, name: str | None) -> str | None:
        name = "\t" if name in ("tab", "\\t") else name
        if name not in (None, "none") and (len(name or "") != 1 or name in ('"', "\r", "\n")):
            raise ValueError("give one character, `tab` or `none`")
        return name
