"""Whole jobs that are killed, run out of disk, or run twice at once."""

import io
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

from qdup_spark import FeatureTable, load_model
from qdup_spark.storage.locations import file_sizes
from tests.features.helpers import ROOT
from tests.storage.helpers import names

pytestmark = pytest.mark.full
TRAIN = ROOT / "examples" / "helpdesk_train.csv"
QDUP = [sys.executable, "-c", "import sys; from qdup_spark.cli.main import main; sys.exit(main())"]
QUICK = ["--set", "model.kind=logistic", "--set", "linear.iterations=5", "--set", "spark.master=local[1]"]


def start(*command):
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_")}
    return subprocess.Popen(
        list(map(str, command)), env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def run(*arguments, killed_after=None):
    """What the job said, up to the line at which its driver got SIGKILL."""
    said = ""
    with start(*QDUP, *arguments, *QUICK) as job:
        for line in job.stdout:
            said += line
            if killed_after and line.strip().startswith(killed_after):
                job.kill()
                break
    assert job.returncode == (-signal.SIGKILL if killed_after else 0), said
    return said


@pytest.mark.parametrize("root", ["disk", "s3"], indirect=True)
def test_a_killed_pipeline_keeps_the_last_run_and_resumes_after_each_stage(spark, root):
    def state():
        return (
            FeatureTable.open(spark, root / "run/features").rows.count(),
            "graph" in load_model(str(root / "run")).parts,
            len(pd.read_csv(io.BytesIO((root / "run/predictions.csv").read_bytes()))),
        )

    root.mkdir(exist_ok=True)
    (root / "pairs.csv").write_bytes(TRAIN.read_bytes())
    command = ["pipeline", "--train", root / "pairs.csv", "--output", root / "run"]
    command += ["--set", f"sentence.store={root}/store", "--families"]
    run(*command, "length", "--sample", 200)
    command.append("length,sentence,graph")

    assert "Reusing" not in run(*command, killed_after="graph")
    said = run(*command, killed_after="embeddings")
    assert "Reusing the graph" in said and "Encoding" in said
    said = run(*command, killed_after="write")
    assert "Reusing the graph" in said and "Encoding" not in said
    assert state() == (200, False, 200)
    assert "Reusing the features" in run(*command, killed_after="report and save")
    assert state() == (200, True, 200)
    said = run(*command)
    assert "Reusing the features" in said and "Reusing the model" in said
    assert state() == (600, True, 600)
    assert not [name for name in file_sizes(root) if ".qdup-" in name]


@pytest.mark.parametrize("root", ["disk", "s3"], indirect=True)
def test_two_jobs_on_one_output_both_finish(spark, root):
    command = [*QDUP, "featurize", "--input", TRAIN, "--output", root / "F", "--families", "length", *QUICK]
    for job in [start(*command, "--sample", rows) for rows in (100, 300)]:
        said = job.communicate()[0]
        assert job.returncode == 0, said
    table = FeatureTable.open(spark, root / "F")
    assert table.rows.count() == table.manifest.rows in (100, 300)
    assert names(root) == ["F"]


def test_a_job_that_fills_the_disk_fails_and_keeps_the_last_output(small_disk, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = """
        "$@" --sample 20 || exit
        head -c $(($(df --output=avail -B1 "$0" | tail -1) - 100000)) /dev/zero > "$0/filler"
        "$@"; echo "exit code $?"
        cp -r "$0" "$0-after"
    """
    job = [*QDUP, "featurize", "--input", TRAIN, "--output", disk / "F", "--families", "length,token", *QUICK]
    said = start(*small_disk(disk, "2m", "sh", "-c", script, disk, *job)).communicate()[0]
    assert "No space left" in said and "exit code 1" in said and said.count("  vocabulary ") == 2, said
    assert len(pd.read_parquet(tmp_path / "disk-after/F")) == 20
    assert names(tmp_path / "disk-after") == ["F", "filler"]
