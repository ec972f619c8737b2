"""Settings for cleaning and tokens."""

from typing import Literal

from pydantic import Field

from qdup_spark.config.base import Section


class TextSettings(Section):
    language: str = "english"
    """Chooses the stop words and the stemmer. `none` turns both off."""
    remove_stop_words: bool = True
    """Whether stop words are left out of a question's words."""
    base_form: Literal["stem", "lemma", "none"] = "stem"
    """What the `stem` family compares. `lemma` needs the `lemma` extra."""
    mask_numbers: bool = False
    """Replace every number by one token."""
    mask_entities: bool = False
    """Replace every named entity by its kind. Needs the `syntax` extra."""
    prefix_characters: int = Field(default=1000, ge=50, le=10_000)
    """How much of a cleaned question the quadratic and cubic kernels read. Longer rows are flagged `truncated`."""
