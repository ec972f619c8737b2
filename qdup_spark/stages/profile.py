"""From pairs of questions to their profile."""

from collections import Counter
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qdup_spark.config import Config
from qdup_spark.report.profile import DEGREE_BINS, LENGTH_BINS, Distribution, InputProfile, Profile
from qdup_spark.schema import HASH1, HASH2, LABEL, QUESTION1, QUESTION2
from qdup_spark.spark import in_parallel
from qdup_spark.stages.featurize import PairInput, read

# Bounds what is collected. Up to it, and so for every bin, the counts are exact.
_EXACT_UP_TO = 10_000


def profile(pairs: PairInput, config: Config | None = None) -> Profile:
    """Counts the pairs, questions and flaws of a DataFrame, or of several by name, in two passes."""
    pairs = read(pairs, config or Config())
    of_pairs, of_questions = in_parallel(
        pairs.rows.sparkSession, partial(_count_pairs, pairs.rows), partial(_count_questions, pairs.rows)
    )
    inputs = [
        InputProfile(name=item.name, pairs=item.rows, labelled=item.labelled, duplicates=item.duplicates)
        for item in pairs.inputs
    ]
    return Profile.model_validate({"inputs": inputs} | of_pairs | of_questions)


def _count_pairs(rows: DataFrame) -> dict[str, object]:
    has_text = F.col(HASH1).isNotNull() & F.col(HASH2).isNotNull()
    pair = F.least(HASH1, HASH2).alias("low"), F.greatest(HASH1, HASH2).alias("high"), has_text.alias("has_text")
    distinct = rows.groupBy(*pair).agg(F.count("*").alias("rows"), (F.min(LABEL) < F.max(LABEL)).alias("both_ways"))
    has_text, copies = F.col("has_text"), F.col("rows")
    counts = {
        "repeated_pairs": F.when(has_text, copies - 1),
        "contradictory_pairs": F.when(has_text & F.col("both_ways"), 1),
        "identical_pairs": F.when(has_text & (F.col("low") == F.col("high")), copies),
        "empty_pairs": F.when(~has_text, copies),
    }
    return (
        distinct.agg(*(F.sum(count.otherwise(0)).alias(name) for name, count in counts.items())).collect()[0].asDict()
    )


def _count_questions(rows: DataFrame) -> dict[str, object]:
    second = F.when(~F.col(HASH2).eqNullSafe(F.col(HASH1)), F.col(HASH2))  # A pair of one text counts once.
    sides = F.stack(F.lit(2), F.col(HASH1), F.length(QUESTION1), second, F.length(QUESTION2))
    questions = rows.select(sides.alias("hash", "length")).dropna().groupBy("hash", "length").count()
    measures = F.stack(F.lit(2), F.lit("length"), F.col("length").cast("long"), F.lit("degree"), F.col("count"))
    groups = (
        questions.select(measures.alias("measure", "value"))
        .groupBy("measure", F.least("value", F.lit(_EXACT_UP_TO)))
        .agg(F.max("value"), F.count("*"))
    )
    counts: dict[str, Counter[int]] = {"length": Counter(), "degree": Counter()}
    for measure, _, value, count in groups.collect():
        counts[measure][value] = count
    return {
        "questions": counts["degree"].total(),
        "repeated_questions": counts["degree"].total() - counts["degree"][1],
        "lengths": Distribution.of(counts["length"], LENGTH_BINS),
        "degrees": Distribution.of(counts["degree"], DEGREE_BINS),
    }
