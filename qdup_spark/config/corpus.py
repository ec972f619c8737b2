"""Settings for finding the duplicates in a corpus."""

from typing import Annotated, Literal

from pydantic import Field

from qdup_spark.config.base import Names, Section
from qdup_spark.config.input import AsTyped
from qdup_spark.config.neural import NEURAL


class CorpusSettings(Section):
    text: Annotated[Names, AsTyped] = ()
    """The text's columns, by name or position from 1. Unset: `title` and `body`, or `question`, or `text`."""
    id: str | None = None
    """The column that identifies a row, or `none`. Unset: `id` or another usual header, if there is one."""
    within: str | None = None
    """Only rows with the same value in this column match. A row with no value stays alone."""
    strip_boilerplate: bool = True
    """Whether greetings, signatures and the fixed lines of templates are left out of the comparison."""


class DedupeSettings(Section):
    favour: Literal["precision", "recall"] | None = None
    """Chooses the threshold. Unset: as in `--previous`, or else `precision`."""
    threshold: float | None = Field(default=None, gt=0, lt=1)
    """The mean probability that two groups need to merge. Overrides `favour`."""
    neighbours: int = Field(default=15, ge=1, le=100)
    """The candidates of each question."""
    score_above: float = Field(default=0.7, ge=0, le=1)
    """Past 20,000 questions, a candidate is scored if its cosine reaches this, or it is among the three nearest."""
    review_pairs: int = Field(default=200, ge=1, le=5000)
    """The most pairs in `review.csv`."""
    shard_rows: int = Field(default=300_000, ge=1000)
    """About how many questions one task indexes. Each takes 1 kB."""
    task_pairs: int = Field(default=10_000_000, ge=100)
    """The most scored pairs that one task clusters. Each takes 150 bytes."""


class RerankSettings(Section):
    kind: Literal["xgboost", *NEURAL] = "xgboost"  # type: ignore[valid-type]
    """The learner that orders the candidates of `dedupe` and `search`."""
    questions: int = Field(default=60_000, ge=0)
    """How many training questions' nearest neighbours the reranker learns from. 0 trains no reranker."""
    fewest_labels: int = Field(default=5000, ge=0)
    """With fewer labelled pairs no `xgboost` reranker is trained: they leave too few duplicates among neighbours."""
