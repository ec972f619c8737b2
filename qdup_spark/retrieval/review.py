"""Chooses the pairs most worth labelling, and applies the labels that come back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from qdup_spark.errors import UserError
from qdup_spark.io.corpus import RAW, SCOPE
from qdup_spark.io.reviews import ORIGIN, PAIR, pair_code
from qdup_spark.matching.adjustment import Adjustment
from qdup_spark.matching.grouping import components, numbered
from qdup_spark.matching.scorer import EVIDENCE
from qdup_spark.progress import log
from qdup_spark.retrieval.neighbours import unordered
from qdup_spark.retrieval.questions import CLEAN, KEY
from qdup_spark.schema import HASH1, HASH2, LABEL, PROBABILITY, QUESTION1, QUESTION2
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import collect_arrow, draw

LABELS_SCHEMA = f"{HASH1} long, {HASH2} long, {LABEL} int, {ORIGIN} string"
_BANDS = 10
_SHOWN_CHARACTERS = 5000


@dataclass(frozen=True)
class Verdicts:
    pairs: DataFrame
    """`asker`, `other` and the label, for each labelled pair of questions that the corpus holds."""
    count: int
    adjustment: Adjustment


def _locate(labels: pd.DataFrame, rows: DataFrame) -> pd.DataFrame:
    """Adds the keys `asker` and `other`. A hash is of a text in one scope, as in review.csv, or of a text in any."""
    hashes = [(item,) for item in {*labels[HASH1].tolist(), *labels[HASH2].tolist()}]
    wanted = F.broadcast(rows.sparkSession.createDataFrame(hashes, "hash long"))
    both = F.explode(F.array(F.xxhash64(RAW), F.xxhash64(RAW, SCOPE))).alias("hash")
    texts = rows.where(F.col(KEY).isNotNull()).select(both, SCOPE, KEY)
    known = collect_arrow(texts.join(wanted, "hash", "semi").distinct()).to_pandas()
    found: pd.DataFrame = labels.merge(known.set_axis([HASH1, SCOPE, "asker"], axis=1))
    return found.merge(known.set_axis([HASH2, SCOPE, "other"], axis=1))


def part_by_labels(rows: DataFrame, labels: pd.DataFrame) -> DataFrame:
    """Where a label parts two texts that differ only in what is left out, both are compared as they were written."""
    different = labels[(labels[LABEL] == 0) & (labels[HASH1] != labels[HASH2])]
    if different.empty or (found := _locate(different, rows).query("asker == other")).empty:
        return rows
    hashes = [*found[HASH1].tolist(), *found[HASH2].tolist()]
    is_parted = F.col(KEY).isNotNull() & (F.xxhash64(RAW).isin(hashes) | F.xxhash64(RAW, SCOPE).isin(hashes))
    own = {CLEAN: F.col(RAW), KEY: F.xxhash64(F.lit("as written"), SCOPE, RAW)}
    return materialize(
        rows.withColumns({name: F.when(is_parted, new).otherwise(F.col(name)) for name, new in own.items()})
    )


def apply_labels(labels: pd.DataFrame, given: int, rows: DataFrame, candidates: DataFrame) -> Verdicts:
    """The last `given` labels are new. The others came from an earlier run, and their rows may have gone since."""
    spark, schema = rows.sparkSession, f"asker long, other long, {LABEL} int"
    if labels.empty:
        return Verdicts(spark.createDataFrame([], schema), 0, Adjustment())
    found = _locate(labels.assign(is_new=np.arange(len(labels)) >= len(labels) - given), rows)
    if lost := given - found.loc[found["is_new"], ORIGIN].nunique():
        if lost == given:
            raise UserError("No labelled pair is among these questions. Give the labels with the input they came from.")
        log.warning("%d labelled pairs are not among these questions, or were edited since.", lost)
    _check_consistent(found)
    found = found[found["asker"] != found["other"]]
    pairs = spark.createDataFrame(found[["asker", "other", LABEL]].to_numpy(np.int64).tolist(), schema)
    scored = candidates.where(F.col(EVIDENCE[0]).isNotNull()).select(*unordered(), "cosine", *EVIDENCE)
    judged = scored.join(F.broadcast(pairs.select(*unordered(), LABEL)), ["low", "high"], "inner")
    table = collect_arrow(judged).to_pandas().sort_values(["low", "high"])
    adjustment = Adjustment.fit(table[list(EVIDENCE)].to_numpy(), table["cosine"].to_numpy(), table[LABEL].to_numpy())
    return Verdicts(pairs, found[ORIGIN].nunique(), adjustment)


def _check_consistent(found: pd.DataFrame) -> None:
    keys, first, second = numbered(found["asker"].to_numpy(np.int64), found["other"].to_numpy(np.int64))
    is_same = found[LABEL].to_numpy() == 1
    joined = components(len(keys), first[is_same], second[is_same])
    for row in np.flatnonzero(~is_same & (joined[first] == joined[second])):
        linking = found[ORIGIN][is_same & (joined[first] == joined[first[row]])].head(5)
        why = "their texts are the same" if first[row] == second[row] else ""
        raise UserError(
            f"{found[ORIGIN].iloc[row]} says that two questions differ, but "
            f"{why or 'other labels make them duplicates: ' + '; '.join(linking)}. Correct the label."
        )


def choose_for_review(
    pairs: DataFrame, questions: DataFrame, verdicts: Verdicts, threshold: float, most: int, seed: int
) -> pd.DataFrame:
    """Draws from each band of probability, and most from those near the threshold, which show where it belongs.

    No question stands twice, so that the labels cover the most ground and cannot contradict each other.
    """
    unlabelled = pairs.select("*", *unordered()).join(verdicts.pairs.select(*unordered()), ["low", "high"], "anti")
    banded = unlabelled.withColumn("band", F.least(F.floor(F.col(PROBABILITY) * _BANDS), F.lit(_BANDS - 1)))
    turn = F.row_number().over(Window.partitionBy("band").orderBy(draw(F.xxhash64("low", "high"), seed)))
    drawn = collect_arrow(banded.withColumn("turn", turn).where(F.col("turn") <= 3 * most)).to_pandas()
    distance = ((drawn["band"] + 0.5) / _BANDS - threshold).abs()
    drawn["order"] = drawn["turn"] * (1 + (4 * distance) ** 2) + (drawn[PROBABILITY] < 0.05) * 1e6
    chosen: list[tuple[int, int, float]] = []
    used: set[int] = set()
    for row in drawn.sort_values(["order", "band"]).itertuples():
        if len(chosen) < most and used.isdisjoint(ends := (int(row.low), int(row.high))):
            chosen.append((*ends, row.probability))
            used.update(ends)
    shown = questions.where(F.col("key").isin(list(used))).select(
        "key", "id", "question", F.xxhash64("question", "scope")
    )
    about = {key: (own_id, text[:_SHOWN_CHARACTERS], code) for key, own_id, text, code in shown.collect()}
    lines = [
        (a[1], b[1], None, round(probability, 3), a[0], b[0], pair_code(a[2], b[2]))
        for a, b, probability in ((about[low], about[high], probability) for low, high, probability in chosen)
    ]
    return pd.DataFrame(lines, columns=[QUESTION1, QUESTION2, LABEL, PROBABILITY, "id1", "id2", PAIR])
