"""The jobs as whole processes, each with a JVM of its own."""

import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pandas as pd
import pytest

from qdup_spark import FeatureTable, load_model
from qdup_spark.training.metrics import measure
from qdup_spark.training.splits import with_splits
from tests.features.helpers import ROOT, SHARED

TRAIN, TEST = (str(ROOT / "examples" / f"helpdesk_{name}.csv") for name in ("train", "test"))


@pytest.fixture
def call(tmp_path):
    def call(*command, prefix=Path(sys.prefix), code=0, **variables):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SPARK_", "PYSPARK_", "MLFLOW_", "PYTHONPATH"))}
        env |= {"PATH": f"{prefix / 'bin'}{os.pathsep}{env['PATH']}", "VIRTUAL_ENV": str(prefix), **variables}
        done = subprocess.run(
            command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == code, done.stdout
        return done.stdout

    return call


def test_bare_spark_submit_trains_exits_and_leaves_only_its_outputs(call, tmp_path):
    options = [
        "--train",
        TRAIN,
        "--test",
        TEST,
        "--output",
        "mön run",
        "--families",
        "token,wmd",
        "--set",
        "model.kind=xgboost",
    ]
    said = call("spark-submit", ROOT / "jobs" / "pipeline.py", *options)
    assert " INFO " not in said
    assert len(said.splitlines()) < 30
    assert list(pd.read_csv(tmp_path / "mön run" / "predictions.csv").columns) == ["test_id", "is_duplicate"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mlflow.db", "mlruns", "mön run"]


def test_two_interrupts_give_one_message_and_leave_nothing(tmp_path):
    command = [Path(sys.executable).with_name("qdup"), "featurize", "--input", TRAIN, "--output", "F"]
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")}
    process = subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert process.stderr.readline().split()[0] == "read"
    for _ in range(2):
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "qdup: Interrupted.\n"
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


def test_missing_java_is_one_message(call):
    said = call("qdup", "featurize", "--input", TRAIN, "--output", "F", code=2, JAVA_HOME="/none")
    assert "needs Java 17" in said
    assert len(said.splitlines()) == 1


@pytest.mark.full
def test_executors_of_their_own_give_the_same_predictions(call, tmp_path):
    options = ["--train", TRAIN, "--test", TEST, "--output"]
    call("qdup", "pipeline", *options, "local", "--set", "spark.master=local[2]")
    call(
        ROOT / "spark-submit.sh",
        "--master",
        "local-cluster[2,1,2048]",
        ROOT / "jobs" / "pipeline.py",
        *options,
        "cluster",
    )
    local, cluster = (pd.read_csv(tmp_path / name / "predictions.csv") for name in ("local", "cluster"))
    pd.testing.assert_frame_equal(local, cluster, atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_from_another_folder(call, tmp_path, source):
    venv.create(prefix := tmp_path / "venv", with_pip=True)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("pip", "wheel", "--quiet", "--no-deps", ROOT, prefix=prefix)
        (package,) = tmp_path.glob("*.whl")
    call("pip", "install", "--quiet", package, prefix=prefix)
    call("qdup", "pipeline", "--train", TRAIN, "--test", TEST, "--output", "run", "--config", "classic", prefix=prefix)
    assert len(pd.read_csv(tmp_path / "run" / "predictions.csv")) == 80


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.skipif(not SHARED.exists(), reason="needs the Quora files in ../shared")
def test_quora_in_the_default_heap(call, tmp_path, spark):
    train, test = (SHARED / "qqp" / f"{name}.csv.gz" for name in ("train", "test"))
    print(call("spark-submit", ROOT / "jobs" / "pipeline.py", "--train", train, "--test", test, "--output", "run"))
    model = load_model(tmp_path / "run")
    assert model.manifest.metrics["graph_log_loss"] < 0.155
    assert model.manifest.metrics["text_log_loss"] < 0.235
    assert pd.read_csv(tmp_path / "run" / "predictions.csv").test_id.tolist() == pd.read_csv(test).test_id.tolist()

    rows = with_splits(FeatureTable.open(spark, tmp_path / "run" / "features").rows, model.manifest.split)
    held_out = rows.where("split = 'test'").select("question1", "question2", "is_duplicate").toPandas()
    others, duplicates = (part for _, part in held_out.sort_values(list(held_out)).groupby("is_duplicate"))
    rare = pd.concat([others, duplicates.sample(round(len(others) * 0.17 / 0.83), random_state=0)])
    plain, shifted = (
        measure(rare.is_duplicate.to_numpy(), *model.predict(rare, prior=prior).to_numpy().T) for prior in (None, 0.17)
    )
    print(f"At 17% duplicates, without and with the prior: {plain} {shifted}")
    assert shifted["calibration_error"] < 0.01 < plain["calibration_error"]
    assert shifted["log_loss"] < plain["log_loss"]


@pytest.mark.full
@pytest.mark.parametrize("preset", ["offline", "full"])
def test_a_presets_model_is_whole(call, tmp_path, preset):
    call("qdup", "pipeline", "--train", TRAIN, "--output", "run", "--config", preset, "--drop", "graph")
    scored = pd.read_csv(tmp_path / "run" / "predictions.csv")
    assert load_model(tmp_path / "run").predict(scored).probability.tolist() == pytest.approx(
        scored.probability, abs=1e-5
    )
