"""Executors that cannot see the driver's disk."""

import os
import subprocess
import sys

import pytest

from tests.cluster.servers import HOST, Master, Worker

_JOB = """
import sys, pytest
from pathlib import Path
from pyspark.sql import SparkSession
from qdup_spark import UserError
from qdup_spark.io.csv_output import write_csv

master, folder = sys.argv[1], Path(sys.argv[2])
spark = SparkSession.builder.master(master).config("spark.executor.memory", "512m").getOrCreate()
with pytest.raises(UserError, match="do not share the driver's folder"):
    write_csv(spark.range(3), folder / "out.csv", folder, [])
assert not (folder / "out.csv").exists()
"""


@pytest.mark.full
def test_a_local_output_is_refused_and_not_left_empty(tmp_path):
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")} | {"SPARK_LOCAL_IP": HOST}
    with Master(tmp_path) as master, Worker("worker", tmp_path, master.wait(), 1, "1g", bare=True) as worker:
        worker.wait()
        command = [sys.executable, "-c", _JOB, master.url, tmp_path / "out"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
