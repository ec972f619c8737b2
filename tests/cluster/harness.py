"""Starts jobs on the cluster, reads what they wrote, and kills its processes."""

import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from mlflow import MlflowClient

from tests.cluster.application import ROOT

EXAMPLES = {name: ROOT / "examples" / f"helpdesk_{name}.csv" for name in ("train", "test", "tickets")}
TRAIN, TEST, TICKETS = (f"s3a://qdup/in/{path.name}" for path in EXAMPLES.values())


def environment(cluster):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))}
    return inherited | cluster.environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def submit(cluster, folder, *words):
    return execute(cluster, folder, ROOT / "spark-submit.sh", "--master", cluster.master.url, *words)


def execute(cluster, folder, *command):
    done = subprocess.run(command, cwd=folder, env=environment(cluster), capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def summary(command, folder, env):
    """The JSON line of a command, which must succeed."""
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def assert_same_features(table, expected):
    ordered = (rows.sort_values(["source", "source_row"], ignore_index=True) for rows in (table, expected))
    pd.testing.assert_frame_equal(*ordered, check_exact=True)


def predictions(cluster, uri):
    return pd.read_csv(io.BytesIO(cluster.s3.read(uri)))


def runs(cluster, name):
    client = MlflowClient(cluster.tracking.uri)
    return client.search_runs([client.get_experiment_by_name("qdup").experiment_id], f"run_name = '{name}'")


def once(condition, action):
    def check():
        if not check.is_done and condition():
            check.is_done = True
            action()

    check.is_done = False
    return check


def kill_an_executor(cluster):
    (executor,) = cluster.workers[0].executors()
    kill_with_children(executor)


def kill_with_children(parent):
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def workers_exchange_histograms(cluster):
    """Whether a process of one executor is connected to a Python of the other, as only XGBoost's are."""
    links = [set(), set()]
    with suppress(psutil.NoSuchProcess):
        for found, worker in zip(links, cluster.workers, strict=True):
            for process in (child for executor in worker.executors() for child in executor.children(recursive=True)):
                found.update((link.laddr.port, link.raddr.port) for link in process.net_connections() if link.raddr)
    return any((remote, own) in links[1] for own, remote in links[0])
