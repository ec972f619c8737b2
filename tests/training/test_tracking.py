import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from qdup_spark import UserError, load_config, load_model, train
from qdup_spark.serving.mlflow_store import tracking_client
from qdup_spark.training.tracking import Tracker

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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def server(tmp_path, monkeypatch):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    env = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"} | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"
    }
    process = psutil.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def stop():
        if process.poll() is None:
            for member in [*process.children(recursive=True), process]:
                member.kill()
            process.wait()

    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield stop
    finally:
        stop()


def test_a_remote_server_gets_no_text_and_its_outage_loses_nothing(run, server, tmp_path, monkeypatch):
    trained = train(run.table, load_config(overrides=QUICK), tmp_path / "model")
    questions = [
        text.encode() for text in trained.evaluation.held_out.question1 if text.replace(" ", "").rstrip("?").isalnum()
    ]
    sent = [path.read_bytes() for path in (tmp_path / "mlartifacts").rglob("*") if path.is_file()]
    assert any(question in (tmp_path / "model" / "report.html").read_bytes() for question in questions)
    assert any(b"<html" in content for content in sent)
    assert not any(question in content for question in questions for content in sent)
    assert load_model(f"runs:/{trained.run_id}/model").manifest.kind == "prior"

    log_training = Tracker.log_training
    monkeypatch.setattr(Tracker, "log_training", lambda *args: server() or log_training(*args))
    assert train(run.table, load_config(overrides=QUICK), tmp_path / "second").run_id is None
    assert load_model(tmp_path / "second").manifest.kind == "prior"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", os.environ["MLFLOW_TRACKING_URI"].replace("//", "//me:secret@"))
    with pytest.raises(UserError, match="MLFLOW_TRACKING_URI") as refusal:
        train(run.table, load_config(overrides=QUICK))
    assert "secret" not in str(refusal.value)
