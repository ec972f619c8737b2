import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from qdup_spark import load_config, load_model, train
from qdup_spark.config.training import TrackingSettings
from qdup_spark.errors import Unavailable
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.training.runs import now
from qdup_spark.training.tracking import Tracker
from tests.cluster.servers import TrackingServer

QUICK = {"model.kind": "prior", "model.families": "length"}


def test_a_run_holds_settings_metrics_curves_and_times(run):
    client, evaluation = tracking_client(), run.trained.evaluation
    logged = client.get_run(run.trained.run_id)
    assert (logged.info.run_name, logged.info.status, logged.data.tags["team"]) == ("example", "FINISHED", "a=b")
    assert (logged.data.params["model.kind"], logged.data.params["split.test"]) == ("stack", "0.2")
    assert len(logged.data.params["input_fingerprint"]) == 16
    assert (
        logged.data.metrics["log_loss"]
        == logged.data.metrics["graph_log_loss"]
        == evaluation.metrics["graph"]["log_loss"]
    )
    assert logged.data.metrics["text_auc"] > 0.85
    assert logged.data.metrics["seconds_graph"] == run.table.manifest.seconds["graph"]
    curve = sorted(client.get_metric_history(run.trained.run_id, "text_validation_loss"), key=lambda point: point.step)
    assert [point.value for point in curve] == evaluation.curves["text"]["validation"]
    assert {item.path for item in client.list_artifacts(run.trained.run_id)} == {"model", "report.html"}


def test_a_local_store_shares_the_models_resources(run):
    artifacts = Path(tracking_client().get_run(run.trained.run_id).info.artifact_uri)
    files = [path for path in (artifacts / "model" / "resources").rglob("*") if path.is_file()]
    assert files
    assert all(path.samefile(run.folder / path.relative_to(artifacts)) for path in files)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with TrackingServer(tmp_path) as started:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", started.uri)
        yield started.wait()


@pytest.mark.full
def test_a_remote_server_gets_no_text_and_its_outage_loses_nothing(run, server, tmp_path, monkeypatch):
    trained = train(run.table, load_config(overrides=QUICK), tmp_path / "model")
    questions = [
        text.encode() for text in trained.evaluation.held_out.question1 if text.replace(" ", "").rstrip("?").isalnum()
    ]
    sent = [path.read_bytes() for path in (tmp_path / "artifacts").rglob("*") if path.is_file()]
    assert any(question in (tmp_path / "model" / "report.html").read_bytes() for question in questions)
    assert any(b"<html" in content for content in sent)
    assert not any(question in content for question in questions for content in sent)
    assert load_model(f"runs:/{trained.run_id}/model").manifest.kind == "prior"

    log_training = Tracker.log_training
    monkeypatch.setattr(Tracker, "log_training", lambda *args: server.stop() or log_training(*args))
    assert train(run.table, load_config(overrides=QUICK), tmp_path / "second").run_id is None
    assert load_model(tmp_path / "second").manifest.kind == "prior"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", os.environ["MLFLOW_TRACKING_URI"].replace("//", "//me:secret@"))
    with pytest.raises(Unavailable, match="MLFLOW_TRACKING_URI") as refusal:
        train(run.table, load_config(overrides=QUICK))
    assert "secret" not in str(refusal.value)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.start().wait().uri)
    shutil.rmtree(tmp_path / "second")
    tracker = Tracker(TrackingSettings())
    missed, _ = tracker.client.search_runs([tracker.experiment])
    assert missed.info.status == "FINISHED"
    assert missed.data.metrics["log_loss"] == tracker.client.get_run(trained.run_id).data.metrics["log_loss"]
    assert load_model(f"runs:/{missed.info.run_id}/model").manifest.kind == "prior"


@pytest.mark.full
def test_a_locked_sql_store_is_an_outage_that_loses_no_run(tracking_uri, tmp_path, monkeypatch):
    """MLflow waits 20 s for each write."""
    monkeypatch.setenv("QDUP_CACHE", str(tmp_path))
    settings = TrackingSettings(experiment="locked")
    tracker = Tracker(settings)
    with closing(sqlite3.connect(tracking_uri.removeprefix("sqlite:///"))) as other:
        with tracker.run("waits") as run_id:
            other.execute("BEGIN IMMEDIATE")
            assert not tracker.log(run_id, {"depth": 3}, {"loss": 0.5})
        with pytest.raises(Unavailable, match="locked"):
            Tracker(settings)
    logged = Tracker(settings).client.get_run(run_id)
    assert (logged.info.status, logged.data.params, logged.data.metrics) == ("FINISHED", {"depth": "3"}, {"loss": 0.5})


def test_a_run_that_fails_is_marked_failed():
    tracker = Tracker(TrackingSettings(experiment="failing", tags=("db_password=abc",)))
    with pytest.raises(ZeroDivisionError), tracker.run("from https://me:abc@host") as run_id:
        raise ZeroDivisionError
    logged = tracker.client.get_run(run_id)
    assert (logged.info.status, logged.data.tags["qdup.error"]) == ("FAILED", "ZeroDivisionError")
    assert (logged.info.run_name, logged.data.tags["db_password"]) == ("from https://me:***@host", "***")


def test_a_later_job_marks_killed_runs_failed_and_no_others():
    settings = TrackingSettings(experiment="killed")
    tracker = Tracker(settings)
    script = "from qdup_spark.storage.owners import new_token; print(new_token(), flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as driver:
        killed, elsewhere = driver.stdout.readline().strip(), "1700000000-00000000-1-1-000000"
        driver.kill()
    long_ago = now() - 3_600_000
    tags = {
        "killed here": {"qdup.owner": killed},
        "silent elsewhere": {"qdup.owner": elsewhere},
        "beating elsewhere": {"qdup.owner": elsewhere, "qdup.heartbeat": str(now())},
        "not ours": {},
    }
    for name in tags:
        tracker.client.create_run(tracker.experiment, long_ago, tags[name], name)
    with tracker.run("live"):
        Tracker(settings)
        statuses = {run.info.run_name: run.info.status for run in tracker.client.search_runs([tracker.experiment])}
    assert statuses == dict.fromkeys([*tags, "live"], "RUNNING") | {
        "killed here": "FAILED",
        "silent elsewhere": "FAILED",
    }
