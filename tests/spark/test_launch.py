"""Each test starts a JVM of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from qdup_spark.spark import java

ROOT = Path(__file__).parents[2]
PROBE = str(Path(__file__).with_name("probe_job.py"))


@pytest.fixture
def start(tmp_path):
    def start(*command, **variables):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("SPARK_", "PYSPARK_"))}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = inherited | {"PATH": path, "VIRTUAL_ENV": sys.prefix, "PYTHONPATH": str(ROOT)} | variables
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=pipe, stderr=pipe, text=True)

    return start


def report(process):
    out, err = process.communicate()
    assert process.returncode == 0, out + err
    return json.loads(out), err


def assert_private_and_tidy(seen, folder):
    assert seen["listening"] == ["127.0.0.1"]
    assert Path(seen["worker"][0]).parent == Path(sys.executable).parent
    assert seen["worker"][1] == "1"
    assert not list(folder.iterdir())


def test_python_starts_a_silent_local_spark(start, tmp_path):
    seen, log = report(start(sys.executable, PROBE, "describe", "spark.master=local[1]", "spark.conf=spark.mine=1"))
    assert log == ""
    assert (seen["conf"]["spark.master"], seen["conf"]["spark.mine"]) == ("local[1]", "1")
    assert_private_and_tidy(seen, tmp_path)


def test_flags_override_conf_and_settings(start, tmp_path):
    flags = ["--master", "local[1]", "--driver-memory", "900m", "--conf", "spark.sql.shuffle.partitions=7"]
    settings = ["spark.master=local[2]", "spark.conf=spark.sql.shuffle.partitions=9"]
    seen, log = report(start(ROOT / "spark-submit.sh", *flags, PROBE, "describe", *settings))
    assert " INFO " not in log
    assert seen["conf"]["spark.master"] == "local[1]"
    assert seen["conf"]["spark.driver.memory"] == "900m"
    assert seen["conf"]["spark.sql.shuffle.partitions"] == "7"
    assert seen["conf"]["spark.driver.defaultJavaOptions"] == java.JVM_FLAGS
    assert_private_and_tidy(seen, tmp_path)


def test_bare_spark_submit_loads_graphframes(start):
    cores, log = report(start("spark-submit", PROBE, "graph"))
    assert cores == [2, 2, 2]
    assert " INFO " not in log


def test_an_empty_repository_is_one_clear_error(start, tmp_path):
    ivy = tmp_path / "ivy.xml"
    ivy.write_text(
        '<ivysettings><settings defaultResolver="empty"/><resolvers>'
        f'<ibiblio name="empty" m2compatible="true" root="{tmp_path.as_uri()}"/></resolvers></ivysettings>'
    )
    conf = f"spark.conf=spark.jars.ivySettings={ivy},spark.jars.ivy={tmp_path}"
    _, log = start(sys.executable, PROBE, "graph", conf, QDUP_CACHE=str(tmp_path)).communicate()
    assert log.startswith("Error: Cannot get io.graphframes:graphframes-spark")
    assert "spark.graphframes_jars" in log


def test_a_mistyped_master_is_one_clear_error(start):
    _, log = start(sys.executable, PROBE, "describe", "spark.master=lokal").communicate()
    assert log.startswith("Error: Spark did not start")
    assert len(log.splitlines()) == 1


def test_ctrl_c_ends_python_and_the_jvm(start):
    process = start(sys.executable, PROBE, "wait")
    assert process.stdout.readline() == "started\n"
    (jvm,) = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
    jvm.wait(timeout=120)


@pytest.mark.full
def test_a_cluster_gets_shipped_folders_and_reliable_checkpoints(start):
    settings = ["spark.master=local-cluster[2,1,1024]", "spark.checkpoint_dir=checkpoints"]
    seen, _ = report(start(sys.executable, PROBE, "cluster", *settings))
    assert seen.pop("calls") == 1
    assert seen == {"local": False, "read": "shipped", "same": True, "cores": [2, 2, 2], "checkpointed": True}
