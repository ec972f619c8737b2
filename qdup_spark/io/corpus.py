"""Reads a table of single questions: which columns hold the text, the id and the scope."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.config.corpus import CorpusSettings
from qdup_spark.errors import UserError
from qdup_spark.io.files import content_suffix
from qdup_spark.io.finding import input_files
from qdup_spark.io.frames import read_staged, require_plain
from qdup_spark.io.names import distinct, fill_blanks, find_column, listing, name_key, required_column
from qdup_spark.io.staging import StagedTable, rejecting, stage_table, stored_column
from qdup_spark.io.tables import open_table, overlong_cause
from qdup_spark.schema import SOURCE_ROW
from qdup_spark.spark import materialize, task_count
from qdup_spark.storage import Location, locate

ID, RAW, SCOPE, LINK = "_qdup_id", "_qdup_raw", "_qdup_scope", "_qdup_link"
CLUSTER_COLUMNS = ("cluster_id", "cluster_size", "canonical_question", "confidence")
_USUAL_TEXTS = [
    names.split()
    for names in """title body, question, text, subject body, subject description, title description,
    summary description, question_text, title, subject, body, description""".split(",")
]
"""In order of preference."""
_USUAL_IDS = ("id", "qid", "question_id", "ticket_id", "post_id", "issue_key", "ticket_number", "Ticket #")


@dataclass(frozen=True)
class CorpusLayout:
    """Columns by their index."""

    text: tuple[int, ...]
    id: int | None
    within: int | None
    link: int | None

    @classmethod
    def choose(cls, table: str, names: Sequence[str], settings: CorpusSettings, link: str | None) -> "CorpusLayout":
        keys = set(map(name_key, names))
        usual = next((found for found in _USUAL_TEXTS if keys >= set(map(name_key, found))), ["1"] * (len(names) == 1))
        if not (wanted := settings.text or usual):
            raise UserError(
                f"{table}: cannot tell which column holds the text. Its columns are {listing(names)}. "
                "Name it, or several, with --text."
            )
        text = tuple(required_column(table, names, name, "--text") for name in wanted)
        usual_ids = (place for name in _USUAL_IDS if (place := find_column(names, name, table)) not in (None, *text))
        named_id = None if settings.id in (None, "none") else required_column(table, names, settings.id or "", "--id")
        return cls(
            text=text,
            id=named_id if settings.id else next(usual_ids, None),
            within=required_column(table, names, settings.within, "--within") if settings.within else None,
            link=required_column(table, names, link, "--duplicate-of") if link else None,
        )


@dataclass(frozen=True)
class Corpus:
    name: str
    rows: DataFrame
    """The input's own columns, `source_row`, `ID`, `RAW`, `SCOPE` and `LINK`. Materialised."""
    count: int
    columns: CorpusSettings
    """Those that were read, by name."""
    format: str | None = None
    """`csv` or `xlsx` for an input that people open in a spreadsheet."""

    @property
    def own_columns(self) -> list[str]:
        return [name for name in self.rows.columns if name not in (SOURCE_ROW, ID, RAW, SCOPE, LINK)]

    def require_ids(self, purpose: str) -> None:
        if self.columns.id is None:
            raise UserError(
                f"{self.name} has no id column, which {purpose} needs. Give --id one of: {listing(self.own_columns)}."
            )
        require_distinct_ids(self.rows, f"{self.name}: {purpose} needs a different '{self.columns.id}' in each row")


def require_distinct_ids(rows: DataFrame, need: str) -> None:
    faults = rows.groupBy(ID).count().where(F.col(ID).isNull() | (F.col("count") > 1)).orderBy(ID).limit(1)
    for value, count in faults.collect():
        found = f"{count:,} have none" if value is None else f"{count:,} have '{value[:60]}'"
        raise UserError(f"{need}, but {found}. Correct that, or name another column with --id.")


