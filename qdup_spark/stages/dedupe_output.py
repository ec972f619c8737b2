"""Writes what `dedupe` found."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.io.corpus import CLUSTER_COLUMNS
from qdup_spark.io.csv_output import write_csv, write_pandas_csv
from qdup_spark.io.frames import PLAIN_PARQUET, column, write_parquet
from qdup_spark.io.workbook_output import MOST_ROWS, write_workbook
from qdup_spark.matching.cells import Cells, cells_to_bytes
from qdup_spark.matching.index import CANDIDATES, CENTRES, INDEX, LABELS, QUESTIONS, ROWS, SCORER_FOLDER, IndexManifest
from qdup_spark.report.clusters import render_clusters
from qdup_spark.retrieval.naming import EARLIER_ID, IS_EDITED
from qdup_spark.retrieval.questions import CLEAN, KEY
from qdup_spark.retrieval.result import CLUSTERS, KIND, MERGES, PAIRS
from qdup_spark.retrieval.review import LABELS_SCHEMA
from qdup_spark.retrieval.scoring import SCORE
from qdup_spark.retrieval.update import STORED_ROWS
from qdup_spark.schema import PROBABILITY, QUESTION1, QUESTION2, SOURCE_ROW
from qdup_spark.spark import in_parallel
from qdup_spark.storage import Location, publishing, put, scratch_beside

EDITABLE = "*.*s[vx]"
"""CSV, TSV and Excel files, which people work in."""
REVIEW, REPORT = "review.csv", "report.html"
_QUOTED_CHARACTERS = 400


@dataclass(frozen=True)
class Findings:
    manifest: IndexManifest
    rows: DataFrame
    pairs: DataFrame
    merges: DataFrame
    questions: DataFrame
    candidates: DataFrame
    labels: pd.DataFrame
    review: pd.DataFrame


def publish_findings(findings: Findings, scorer: Path, cells: Cells | None, output: str | Location) -> None:
    rows, manifest, spark = findings.rows, findings.manifest, findings.rows.sparkSession
    ours = {*STORED_ROWS, *CLUSTER_COLUMNS, KEY, CLEAN, EARLIER_ID, IS_EDITED}
    clusters = rows.select(*(column(name) for name in rows.columns if name not in ours), *CLUSTER_COLUMNS, SOURCE_ROW)
    tables = {
        CLUSTERS: clusters,
        PAIRS: _readable_pairs(findings.pairs, findings.questions),
        MERGES: findings.merges.coalesce(1),
        f"{INDEX}/{ROWS}": rows.select(*STORED_ROWS).toDF(*STORED_ROWS.values()),
        f"{INDEX}/{QUESTIONS}": findings.questions.withColumn("question", F.nullif("question", "text")),
        f"{INDEX}/{CANDIDATES}": findings.candidates,
        f"{INDEX}/{LABELS}": spark.createDataFrame(findings.labels.to_numpy().tolist(), LABELS_SCHEMA).coalesce(1),
    }
    with publishing(output, KIND, editable=EDITABLE) as draft, scratch_beside(output) as scratch:

        def write_tables() -> None:
            for name, frame in tables.items():
                write_parquet(frame, draft / name, **PLAIN_PARQUET)

        def write_for_people() -> None:
            write_pandas_csv([findings.review], draft / REVIEW, in_draft=True)
            (draft / REPORT).write_text(render_clusters(rows, manifest), encoding="utf-8")
            if manifest.sheet:
                is_workbook = manifest.sheet == "xlsx" and manifest.counts.rows <= MOST_ROWS
                _write_sheet(clusters, draft / f"{CLUSTERS}.{'xlsx' if is_workbook else 'csv'}", scratch)

        in_parallel(spark, write_tables, write_for_people)
        put(scorer, draft / INDEX / SCORER_FOLDER)
        (draft / INDEX / CENTRES).write_bytes(cells_to_bytes(cells))
        manifest.write(draft / INDEX)


def _readable_pairs(pairs: DataFrame, questions: DataFrame) -> DataFrame:
    shown = questions.select("key", "id", F.substring("question", 1, _QUOTED_CHARACTERS))
    for side, own_id, text in (("other", "id2", QUESTION2), ("asker", "id1", QUESTION1)):
        pairs = pairs.join(shown.toDF(side, own_id, text), side, "inner")
    return pairs.select("id1", "id2", QUESTION1, QUESTION2, "cosine", SCORE, PROBABILITY, "same_cluster")


def _write_sheet(clusters: DataFrame, path: Location, scratch: Location) -> None:
    order = {"_qdup_size": -F.col("cluster_size"), "_qdup_cluster": F.col("cluster_id")}
    rows = clusters.withColumns(order | {"confidence": F.round(F.col("confidence").cast("double"), 3)})
    if path.suffix == ".xlsx":
        write_workbook(rows, path, scratch, [*order, SOURCE_ROW])
    else:
        write_csv(rows, path, scratch, [*order, SOURCE_ROW], in_draft=True)
