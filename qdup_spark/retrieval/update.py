"""Brings an earlier run's rows up to date with a new input, by id."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NullType

from qdup_spark.errors import UserError
from qdup_spark.io.corpus import CLUSTER_COLUMNS, ID, LINK, RAW, SCOPE, Corpus, as_id, require_distinct_ids
from qdup_spark.io.frames import as_text, column
from qdup_spark.matching.index import ROWS
from qdup_spark.retrieval.naming import EARLIER_ID, IS_EDITED
from qdup_spark.retrieval.result import Deduped
from qdup_spark.schema import SOURCE_ROW
from qdup_spark.spark import materialize, task_count

STORED_ROWS = {SOURCE_ROW: SOURCE_ROW, ID: "id", RAW: "question", SCOPE: "scope"}
"""The columns of the index's rows, and their names there."""


@dataclass(frozen=True)
class Rows:
    frame: DataFrame
    """As `Corpus.rows`, with `EARLIER_ID` and `IS_EDITED` in place of `LINK`."""
    count: int
    new: int
    edited: int = 0
    removed: int = 0


def first_rows(corpus: Corpus) -> Rows:
    added = {EARLIER_ID: F.lit(None).cast("long"), IS_EDITED: F.lit(False)}
    return Rows(corpus.rows.drop(LINK).withColumns(added), corpus.count, corpus.count)


def updated_rows(earlier: Deduped, corpus: Corpus | None, remove: DataFrame | None, full_export: bool) -> Rows:
    """`corpus` is None where nothing is new. `remove` has one column, of ids."""
    before = earlier.manifest
    own = earlier.clusters.withColumnRenamed("cluster_id", EARLIER_ID).drop(*CLUSTER_COLUMNS)
    stored = earlier.stored(ROWS).select(*STORED_ROWS.values()).toDF(*STORED_ROWS)
    require_distinct_ids(stored, "--previous needs a different id in each row of that run")
    rows = old = own.join(stored, SOURCE_ROW, "inner").withColumn(IS_EDITED, F.lit(False))
    if corpus and corpus.count:
        corpus.require_ids("--previous")
        was = old.select(ID, EARLIER_ID, F.struct(SOURCE_ROW, RAW, SCOPE).alias(LINK))
        given = corpus.rows.drop(LINK).join(was, ID, "left")
        is_same = F.col(f"{LINK}.{RAW}").eqNullSafe(F.col(RAW)) & F.col(f"{LINK}.{SCOPE}").eqNullSafe(F.col(SCOPE))
        number = F.coalesce(f"{LINK}.{SOURCE_ROW}", F.col(SOURCE_ROW) + before.last_number)
        given = given.withColumns({IS_EDITED: F.col(LINK).isNotNull() & ~is_same, SOURCE_ROW: number}).drop(LINK)
        given = given.select(*map(column, [*corpus.own_columns, SOURCE_ROW, ID, RAW, SCOPE, EARLIER_ID, IS_EDITED]))
        rows = given if full_export else _union(old.join(given.select(ID), ID, "anti"), given)
    elif full_export:
        raise UserError("The input is empty, so as a --full-export it would remove every row. Check the export.")
    if remove is not None:
        rows = rows.join(remove.toDF(ID).select(as_id(F.col(ID)).alias(ID)), ID, "anti")
    rows = materialize(rows.repartition(task_count(rows, before.counts.rows + (corpus.count if corpus else 0)), ID))
    count, known, edited = rows.agg(F.count("*"), F.count(EARLIER_ID), F.count_if(IS_EDITED)).collect()[0]
    return Rows(rows, count, count - known, edited, before.counts.rows - known)


def _union(old: DataFrame, new: DataFrame) -> DataFrame:
    """A column that one side lacks is null there, and one whose type has changed becomes text."""
    fields = [{field.name.lower(): field for field in frame.schema} for frame in (old, new)]
    names = {key: field.name for own in reversed(fields) for key, field in own.items()}
    order = list(dict.fromkeys([*fields[0], *fields[1]]))

    def aligned(frame: DataFrame, side: int) -> DataFrame:
        values = []
        for key in order:
            kinds, field = {own[key].dataType for own in fields if key in own} - {NullType()}, fields[side].get(key)
            value = column(field.name) if field else F.lit(None)
            values.append((as_text(value, field.dataType) if field and len(kinds) > 1 else value).alias(names[key]))
        return frame.select(*values)

    return aligned(old, 0).union(aligned(new, 1))