@dataclass(frozen=True)
class StagedCorpus:
    path: str
    table: StagedTable
    layout: CorpusLayout
    format: str | None
    set_aside: int

    def read(self, spark: SparkSession, config: Config) -> Corpus:
        frame, names, count = read_staged(spark, self.table), self.table.names, self.table.rows
        rows = _corpus_rows(frame.repartition(task_count(frame, count), SOURCE_ROW), names, self.layout)
        return Corpus(self.path, materialize(rows), count, _named(names, self.layout, config), self.format)


def stage_corpus(path: str, config: Config, scratch: Location, link: str | None = None) -> StagedCorpus:
    """Reads the input to its end, with no Spark. `scratch` must last until `read`."""
    settings = config.corpus
    named = [*settings.text, *filter(None, (settings.id, settings.within, link))]
    with rejecting(config.input, [path], scratch) as reject:
        expected = [*(name for names in _USUAL_TEXTS for name in names), *_USUAL_IDS, *named]
        table = open_table(path, config.input, expected, reject, scratch)
        layout = CorpusLayout.choose(path, table.names, settings, link)
        staged = stage_table(table, scratch)
    table.require_rows(staged.rows)
    is_workbook = not table.parquet and content_suffix(input_files(locate(path))[0]) in (".xlsx", ".xlsm")
    sheet = None if table.parquet else "xlsx" if is_workbook else "csv"
    return StagedCorpus(path, staged, layout, sheet, table.set_aside)


def as_corpus(frame: DataFrame | Corpus, config: Config, link: str | None = None) -> Corpus:
    if isinstance(frame, Corpus):
        return frame
    if not isinstance(frame, DataFrame):
        raise UserError("Questions must be a Spark DataFrame. For a pandas one, pass spark.createDataFrame(frame).")
    name, names = "The input", fill_blanks(frame.columns)
    layout = CorpusLayout.choose(name, names, config.corpus, link)
    frame = frame.toDF(*map(stored_column, range(len(names))))
    rows = materialize(_corpus_rows(frame.withColumn(SOURCE_ROW, F.monotonically_increasing_id() + 1), names, layout))
    count, longest = rows.agg(F.count("*"), F.max(F.length(RAW))).collect()[0]
    if (longest or 0) > (limit := config.input.max_field_characters) * len(layout.text):
        raise UserError(f"{name}: {overlong_cause(names[layout.text[-1]], limit)}.")
    return Corpus(name, rows, count, _named(names, layout, config))


def as_id(value: Column) -> Column:
    """What `12`, ` #12` and a spreadsheet's `12.0` have in common. Null for a blank."""
    return F.nullif(F.regexp_replace(value.cast("string"), r"(?U)^\s*#?|(?<=\d)\.0\s*$|\s+$", ""), F.lit(""))


def _corpus_rows(frame: DataFrame, names: list[str], layout: CorpusLayout) -> DataFrame:
    def value(index: int | None) -> Column:
        if index is not None:
            require_plain(f"'{names[index]}'", frame.schema[index].dataType)
        return (F.lit(None) if index is None else F.col(stored_column(index))).cast("string")

    *titles, last = (F.coalesce(value(index), F.lit("")) for index in layout.text)
    text = F.concat_ws("\n", *(F.regexp_replace(title, r"\R", " ") for title in titles), last)
    scope = F.nullif(F.regexp_replace(value(layout.within), r"(?U)^\s+|\s+$", ""), F.lit(""))
    ours = {
        SOURCE_ROW: F.col(SOURCE_ROW),
        ID: as_id(value(layout.id)),
        RAW: text,
        SCOPE: F.lit("") if layout.within is None else scope,
        LINK: value(layout.link),
    }
    taken = [*ours, *CLUSTER_COLUMNS]
    own = distinct([f"input_{name}" if name.lower() in taken else name for name in names], taken)
    return frame.select(*map(stored_column, range(len(names))), *ours.values()).toDF(*own, *ours)


def _named(names: list[str], layout: CorpusLayout, config: Config) -> CorpusSettings:
    found = {
        "text": tuple(names[index] for index in layout.text),
        "id": None if layout.id is None else names[layout.id],
        "within": None if layout.within is None else names[layout.within],
    }
    return config.corpus.model_copy(update=found)
