"""The commands, run in this process on the tests' Spark session."""

import subprocess
import sys

import pandas as pd
import pytest

from qdup_spark import load_config
from qdup_spark.cli.main import main
from tests.features.helpers import ROOT, read_example

TRAIN = ROOT / "examples" / "helpdesk_train.csv"
TEST = ROOT / "examples" / "helpdesk_test.csv"
QUICK = ["--families", "tfidf,fuzzy", "--set", "model.kind=logistic", "--set", "linear.iterations=10"]


@pytest.fixture
def qdup(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # The handlers are for a process of its own.

    def qdup(*arguments, code=0):
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == code, err
        return err if code else out

    return qdup


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("featurize --input missing.csv --output F", "missing.csv"),
        ("featurize --input ones.csv --output F --question1 nope", "nope"),
        ("featurize --input ones.csv --output F --set vector.path=x", "Did you mean 'vectors.path'"),
        ("featurize --input ones.csv --output F --set folds=3", "Did you mean 'model.folds'"),
        ("featurize --input ones.csv --output F --set split.test=2", "split.test=2"),
        ("featurize --input ones.csv --output F --set seed", "key=value"),
        ("featurize --input ones.csv --output F --config clasic", "classic"),
        ("featurize --input ones.csv --output F --families lenght", "Did you mean 'length'"),
        ("featurize --input ones.csv --output ones.csv", "is a file"),
        ("pipeline --train maybe.csv --output R", "'maybe' is not a label"),
        ("pipeline --train ones.csv --output R", "both classes"),
        ("pipeline --train ones.csv --output R --label none", "No pair has a label"),
        ("pipeline --train ones.csv --output R --drop wnd", "Did you mean 'wmd'"),
        ("pipeline --train ones.csv --output R --prior 17", "score.prior=17"),
        ("pipeline --train ones.csv --output R --drop graph --part graph", "--part graph needs"),
        ("train --features . --output M", "not a feature table"),
        ("score --model nowhere --input ones.csv --output p.csv", "does not exist"),
        ("score --model runs:/0123/model --input ones.csv --output p.csv", "MLflow"),
        ("score --model M --input ones.csv --output ones.csv", "is an input"),
        ("tune --features F --output ones.csv", "did not write it"),
    ],
)
def test_a_mistake_is_one_line_before_spark_starts(qdup, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("pyspark.SparkContext._active_spark_context", None)
    monkeypatch.setattr("qdup_spark.spark.session._start", lambda *_: pytest.fail("Spark started"))
    (tmp_path / "ones.csv").write_text("question1,question2,is_duplicate\na,b,1\nc,d,1\n")
    (tmp_path / "maybe.csv").write_text("question1,question2,is_duplicate\na,b,1\nc,d,maybe\n")
    said = qdup(*arguments.split(), code=2)
    assert message in said
    assert said.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["maybe.csv", "ones.csv"]


def test_a_pipeline_never_reads_the_test_labels_and_can_be_run_again(spark, qdup, tmp_path):
    test = read_example("train")[:20].rename(columns={"id": "Ticket"})
    predictions = []
    for labels in (test.is_duplicate, -1 - test.is_duplicate):
        test.assign(is_duplicate=labels).to_csv("test.csv", index=False)
        said = qdup("pipeline", "--train", TRAIN, "--test", "test.csv", "--output", "run", "--sample", 300, *QUICK)
        predictions.append(pd.read_csv("run/predictions.csv"))
        assert predictions[-1].is_duplicate.tolist() == labels.tolist()
    assert "helpdesk_train.csv: 300 pairs of question1 and question2" in said
    assert list(predictions[0].columns) == [*test.columns, "probability", "predicted", "model_part"]
    assert predictions[0].probability.tolist() == predictions[1].probability.tolist()
    assert len(pd.read_parquet("run/features")) == 320


def test_train_tune_compare_and_score_by_uri(run, qdup):
    table = ["--features", run.folder / "features"]
    qdup("tune", *table, "--output", "tuned.yaml", "--trials", 1, *QUICK)
    assert load_config("tuned.yaml").model.families == ("tfidf", "fuzzy")
    said = qdup("train", *table, "--output", "M", "--config", "tuned.yaml", "--run-name", "small", "--sample", 400)
    qdup("score", "--model", said.split()[-1], *table, "--output", "p.csv")
    assert pd.read_csv("p.csv").source.value_counts().to_dict() == {"train": 600, "tied": 40, "unrelated": 30}
    _, first, second, note = qdup("compare", "example", "small").splitlines()
    assert first.split()[0] == "example"
    assert f"{run.trained.model.manifest.metrics['graph_log_loss']:.4f}" in first
    assert second.split()[:2] == ["*", "small"]
    assert "different rows" in note


def test_explain(run, qdup):
    said = qdup(
        "explain", "--model", run.folder / "model", "Reset my password", "Which printer paper is best?", "--top", 3
    )
    assert said.startswith("Not a duplicate")
    assert len(said.splitlines()) == 6


@pytest.mark.parametrize("page", ["features", "settings"])
def test_the_reference_pages_are_current(qdup, page):
    assert qdup(page, "--markdown") == (ROOT / "docs" / f"{page}.md").read_text(), "Run `make docs`."


def test_a_settings_file_builds_on_a_preset(qdup, tmp_path):
    (tmp_path / "mine.yaml").write_text("preset: offline\nmodel:\n  kind: svm\nsplit.test: 0.3\n", encoding="utf-16")
    said = qdup("settings", "--config", "mine.yaml", "--set", "split.test=0.25", "--set", "tracking.run_name=007")
    assert {"vectors.train = true", "model.kind = svm", "split.test = 0.25", "tracking.run_name = 007"} <= set(
        said.splitlines()
    )


@pytest.mark.parametrize(
    ("modules", "absent"),
    [("cli.main", "numpy"), ("serving.pyfunc, qdup_spark.serving.explain, qdup_spark.cli.explain", "pyspark")],
)
def test_light_paths_stay_light(modules, absent):
    code = f"import sys, qdup_spark.{modules}; print({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"


def test_blending_a_model_with_itself_changes_no_probability(run, qdup):
    model = ["--model", run.folder / "model"]
    twin = ["--model", f"runs:/{run.trained.run_id}/model"]
    qdup("blend", *model, *twin, "--input", TEST, "--weights", "3,1", "--output", "blend.csv")
    expected = run.trained.model.predict(read_example("test")).probability
    assert pd.read_csv("blend.csv").is_duplicate.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_profile(spark, qdup):
    said = qdup("profile", "--input", TRAIN)
    assert "240 duplicates (40.0%) among 600 labels" in said
    assert "384  distinct questions" in said


def test_a_filtered_table_is_an_input(spark, qdup):
    spark.createDataFrame(read_example("train")).createOrReplaceTempView("tickets")
    said = qdup("profile", "--input", "table:tickets", "--where", "is_duplicate = '1'")
    assert "table:tickets: 240 pairs" in said
    assert "no input is one" in qdup("profile", "--input", TRAIN, "--where", "id > 5", code=2)
