from pyspark.sql import SparkSession

from qdup_spark.report.profile import profile_lines
from qdup_spark.stages.profile import profile

LABELLED = "question1 string, question2 string, is_duplicate int"


def test_counts_every_flaw(spark: SparkSession) -> None:
    hub, long = "secret", "x" * 12_345
    train = [
        (hub, "bb", 1),
        ("bb", hub, 0),
        (hub, "ccc", 1),
        (hub, "ccc", None),
        ("dddd", "dddd", 1),
        (" ", long, 0),
        (long, None, 1),
        ("", "", 0),
    ]
    test = spark.createDataFrame([("ccc", hub), ("é" * 20, "y" * 10_001)], "question1 string, question2 string")
    found = profile({"train": spark.createDataFrame(train, LABELLED), "test": test})

    assert [tuple(item.model_dump().values()) for item in found.inputs] == [("train", 8, 7, 4), ("test", 2, 0, 0)]
    assert (found.pairs, found.questions, found.repeated_questions) == (10, 7, 4)
    assert (found.repeated_pairs, found.contradictory_pairs, found.identical_pairs, found.empty_pairs) == (3, 1, 1, 3)
    assert {name: n for name, n in found.lengths.bins.items() if n} == {"1–19": 4, "20–39": 1, "1000+": 2}
    assert {name: n for name, n in found.degrees.bins.items() if n} == {"1": 3, "2": 2, "3–4": 1, "5–9": 1}
    assert (found.lengths.median, found.lengths.most, found.degrees.median, found.degrees.most) == (6, 12_345, 2, 5)
    assert hub not in found.model_dump_json()
    lines = profile_lines(found)
    assert [(item.pairs, item.labelled, item.duplicates) for item in found.inputs] == [(8, 7, 4), (2, 0, 0)]
    assert "          1  pairs labelled both ways" in lines


def test_only_empty_questions(spark: SparkSession) -> None:
    found = profile(spark.createDataFrame([("", None, 1)], LABELLED))
    assert (found.questions, found.empty_pairs, found.lengths.most) == (0, 1, 0)
    assert "Characters in a question: median 0, maximum 0" in profile_lines(found)
