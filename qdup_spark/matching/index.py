"""What `dedupe` stores for `search` and for the next run."""

from qdup_spark.config.corpus import CorpusSettings
from qdup_spark.manifest import Manifest, Record
from qdup_spark.matching.adjustment import Adjustment
from qdup_spark.matching.boilerplate import Boilerplate

INDEX = "index"
QUESTIONS, ROWS, CANDIDATES, LABELS = "questions", "rows", "candidates", "labels"
SCORER_FOLDER, CENTRES = "scorer", "centres.safetensors"
SEARCH_CANDIDATES = 20
"""How many more neighbours a search reranks than it shows."""


class Counts(Record):
    rows: int
    empty: int
    """Rows with nothing to compare, which stay alone."""
    questions: int
    """Different texts, once case, spacing and boilerplate are left aside."""
    unreadable: int
    """Questions that are compared by their spelling, as the encoder does not know their words."""
    candidates: int
    scored: int
    """Candidates that this run scored."""
    clusters: int
    """Of two rows or more."""
    clustered: int
    """Rows in those."""
    largest: int
    new: int
    edited: int
    removed: int
    merged: int
    """Clusters of the previous run that are now part of another."""
    labels: int


class IndexManifest(Manifest):
    FILE = "index.json"
    WHAT = "an index. Make one with `qdup dedupe`"

    columns: CorpusSettings
    """The columns that were read, by name."""
    boilerplate: Boilerplate
    adjustment: Adjustment
    favour: str | None
    """None where the threshold was given."""
    threshold: float
    scoring_key: str
    """Stands for the scorer and the settings that the candidates were found with."""
    questions_key: str
    last_number: int
    """No row number or cluster id so far is higher."""
    sheet: str | None
    """`csv` or `xlsx`, where the clusters are written for a spreadsheet too."""
    counts: Counts
