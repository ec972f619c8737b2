"""The line that spark-submit.sh hands to Spark."""

import os
import stat
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from qdup_spark.cli.submit import submit_arguments
from qdup_spark.errors import UserError
from qdup_spark.spark.launch import read_properties
from tests.cluster.servers import sandbox

ROOT = Path(__file__).parents[2]
TRAIN = ["jobs/train.py", "--features", "hdfs://host/features", "--output", "hdfs://host/model"]
ON_YARN = ["--master", "yarn", "--deploy-mode", "cluster"]


@pytest.fixture(autouse=True)
def _own_python(monkeypatch, tmp_path):
    monkeypatch.setenv("PYSPARK_PYTHON", "python3")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))


def launch(*words):
    rest, conf = submit_arguments(ROOT / "conf", list(map(str, words))), {}
    while rest[0] == "--conf":
        conf.update([rest[1].split("=", 1)])
        rest = rest[2:]
    return conf, rest


def test_a_local_run_gets_no_jars_and_no_archives():
    conf, rest = launch("--driver-memory", "1g", "-v", *TRAIN)
    assert not {"spark.jars", "spark.archives", "spark.driver.extraClassPath"} & conf.keys()
    assert rest == ["--driver-memory", "1g", "-v", *TRAIN]


@pytest.mark.parametrize("master", ["yarn", "k8s://https://host:6443"])
def test_the_master_chooses_a_profile_that_flags_override(master):
    conf, _ = launch(f"--master={master}", "-c", "spark.executor.memory=9g", *TRAIN)
    assert (conf["spark.executor.memoryOverhead"], conf["spark.executor.memory"]) == ("4g", "9g")


def test_the_installations_master_counts_and_its_keys_stay_off_the_command_line(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.master  yarn\nspark.hadoop.fs.s3a.secret.key=abc\n")
    conf, _ = launch(*TRAIN)
    assert conf["spark.yarn.maxAppAttempts"] == "1"
    assert "abc" not in conf.values()


@pytest.mark.parametrize("has_own_file", [False, True])
def test_secrets_go_into_a_private_file_on_top_of_the_usual_one(tmp_path, has_own_file):
    (profiles := tmp_path / "conf").mkdir()
    (profiles / "local.conf").write_text("spark.ssl.keyPassword hunter2\nspark.open 1")
    (profiles / "spark-defaults.conf").write_text("spark.store jdbc://me:hunter/2@db")
    (base := tmp_path / ("own.conf" if has_own_file else "spark-defaults.conf")).write_text("spark.base 1")
    flags = ["--properties-file", str(base)] if has_own_file else []
    words = submit_arguments(profiles, [*flags, "--conf", "spark.hadoop.fs.odd=hunter\\2", *TRAIN])
    assert "hunter" not in " ".join(words) and "spark.open=1" in words
    file = Path(words[words.index("--properties-file") + 1])
    assert words.count("--properties-file") == 1 and stat.S_IMODE(file.parent.stat().st_mode) == 0o700
    assert {key: value.encode().decode("unicode_escape") for key, value in read_properties(file).items()} == {
        "spark.base": "1",
        "spark.store": "jdbc://me:hunter/2@db",
        "spark.ssl.keyPassword": "hunter2",
        "spark.hadoop.fs.odd": "hunter\\2",
    }


@pytest.mark.full
def test_s3_brings_its_jars_beside_the_users_own():
    conf, _ = launch("--master", "yarn", "--jars", "mine.jar", *TRAIN[:-1], "s3a://bucket/model")
    assert conf["spark.jars"].startswith("mine.jar,")
    assert "hadoop-aws" in conf["spark.jars"] and "hadoop-aws" in conf["spark.driver.extraClassPath"]
    assert "spark.jars" not in launch("--packages", "org.apache.hadoop:hadoop-aws:3", *TRAIN[:-1], "s3a://b/m")[0]


@pytest.mark.parametrize("store", ["", "sqlite:///mlflow.db", "file:///mlruns"])
def test_a_driver_on_the_cluster_may_not_keep_its_runs_to_itself(monkeypatch, store):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    with pytest.raises(UserError, match="Set MLFLOW_TRACKING_URI"):
        launch(*ON_YARN, *TRAIN)


@pytest.mark.parametrize("options", [["--output", "table"], ["--output", "/mnt/table", "--bad-rows", "bad.csv"]])
def test_a_driver_on_the_cluster_may_not_write_into_its_container(options):
    job = [*ON_YARN, "jobs/featurize.py", "--input", "hdfs://host/pairs.csv"]
    with pytest.raises(UserError, match=f"{options[-1]} would be deleted"):
        launch(*job, *options)
    assert launch(*job, "--output", "/mnt/table")[1][-1] == "/mnt/table"


def test_a_driver_on_the_cluster_is_sent_no_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://me:hunter2@tracking.invalid")
    with pytest.raises(UserError, match="MLFLOW_TRACKING_URI holds a password"):
        launch(*ON_YARN, *TRAIN)
    own = ["--conf", "spark.yarn.appMasterEnv.MLFLOW_TRACKING_URI=https://tracking.invalid"]
    assert "hunter2" not in str(launch(*ON_YARN, *own, *TRAIN))


def test_a_driver_on_the_cluster_gets_the_settings_and_the_store(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://tracking.invalid")
    conf, rest = launch(*ON_YARN, *TRAIN, f"--config={ROOT}/conf/example.yaml")
    assert rest == [*TRAIN, "--config", "./example.yaml"]
    assert conf["spark.files"] == (ROOT / "conf" / "example.yaml").as_uri()
    assert conf["spark.yarn.appMasterEnv.MLFLOW_TRACKING_URI"] == "https://tracking.invalid"


@pytest.mark.full
def test_what_is_sent_is_enough_for_a_driver(monkeypatch, tmp_path):
    """Lays the files out as YARN does, on a machine that has only Spark, and runs the job there on local Spark."""
    monkeypatch.delenv("PYSPARK_PYTHON")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "https://tracking.invalid")
    (settings := tmp_path / "nightly.yaml").write_text("model: {kind: logistic}\ntracking: {experiment: travelled}")
    job = [ROOT / "jobs" / "pipeline.py", "--train", "pairs.csv", "--output", "/worker/run", "--config", settings]
    conf, (script, *options) = launch(*ON_YARN, *job)

    (container := tmp_path / "container").mkdir()
    for uri in map(urlparse, conf["spark.archives"].split(",")):
        with tarfile.open(unquote(uri.path)) as archive:
            archive.extractall(container / uri.fragment, filter="tar")
    jars, files = ([Path(unquote(urlparse(u).path)) for u in conf[k].split(",")] for k in ("spark.jars", "spark.files"))
    for path in (*jars, *files, Path(script)):
        (container / path.name).write_bytes(path.read_bytes())
    (container / "pairs.csv").write_bytes((ROOT / "examples" / "helpdesk_train.csv").read_bytes())
    variables = {key.rpartition(".")[2]: value for key, value in conf.items() if ".appMasterEnv." in key}
    variables |= {"PATH": os.defpath, "SPARK_HOME": "/spark", "SPARK_LOCAL_IP": "127.0.0.1"}
    variables |= {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "PYSPARK_PYTHON": conf["spark.pyspark.python"]}
    flags = ["--master", "local[1]", "--jars", ",".join(jar.name for jar in jars)]
    command = [*sandbox(container), "--unshare-net", "/spark/bin/spark-submit", *flags, "pipeline.py", *options]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (container / "run" / "predictions.csv").exists()
    assert b"travelled" in (container / "mlflow.db").read_bytes()
