"""`--json`, with the champion and drift as a scheduler sees them."""

import json
import os

import pandas as pd
import pytest

from qdup_spark.cli.machine import output_to_stderr
from qdup_spark.cli.main import main
from tests.cli.test_commands import QUICK, TEST, TRAIN
from tests.features.helpers import read_example


@pytest.fixture
def qdup(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def qdup(*arguments):
        code = main([*map(str, arguments), "--json"])
        out, qdup.err = capfd.readouterr()
        (line,) = out.splitlines()
        summary = json.loads(line, parse_constant=pytest.fail)
        assert (summary["command"], summary["exit_code"]) == (arguments[0], code)
        return summary

    return qdup


def test_a_night_of_training_and_scoring_with_the_champion(spark, qdup):
    made = qdup("pipeline", "--train", TRAIN, "--output", "run", "--register", "desk", *QUICK)
    assert made["status"] == "ok", made
    assert made["features"]["rows"] == sum(made["model"]["sizes"].values()) == 600
    assert 0 < made["model"]["metrics"]["text"]["log_loss"] < 0.69
    assert made["model"]["registration"]["champion"] == 1
    assert "models:/desk@champion" in qdup.err

    pairs = read_example("test")
    pairs.assign(question2=pairs.question1 + " Thanks!").to_csv("shifted.csv", index=False)
    pairs[:5].to_csv("few.csv", index=False)
    inputs = [word for path in (TEST, "shifted.csv", "few.csv") for word in ("--input", path)]
    same, shifted, few = qdup("score", "--model", "models:/desk@champion", *inputs, "--output", "p.csv")["predictions"]
    assert (same["rows"], same["part"], same["drift"]["drifted"], few["drift"]) == (80, "text", [], None)
    assert same["duplicates"] == pd.read_csv("p.csv").predicted[:80].sum()
    assert "tfidf_cosine" in shifted["drift"]["drifted"]
    assert f"most of all {shifted['drift']['drifted'][0]} (PSI" in qdup.err

    assert made["model"]["run_id"] in [item["run_id"] for item in qdup("compare")["runs"]]
    assert len(qdup("explain", "--model", "run", "", "Why?", "--top", 99)["reasons"]) > 10
    assert qdup("profile", "--input", TRAIN)["profile"]["inputs"][0]["pairs"] == 600


def test_a_mistake_and_a_failure_are_told_apart(qdup, monkeypatch):
    mistake = qdup("featurize", "--input", "missing.csv", "--output", "F")
    assert (mistake["status"], mistake["exit_code"]) == ("bad_input", 2)
    assert "missing.csv" in mistake["error"]
    assert qdup("train", "--features", "F", "--output", "M", "--register", "a/b")["status"] == "bad_input"
    monkeypatch.setattr("qdup_spark.cli.settings.flatten", lambda _: 1 / 0)
    failure = qdup("settings")
    assert (failure["status"], failure["exit_code"]) == ("failed", 1)
    assert "ZeroDivisionError" in failure["error"]


def test_wrong_options_get_a_summary_too(capfd):
    with pytest.raises(SystemExit, match="2"):
        main(["score", "--json"])
    assert json.loads(capfd.readouterr().out)["status"] == "bad_input"


def test_the_references_come_as_data_without_secrets(qdup):
    settings = qdup("settings", "--set", "spark.conf=spark.hadoop.fs.s3a.secret.key=very-secret-key")["settings"]
    assert settings["spark.conf"] == ["spark.hadoop.fs.s3a.secret.key=***"]
    assert "kcore_max" in qdup("features")["families"]["graph"]


def test_other_programs_cannot_write_to_standard_output(capfd):
    with output_to_stderr():
        os.system("echo noise")
    assert capfd.readouterr() == ("", "noise\n")
