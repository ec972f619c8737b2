"""Inputs united in one DataFrame."""

from pathlib import Path

import pandas as pd
import pytest
from pyspark.sql import functions as F

from qdup_spark.config.input import InputSettings
from qdup_spark.errors import UserError
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import InputInfo, as_pairs, read_pairs
from qdup_spark.schema import PAIR_COLUMNS

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def read(spark, tmp_path):
    def read(*paths, sample=None, seed=0, reserved=(), **options):
        staged = stage_inputs(paths, InputSettings(**options), tmp_path / "scratch é [1] 5%")
        return read_pairs(spark, staged, sample, seed, reserved)

    return read


def collect(pairs):
    return sorted(pairs.rows.collect(), key=lambda row: (row.source, row.source_row))


def test_a_labelled_and_an_unlabelled_input(read):
    pairs = read(EXAMPLES / "helpdesk_train.csv", EXAMPLES / "helpdesk_test.csv", label="is_duplicate")
    assert pairs.rows.columns == ["id", "test_id", *PAIR_COLUMNS]
    assert [(info.rows, info.labelled, info.duplicates) for info in pairs.inputs] == [(600, 600, 240), (80, 0, 0)]
    assert InputInfo.model_validate_json(pairs.inputs[0].model_dump_json()) == pairs.inputs[0]
    rows, expected = collect(pairs), pd.read_csv(EXAMPLES / "helpdesk_train.csv", dtype={"id": str})
    assert [[row[name] for name in expected] for row in rows[80:]] == expected.to_numpy().tolist()
    assert [(row.test_id, row.is_duplicate) for row in rows[:80]] == [(str(n), None) for n in range(80)]


def test_awkward_and_colliding_names(read, tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("a.b,`c d`,,x,X,Source,input_source,Probability,Question1,question2\n1,2,3,4,5,6,7,8,q,\u00a0\n")
    pairs = read(path, reserved=["probability"])
    own = ["a.b", "`c d`", "column_3", "x", "X_2", "input_Source_2", "input_source", "input_Probability"]
    [row] = pairs.rows.withColumn("expected", F.xxhash64(F.lit("q"))).collect()
    assert [row[name] for name in own] == list("12345678")
    assert (row.source, row.question1_hash, row.question2_hash) == ("pairs.csv", row.expected, None)
    assert list(pairs.inputs[0].columns) == [*own, "question1", "question2"]
    assert list(pairs.inputs[0].columns.values())[4:9] == ["X", "Source", "input_source", "Probability", "Question1"]


def test_a_question_may_span_columns(read, tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("question1,body,old,text,verdict\nNo sound,since Monday,,Silent PC,same\n")
    pairs = read(path, question1="question1,body", question2="3,4", label="verdict", positive="same")
    [row] = collect(pairs)
    assert (row.question1, row.question2, row.is_duplicate) == ("No sound since Monday", "Silent PC", 1)
    assert (row.input_question1, row.verdict) == ("No sound", "same")
    assert (pairs.inputs[0].question2, pairs.inputs[0].label) == (("old", "text"), "verdict")


def test_parquet_keeps_its_types_and_unites_with_text(read, tmp_path):
    (tmp_path / "a/pairs").mkdir(parents=True)
    (tmp_path / "b/pairs").mkdir(parents=True)
    frame = pd.DataFrame({"ID": [1, 2, 3], "n": 5, "q1": ["a", None, "c"], "q2": "x", "label": [1.0, 0.0, None]})
    frame[:2].to_parquet(tmp_path / "a/pairs/part-2.parquet", row_group_size=1)
    frame[2:].to_parquet(tmp_path / "a/pairs/part-10.parquet")
    (tmp_path / "b/pairs/more.csv").write_text("id,q1,q2\n007,d,e\n")
    pairs = read(tmp_path / "a/pairs", tmp_path / "b/pairs")
    assert [(r.source, r.source_row, r.ID, r.n, r.question1, r.is_duplicate) for r in collect(pairs)] == [
        ("a/pairs", 1, "1", 5, "a", 1),
        ("a/pairs", 2, "2", 5, "", 0),
        ("a/pairs", 3, "3", 5, "c", None),
        ("b/pairs", 1, "007", None, "d", None),
    ]
    assert any("part-10" in file for file in pairs.rows.inputFiles())


def test_parquet_with_partitions_and_types_that_spark_lacks(read, tmp_path):
    frame = pd.DataFrame({"q1": ["a", "b"], "q2": "x", "label": [0, 1], "at": pd.Timestamp(1), "nothing": None})
    frame.to_parquet(tmp_path / "pairs", partition_cols=["label"])
    rows = collect(read(tmp_path / "pairs"))
    assert [(row.question1, row.is_duplicate, row.at.year) for row in rows] == [("a", 0, 1970), ("b", 1, 1970)]


def test_a_sample_is_seeded_and_counted(read):
    paths = EXAMPLES / "helpdesk_train.csv", EXAMPLES / "helpdesk_test.csv"
    pairs = read(*paths, sample=100)
    rows = collect(pairs)
    assert (len(rows), [info.rows for info in pairs.inputs]) == (180, [100, 80])
    assert pairs.inputs[0].duplicates == sum(row.is_duplicate or 0 for row in rows)
    assert rows == collect(read(*paths, sample=100)) != collect(read(*paths, sample=100, seed=1))


def test_data_frames_keep_their_row_numbers_between_actions(spark):
    frame = spark.range(20).selectExpr("id", "uuid() q1", "'x' q2", "id < 5 label").repartition(3)
    pairs = as_pairs({"mine": frame, "new": frame.drop("label")}, InputSettings())
    rows = collect(pairs)
    assert rows == collect(pairs)
    assert len({(row.source, row.source_row) for row in rows}) == 40
    assert all(row.is_duplicate == (row.id < 5) for row in rows[:20])
    assert [(info.name, info.labelled, info.duplicates) for info in pairs.inputs] == [("mine", 20, 5), ("new", 0, 0)]


def test_mistakes_in_data_frames(spark):
    frame = spark.sql("select 'long text' q1, 'b' q2, 2 label")
    with pytest.raises(UserError, match="'2' is not a label"):
        as_pairs(frame, InputSettings())
    with pytest.raises(UserError, match="'q1' is over 5 characters"):
        as_pairs(frame, InputSettings(label="none", max_field_characters=5))
    with pytest.raises(UserError, match="createDataFrame"):
        as_pairs(pd.DataFrame(), InputSettings())
