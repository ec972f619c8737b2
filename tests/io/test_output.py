"""Outputs are whole or absent, and replace nothing of the user's."""

import csv

import pandas as pd
import pytest

from qdup_spark.errors import UserError
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.csv_output import write_csv, write_pandas_csv
from qdup_spark.spark.paths import write_path
from qdup_spark.storage import publishing, scratch_beside


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_pandas_and_spark_open_a_published_table(spark, tmp_path):
    path = tmp_path / "features"
    with publishing(path, "features") as draft:
        spark.range(3).write.mode("append").parquet(write_path(draft))
    assert len(pd.read_parquet(path)) == spark.read.parquet(str(path)).count() == 3


def test_a_submission_is_plain_and_in_order(spark, tmp_path):
    frame = spark.range(3000).selectExpr("string(id) test_id", "float(0.1) is_duplicate", "id place").repartition(3)
    path = tmp_path / "é [1]" / "predictions.csv"
    spark.conf.set("spark.sql.adaptive.coalescePartitions.enabled", False)  # So that there are several parts.
    try:
        with scratch_beside(path) as scratch:
            write_csv(frame, path, scratch, ["place"])
    finally:
        spark.conf.unset("spark.sql.adaptive.coalescePartitions.enabled")
    assert path.read_text() == "test_id,is_duplicate\n" + "".join(f"{n},0.1\n" for n in range(3000))
    assert names(path.parent) == [".predictions.csv.receipts", "predictions.csv"]


def test_any_column_can_be_written(spark, tmp_path):
    frame = spark.sql("select array(1) `a.b`, null x, true x, double('nan') source, date'2020-01-02' d, 1 source")
    write_csv(frame, tmp_path / "out.csv", tmp_path, ["source"])
    assert (tmp_path / "out.csv").read_text() == "a.b,x,x,source,d\n[1],,true,,2020-01-02\n"


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    kept = ["-5", "-1.5e3", "007", 'say "a,b"', "two\nlines", "a\rb", "", "café 中"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    frames = [pd.DataFrame({"=text": texts, "n": -1}) for texts in (formulas, [], kept)]
    write_pandas_csv(frames, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["\ufeff'=text", "n"]
    assert rows == [[text, "-1"] for text in [*(f"'{text}" for text in formulas), *kept]]


def test_only_our_own_unchanged_csv_is_replaced(tmp_path):
    path = tmp_path / "out.csv"

    def failing():
        yield pd.DataFrame({"a": [3]})
        raise RuntimeError

    write_pandas_csv([pd.DataFrame({"a": [1]})], path)
    write_pandas_csv([pd.DataFrame({"a": [2]})], path)
    with pytest.raises(RuntimeError):
        write_pandas_csv(failing(), path)
    assert path.read_text() == "a\n2\n"
    with pytest.raises(UserError, match="is an input"):
        check_csv_output(path, [str(tmp_path / "*.csv")])
    path.write_text("a\n9\n")
    (tmp_path / "theirs.csv").write_text("a\n2\n")
    for name in ("out.csv", "theirs.csv"):
        with pytest.raises(UserError, match="did not write it or it has changed"):
            check_csv_output(tmp_path / name)
