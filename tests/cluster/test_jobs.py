"""Every job on a standalone cluster whose workers have nothing but Spark, with input and output on S3."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import yaml
from mlflow import MlflowClient

from qdup_spark.resources import cache_root
from tests.cluster.application import ROOT, application
from tests.cluster.harness import (
    EXAMPLES,
    TEST,
    TICKETS,
    TRAIN,
    assert_same_features,
    environment,
    execute,
    kill_an_executor,
    kill_with_children,
    once,
    predictions,
    runs,
    submit,
    summary,
    workers_exchange_histograms,
)
from tests.cluster.servers import SECRET_KEY

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]
OUT, CHECKPOINTS = "s3a://qdup/out", "s3a://qdup/checkpoints"
QUICK = ("--set", "model.kind=xgboost", "--set", "xgboost.rounds=30")


class TestOneApplication:
    @pytest.fixture(scope="class")
    @classmethod
    def app(cls, cluster, tmp_path_factory):
        flags = ["--master", cluster.master.url, "--conf", "spark.sql.shuffle.partitions=2"]
        for side in ("driver", "executor"):  # On so few rows, optimising the JVM's code costs more than it saves.
            flags += ["--conf", f"spark.{side}.extraJavaOptions=-XX:TieredStopAtLevel=1"]
        for limit in ("attempts.maximum", "retry.limit"):  # A full SeaweedFS takes 23 s to refuse each try.
            flags += ["--conf", f"spark.hadoop.fs.s3a.{limit}=1"]
        with application(flags, CHECKPOINTS, tmp_path_factory.mktemp("driver"), environment(cluster)) as started:
            yield started
        assert not cluster.s3.files(CHECKPOINTS)
        assert not [uri for uri in cluster.s3.files(OUT) if ".qdup-" in uri]

    @pytest.fixture(scope="class")
    @classmethod
    def pipeline(cls, app):
        settings = ("--set", f"spark.conf=spark.hadoop.fs.s3a.secret.key={SECRET_KEY}", "--tag", f"note={SECRET_KEY}")
        settings += ("--register", "desk")
        app.qdup("pipeline", "--train", TRAIN, "--test", TEST, "--output", f"{OUT}/run", "--run-name", "p", *settings)
        return f"{OUT}/run"

    def test_workers_have_no_checkout_python_cache_or_network(self, app):
        hidden = [ROOT, Path(sys.prefix), Path(os.__file__), cache_root(), Path.home() / ".cache"]
        assert all(path.exists() for path in hidden)
        first, second = app.call("look_around", *map(str, hidden))
        assert first["folder"] != second["folder"]
        for seen in (first, second):
            assert (seen["visible"], seen["interfaces"]) == ([], ["lo"])
            assert seen["python"].startswith("/worker/") and seen["package"].startswith("/worker/")

    def test_pipeline_gives_the_features_of_a_local_run(self, app, cluster, pipeline, local_features):
        table = app.call("table", f"{pipeline}/features")
        assert_same_features(table.drop(columns="is_duplicate"), local_features.drop(columns="is_duplicate"))
        assert len(predictions(cluster, f"{pipeline}/predictions.csv")) == 80
        (run,) = runs(cluster, "p")
        assert (run.info.status, run.data.tags["note"]) == ("FINISHED", "***")
        assert run.data.metrics["text_auc"] > 0.85

    def test_no_key_is_stored_or_logged(self, cluster, pipeline):
        folder = cluster.tracking.log.parent
        files = [*folder.glob("*.log"), *folder.glob("mlflow.db*"), *folder.glob("worker*/*/*/stderr")]
        files += [path for path in (folder / "artifacts").rglob("*") if path.is_file()]
        stored = cluster.s3.files(pipeline)
        assert {"stderr", "mlflow.db", "report.html"} <= {path.name for path in files}
        assert any(uri.endswith("report.html") for uri in stored)
        assert not [path for path in files if SECRET_KEY.encode() in path.read_bytes()]
        assert not [uri for uri in stored if SECRET_KEY.encode() in cluster.s3.read(uri)]

    def test_profile(self, app):
        assert "600" in app.qdup("profile", "--input", TRAIN, "--scratch", f"{OUT}/scratch")

    @pytest.fixture(scope="class")
    @classmethod
    def text_scores(cls, app, pipeline):
        app.qdup("score", "--model", f"{pipeline}/model", "--input", TEST, "--output", f"{OUT}/text.csv")
        return f"{OUT}/text.csv"

    def test_the_champion_is_registered_and_scores_from_the_tracking_server(self, app, cluster, text_scores):
        champion = MlflowClient(cluster.tracking.uri).get_model_version_by_alias("desk", "champion")
        assert champion.run_id == runs(cluster, "p")[0].info.run_id
        app.qdup("score", "--model", "models:/desk@champion", "--input", TEST, "--output", f"{OUT}/champion.csv")
        pd.testing.assert_frame_equal(predictions(cluster, f"{OUT}/champion.csv"), predictions(cluster, text_scores))

    @pytest.fixture(scope="class")
    @classmethod
    def found(cls, app, pipeline):
        words = ["--model", f"{pipeline}/model", "--favour", "recall"]
        app.qdup("dedupe", "--input", TICKETS, *words, "--output", f"{OUT}/found")
        return f"{OUT}/found"

    def test_dedupe(self, cluster, found):
        rows = predictions(cluster, f"{found}/clusters.csv").set_index("id")
        assert sorted(rows.index) == sorted(pd.read_csv(EXAMPLES["tickets"]).id)
        linked = rows.dropna(subset="duplicate_of")
        originals = rows.cluster_id[linked.duplicate_of.astype(int)]
        assert (linked.cluster_id.to_numpy() == originals.to_numpy()).mean() > 0.3
        assert rows.cluster_size.max() < len(rows) / 4

    def test_search_on_spark_and_without_it(self, app, cluster, found, tmp_path):
        asked = pd.read_csv(EXAMPLES["tickets"]).question[:5]
        questions = cluster.s3.write("s3a://qdup/in/asked.csv", asked.to_csv(index=False).encode())
        app.qdup("search", "--index", found, "--input", questions, "--top", 3, "--output", f"{OUT}/matches.csv")
        matches = predictions(cluster, f"{OUT}/matches.csv")
        assert matches["rank"].tolist() == [1, 2, 3] * 5
        assert matches.groupby("question").cosine.max().min() > 0.99  # Each is in the index.

        command = ["qdup", "search", "--index", found, "--top", "3", "--json", asked[0]]
        alone = summary(command, tmp_path, environment(cluster) | {"JAVA_HOME": str(tmp_path)})["matches"]
        assert [int(match["id"]) for match in alone] == matches.match_id[:3].tolist()

    def test_pairs(self, app, cluster):
        app.qdup("pairs", "--input", TICKETS, "--duplicate-of", "duplicate_of", "--output", f"{OUT}/pairs.csv")
        pairs = predictions(cluster, f"{OUT}/pairs.csv")
        links = {
            frozenset(link) for link in pd.read_csv(EXAMPLES["tickets"])[["id", "duplicate_of"]].dropna().to_numpy()
        }
        is_linked = [frozenset(pair) in links for pair in zip(pairs.id1, pairs.id2, strict=True)]
        assert is_linked == (pairs.is_duplicate == 1).tolist()
        assert 0.9 * len(links) < sum(is_linked) < len(pairs)

    def test_a_full_store_fails_the_run_and_keeps_the_last_output(self, app, cluster, pipeline):
        words = ["featurize", "--input", TEST, "--families", "length", "--output", f"{pipeline}/features"]
        with cluster.s3.full_disk():
            code, printed = app.call("command", *words)
        assert (code, "has room" in printed) == (1, True), printed
        assert len(app.call("table", f"{pipeline}/features")) == 680

    def test_score_and_blend(self, app, cluster, pipeline, text_scores):
        files = {"text": text_scores, "graph": f"{OUT}/graph.csv"}
        model = ("score", "--model", f"{pipeline}/model")
        app.qdup(*model, "--features", f"{pipeline}/features", "--part", "graph", "--output", files["graph"])
        app.qdup("blend", "--predictions", files["text"], "--predictions", files["graph"], "--output", f"{OUT}/b.csv")
        text, graph, blend = (predictions(cluster, uri).is_duplicate for uri in (*files.values(), f"{OUT}/b.csv"))
        assert len(blend) == 80 and not text.equals(graph)
        assert blend.to_numpy() == pytest.approx(((text + graph) / 2).to_numpy(), abs=1e-5)

    def test_tune_outlasts_the_tracking_server(self, app, cluster, pipeline):
        stop = once(lambda: any(line.startswith("Trial 1") for line in app.log), cluster.tracking.stop)
        words = ["--features", f"{pipeline}/features", "--families", "length,token", *QUICK]
        printed = app.qdup("tune", *words, "--trials", 3, "--output", f"{OUT}/tuned.yaml", meanwhile=stop)
        assert "MLflow does not answer" in printed
        assert "max_depth" in yaml.safe_load(cluster.s3.read(f"{OUT}/tuned.yaml"))["xgboost"]

        cluster.tracking.start().wait()
        app.qdup("train", *words, "--config", f"{OUT}/tuned.yaml", "--output", f"{OUT}/tuned")
        (parent,) = runs(cluster, "tune xgboost")
        for (run,) in (runs(cluster, f"trial {number}") for number in (1, 2, 3)):
            assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
            assert run.info.status == parent.info.status == "FINISHED"
            assert run.data.metrics["validation_log_loss"] >= parent.data.metrics["validation_log_loss"]

    def test_more_workers_than_slots_are_refused(self, app, pipeline):
        words = ["--features", f"{pipeline}/features", "--output", f"{OUT}/none", "--set", "xgboost.workers=3"]
        code, printed = app.call("command", "train", *words)
        assert code == 2
        assert "Spark has 2 task slots" in printed

    def test_training_survives_a_lost_executor(self, app, cluster, pipeline):
        kill = once(lambda: workers_exchange_histograms(cluster), lambda: kill_an_executor(cluster))
        slow = ["--set", "model.kind=xgboost", "--set", "xgboost.rounds=1000", "--set", "xgboost.patience=1000"]
        words = ["--features", f"{pipeline}/features", "--families", "length,token,sentence", "--run-name", "lost"]
        assert "An executor was lost" in app.qdup("train", *words, *slow, "--output", f"{OUT}/model", meanwhile=kill)
        assert runs(cluster, "lost")[0].data.metrics["text_auc"] > 0.85

    def test_the_graph_stage_survives_a_lost_executor(self, app, cluster, local_features):
        counts = []

        def is_some_rounds_in():
            """It has written checkpoints, which a later round reads."""
            started = [line for line in app.log if line.startswith("graph ")]
            if started == ["graph started"]:
                counts.append({uri.rpartition("/")[0] for uri in cluster.s3.files(CHECKPOINTS)})
                return len(set.union(*counts) - counts[0]) >= 6
            return False

        before, kill = app.call("executors"), once(is_some_rounds_in, lambda: kill_an_executor(cluster))
        app.qdup("featurize", "--input", TRAIN, "--input", TEST, "--output", f"{OUT}/features", meanwhile=kill)
        assert before - app.call("executors")
        assert_same_features(app.call("table", f"{OUT}/features"), local_features)


class TestASecondJobAfterAKill:
    FOLDER = "s3a://qdup/killed"

    @pytest.fixture(scope="class")
    @classmethod
    def rerun(cls, cluster, tmp_path_factory):
        """When the second job started, and its summary."""
        folder, env = tmp_path_factory.mktemp("killed"), environment(cluster)
        command = [ROOT / "spark-submit.sh", "--master", cluster.master.url, "--total-executor-cores", "1"]
        command += [ROOT / "jobs" / "featurize.py", "--input", TEST, "--families", "token,wmd"]
        command += ["--output", f"{cls.FOLDER}/features", "--json"]
        with (folder / "log").open("w") as log:
            first = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
        while not any("/rdd-" in uri for uri in cluster.s3.files(cls.FOLDER)):
            assert first.poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        kill_with_children(psutil.Process(first.pid))
        assert first.wait() == -9
        assert any(".qdup-scratch-" in uri for uri in cluster.s3.files(cls.FOLDER))
        return time.time(), summary(command, folder, env)

    def test_it_succeeds_and_leaves_no_checkpoints_or_scratch(self, cluster, rerun):
        _, said = rerun
        assert (said["status"], said["output"], said["features"]["rows"]) == ("ok", f"{self.FOLDER}/features", 80)
        files = cluster.s3.files(self.FOLDER)
        assert any(uri.endswith(".parquet") for uri in files)
        assert [uri for uri in files if not uri.startswith(f"{self.FOLDER}/features/")] == []

    def test_its_workers_compile_no_kernel(self, cluster, rerun):
        started, _ = rerun
        own = max(cluster.master.log.parent.glob("worker*/app-*"), key=lambda folder: folder.name)
        assert not list(own.glob("*/qdup-numba"))
        kernels = list(own.glob("*/qdup-package/**/*.nb[ic]"))
        assert any(kernel.name.startswith("wmd.") for kernel in kernels)
        assert [kernel.name for kernel in kernels if kernel.stat().st_mtime > started] == []


FEATURIZE = (ROOT / "jobs" / "featurize.py", "--input", EXAMPLES["test"], "--output", "features")


def test_a_folder_that_executors_cannot_see_is_refused(cluster, tmp_path):
    settings = ["--set", f"spark.master={cluster.master.url}", "--set", "spark.conf=spark.cores.max=1"]
    code, printed = execute(cluster, tmp_path, "qdup", "featurize", *FEATURIZE[1:], *settings)
    assert (code, "The executors do not share the folder" in printed) == (2, True), printed
    assert not list(tmp_path.iterdir())


def test_a_driver_on_the_cluster_may_not_write_to_its_own_disk(cluster, tmp_path):
    """Spark marks a driver in a pod with this setting."""
    flags = ["--total-executor-cores", "1", "--conf", "spark.kubernetes.submitInDriver=true"]
    code, printed = submit(cluster, tmp_path, *flags, *FEATURIZE, "--set", f"spark.checkpoint_dir={CHECKPOINTS}")
    assert (code, "would be deleted with the driver's container" in printed) == (2, True), printed


def test_a_python_that_workers_lack_is_refused(cluster, tmp_path):
    flags = ["--total-executor-cores", "1", "--conf", f"spark.pyspark.python={sys.executable}"]
    code, printed = submit(cluster, tmp_path, *flags, *FEATURIZE)
    assert (code, "The executors cannot run qdup-spark" in printed) == (2, True), printed


def test_a_cluster_that_gives_no_executors_fails_the_run(cluster, tmp_path):
    flags = ["--executor-memory", "50g", "--conf", "spark.pyspark.python=python3"]
    code, printed = submit(cluster, tmp_path, *flags, *FEATURIZE, "--set", "spark.wait_seconds=20")
    assert (code, "gave the job no executors for 20 s" in printed) == (1, True), printed
