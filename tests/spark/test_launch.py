"""Each test starts a JVM of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from qdup_spark.spark import java
from tests.cluster.servers import free_ports

ROOT = Path(__file__).parents[2]
PROBE = str(Path(__file__).with_name("probe_job.py"))
PASSWORD = "hunter2 a\\b=c"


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
    assert seen["password"] == PASSWORD and "hunter2" not in seen["command"]
    assert Path(seen["worker"][0]).parent == Path(sys.executable).parent
    assert seen["worker"][1] == "1"
    assert not list(folder.iterdir())


def test_python_starts_a_silent_local_spark(start, tmp_path):
    conf = f"spark.conf=spark.mine=1,spark.my.password={PASSWORD}"
    seen, log = report(start(sys.executable, PROBE, "describe", "spark.master=local[1]", conf))
    assert log == ""
    assert Path(seen["worker"][2]).is_file()  # Not inside Spark's zip.
    assert (seen["conf"]["spark.master"], seen["conf"]["spark.mine"]) == ("local[1]", "1")
    assert_private_and_tidy(seen, tmp_path)


@pytest.mark.full
def test_flags_override_conf_and_settings(start, tmp_path):
    flags = ["--master", "local[1]", "--driver-memory", "900m", "--conf", "spark.sql.shuffle.partitions=7"]
    flags += ["--conf", f"spark.my.password={PASSWORD}"]
    settings = ["spark.master=local[2]", "spark.conf=spark.sql.shuffle.partitions=9"]
    seen, log = report(start(ROOT / "spark-submit.sh", *flags, PROBE, "describe", *settings))
    assert " INFO " not in log
    assert seen["conf"]["spark.master"] == "local[1]"
    assert seen["conf"]["spark.driver.memory"] == "900m"
    assert seen["conf"]["spark.sql.shuffle.partitions"] == "7"
    assert seen["conf"]["spark.driver.defaultJavaOptions"] == java.JVM_FLAGS
    assert_private_and_tidy(seen, tmp_path)


@pytest.mark.full
def test_bare_spark_submit_loads_graphframes(start):
    cores, log = report(start("spark-submit", PROBE, "graph"))
    assert cores == [2, 2, 2]
    assert " INFO " not in log


@pytest.mark.full
def test_a_job_leaves_an_archive_of_classes_that_the_next_maps(start, tmp_path):
    def mapped():
        paths, _ = report(start(sys.executable, PROBE, "typical", QDUP_CACHE=str(tmp_path)))
        return [Path(path) for path in paths if Path(path).is_relative_to(tmp_path)]

    assert not mapped()
    deadline = time.monotonic() + 240
    while not (archives := list(tmp_path.glob("classes/*.jsa"))) and time.monotonic() < deadline:
        time.sleep(1)
    assert archives and mapped() == archives
    archives[0].unlink()
    archives[0].write_text("damaged")
    assert not mapped()


@pytest.mark.full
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
    assert log.startswith("Error: Unknown master 'lokal'")
    assert len(log.splitlines()) == 1


def test_a_master_that_is_down_fails_the_run_at_once(start):
    master = f"spark://127.0.0.1:{free_ports(1)[0]}"
    process = start(ROOT / "spark-submit.sh", "--master", master, PROBE, "describe")
    assert f"No Spark master answers at {master}" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.full
def test_a_master_that_never_answers_is_given_up(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = [f"spark.master=spark://127.0.0.1:{silent.getsockname()[1]}", "spark.wait_seconds=15"]
        process = start(
            sys.executable, PROBE, "describe", *settings, PYSPARK_PYTHON="python3", SPARK_LOCAL_IP="127.0.0.1"
        )
        assert "gave the job no answer for 15 s" in process.communicate()[1]


@pytest.mark.full
@pytest.mark.parametrize("launcher", ["qdup", "spark-submit.sh"])
def test_sparks_own_log_shows_no_secret(start, launcher):
    job = ["qdup", "profile"] if launcher == "qdup" else [ROOT / launcher, ROOT / "jobs" / "profile_pairs.py"]
    conf = "spark.conf=spark.logConf=true,spark.redaction.regex=nothing,spark.store=jdbc://me:hunter2@db,spark.copy=0123456789"
    options = ["--input", ROOT / "examples" / "helpdesk_test.csv", "--verbose", "--set", conf]
    printed = "".join(start(*job, *options, DB_PASSWORD="0123456789").communicate())
    assert "spark.store=jdbc://me:***@db" in printed and "spark.copy=***" in printed
    assert "hunter2" not in printed


@pytest.mark.full
def test_dynamic_allocation_is_refused_only_for_trees(start):
    dynamic = "spark.conf=spark.dynamicAllocation.enabled=true,spark.dynamicAllocation.shuffleTracking.enabled=true"
    out, log = start(sys.executable, PROBE, "trees", "spark.master=local-cluster[1,1,1024]", dynamic).communicate()
    assert out == "logistic may run\n"
    assert "Set spark.dynamicAllocation.enabled=false" in log


def test_ctrl_c_ends_python_and_the_jvm(start):
    process = start(sys.executable, PROBE, "wait")
    assert process.stdout.readline() == "started\n"
    (jvm,) = psutil.Process(process.pid).children()
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
    jvm.wait(timeout=120)


@pytest.mark.full
def test_a_cluster_gets_shipped_folders_and_reliable_checkpoints(start, tmp_path):
    settings = ["spark.master=local-cluster[2,1,1024]", "spark.checkpoint_dir=checkpoints"]
    seen, _ = report(start(sys.executable, PROBE, "cluster", *settings))
    assert seen.pop("calls") == 1
    assert seen == {"local": False, "read": "shipped", "same": True, "cores": [2, 2, 2], "checkpointed": True}
    assert not (tmp_path / "checkpoints").exists()
