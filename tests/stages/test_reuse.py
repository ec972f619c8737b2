"""Finished stages are reused while nothing that they were made from has changed."""

import os

import pandas as pd
import pytest

from qdup_spark.cli.main import main
from qdup_spark.config import load_config
from qdup_spark.io.reuse import content_of, resumable
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.stages.train import settings_that_train
from tests.features.helpers import read_example
from tests.storage.helpers import names

QUICK = ["--set", "model.kind=logistic", "--set", "linear.iterations=5"]


@pytest.fixture
def qdup(spark, capsys, tmp_path, monkeypatch):
    """Runs a command, and gives the first word of each line of its progress: a stage, or `Reusing`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    read_example("train")[:150].to_csv("pairs.csv", index=False)

    def qdup(*arguments, code=0):
        returned, said = main(arguments), capsys.readouterr()
        assert returned == code, said.err
        qdup.out = said.out
        return [line.split()[0] for line in said.err.splitlines()]

    return qdup


def status_of(name):
    client = tracking_client()
    (run,) = client.search_runs([client.get_experiment_by_name("qdup").experiment_id], f"run_name = '{name}'")
    return run.info.status


def test_features_are_redone_for_other_content_settings_or_definitions_alone(qdup, tmp_path, monkeypatch):
    def is_redone(*options):
        return "text" in qdup("featurize", "--input", "pairs.csv", "--output", "F", "--families", "length", *options)

    assert is_redone() and not is_redone("--set", "xgboost.max_depth=3")
    file, before = tmp_path / "pairs.csv", (tmp_path / "pairs.csv").stat()
    file.write_bytes(file.read_bytes().replace(b"How", b"Who", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert is_redone()
    assert sorted(pd.read_parquet("F").question1) == sorted(pd.read_csv(file).question1)
    shorter = ("--set", "text.prefix_characters=500")
    assert is_redone(*shorter)
    monkeypatch.setattr("qdup_spark.io.reuse._own_code", lambda: "another release")
    assert is_redone(*shorter)
    assert names(tmp_path) == ["F", "pairs.csv"]


def test_failed_training_leaves_the_earlier_run_and_the_next_run_resumes(qdup, tmp_path, monkeypatch):
    command = ["pipeline", "--train", "pairs.csv", "--output", "run", *QUICK, "--families"]
    qdup(*command, "length")
    earlier = pd.read_parquet("run/features")
    with monkeypatch.context() as patch:
        patch.setattr("qdup_spark.stages.train.fit_model", lambda *_: 1 / 0)
        assert "text" in qdup(*command, "fuzzy", code=1)
        patch.setattr("qdup_spark.stages.pipeline.plan_table", lambda *_: 1 / 0)
        qdup(*command, "fuzzy", "--run-name", "unfeaturized", code=1)
    assert status_of("unfeaturized") == "FAILED"
    pd.testing.assert_frame_equal(pd.read_parquet("run/features"), earlier)
    assert qdup(*command, "fuzzy")[:3] == ["read", "Reusing", "load"]
    assert list(pd.read_parquet("run/features")) != list(earlier)
    assert not [name for name in names(tmp_path / "run") if name.startswith(".qdup")]

    predictions, summary = pd.read_csv("run/predictions.csv"), qdup.out
    assert qdup(*command, "fuzzy", "--run-name", "again")[:4] == ["read", "Reusing", "Reusing", "log"]
    pd.testing.assert_frame_equal(pd.read_csv("run/predictions.csv"), predictions)
    ids = [text.partition("runs:/")[2][:32] for text in (summary, qdup.out)]
    assert qdup.out == summary.replace(*ids)
    first, again = (tracking_client().get_run(run_id).data for run_id in ids)
    assert again.params == first.params and again.metrics["log_loss"] == first.metrics["log_loss"]
    assert qdup(*command, "fuzzy", "--set", "linear.l2=7")[:3] == ["read", "Reusing", "load"]


def test_a_pipeline_registers_last_and_its_run_fails_with_it(qdup, tmp_path, monkeypatch):
    command = ["pipeline", "--train", "pairs.csv", "--output", "run", *QUICK, "--families", "length"]
    with monkeypatch.context() as patch:
        patch.setattr("qdup_spark.cli.pipeline.write_predictions", lambda *_: 1 / 0)
        assert "register" not in qdup(*command, "--register", "last", "--run-name", "unwritten", code=1)
    assert status_of("unwritten") == "FAILED"
    assert not tracking_client().search_model_versions("name = 'last'")

    monkeypatch.setattr("qdup_spark.training.tracking.Tracker.log_training", lambda *_: False)  # As in an outage.
    qdup(*command, "--register", "last", code=1)
    assert len(pd.read_csv(tmp_path / "run/predictions.csv")) == 150


def test_a_model_is_redone_for_the_settings_that_training_reads_and_no_others():
    def is_redone(settings):
        return settings_that_train(load_config(overrides=settings)) != settings_that_train(load_config())

    assert is_redone({"families": ",".join(load_config().families)}) and is_redone({"dedupe.neighbours": 5})
    assert not is_redone({"corpus.id": "key", "dedupe.threshold": 0.5, "dedupe.review_pairs": 9, "score.prior": 0.1})


def test_a_stage_is_kept_for_its_key_until_a_run_succeeds(spark, tmp_path):
    for key, rows, expected in [("a", 1, 1), ("a", 2, 1), ("b", 3, 3)]:
        with pytest.raises(KeyboardInterrupt), resumable(tmp_path / "out") as stages:
            assert stages.frame("graph", key, spark, lambda rows=rows: spark.range(rows)).count() == expected
            raise KeyboardInterrupt
    assert [path.name for path in tmp_path.glob("*/graph*")] == ["graph.b"]
    with resumable(tmp_path / "out"):
        pass
    assert not list(tmp_path.iterdir())


def test_content_tells_where_a_null_stands(spark):
    rows = ["'a', string(null), map(1, 2)", "string(null), 'a', map(1, 2)", "string(null), 'a', map(1, 3)"]
    assert len({content_of(spark.sql(f"select {row}").toDF("a", "b.c", "d")) for row in rows}) == 3
