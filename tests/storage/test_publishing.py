"""An output is whole or absent, and replaces nothing of the user's: on a disk, and on S3."""

import os
import signal
import subprocess
import sys
import time
from itertools import count

import pandas as pd
import pytest

from qdup_spark.errors import UserError
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.csv_output import write_pandas_csv
from qdup_spark.storage import check_output, editable_files, finished, owners, published, publishing, scratch
from qdup_spark.storage.locations import file_sizes
from tests.features.helpers import ROOT
from tests.storage.helpers import content, fill, fork, killed_at, names, outcome, publish


def test_a_rerun_replaces_the_output_and_a_failure_keeps_it(root):
    for text in ("first", "second", "third"):
        publish(root / "model", text)
    with pytest.raises(KeyboardInterrupt), publishing(root / "model", "model") as draft:
        fill(draft, "fourth")
        raise KeyboardInterrupt
    assert (content(root / "model"), names(root)) == ("third", ["model"])
    assert published(root / "model/inner/text").read_text() == "third"
    assert not [name for name in file_sizes(root) if "first" in name or "fourth" in name]


def test_a_failed_first_run_leaves_nothing(root):
    with pytest.raises(RuntimeError), publishing(root / "run/model", "model") as draft:
        fill(draft, "first")
        raise RuntimeError
    assert file_sizes(root) == {}


def test_a_kill_before_any_write_leaves_a_whole_output_and_the_next_run_clears_up(root):
    output, survivors = root / "model", []
    publish(output, "old")
    for step in count():
        if not killed_at(step, lambda: publish(output, "new")):
            break
        survivors.append(content(output))
        publish(output, "old")
        assert names(root) == ["model"]
        assert sum(name.endswith("inner/text") for name in file_sizes(output)) <= 2
    assert survivors == sorted(survivors, reverse=True) and set(survivors) == {"old", "new"}


def test_a_kill_before_any_write_leaves_a_whole_csv_that_can_be_replaced(root):
    def write(text):
        write_pandas_csv([pd.DataFrame({"a": [text]})], root / "out.csv")

    survivors = set()
    write("old")
    for step in count():
        if not killed_at(step, lambda: write("new")):
            break
        survivors.add((root / "out.csv").read_text())
        write("old")
        assert names(root) == [".out.csv.receipts", "out.csv"]
    assert survivors == {"a\nold\n", "a\nnew\n"}


def test_a_disk_that_cannot_swap_folders_gets_the_earlier_output_back(tmp_path, monkeypatch):
    monkeypatch.setattr("qdup_spark.storage.publish._exchange", lambda *_: False)
    publish(tmp_path / "model", "old")
    step = next(
        n
        for n in count()
        if killed_at(n, lambda: publish(tmp_path / "model", "old")) and "model" not in names(tmp_path)
    )
    assert step
    with scratch.scratch_beside(tmp_path / "other"):
        assert content(tmp_path / "model") == "old"


def test_two_runs_on_one_output_leave_each_other_alone(root):
    with publishing(root / "model", "model") as draft:
        fill(draft, "slow")
        assert outcome(fork(lambda: [publish(root / "model", f"quick{n}") for n in range(3)])) == 0
        assert content(root / "model") == "quick2"
    assert (content(root / "model"), names(root)) == ("slow", ["model"])


def test_racing_runs_all_succeed_and_the_output_is_never_absent(tmp_path):
    def race(name):
        for turn in range(30):
            publish(tmp_path / "model", f"{name}{turn}")
            write_pandas_csv([pd.DataFrame({"a": [f"{name}{turn}"]})], tmp_path / "out.csv")

    publish(tmp_path / "model", "first")
    racers = [fork(lambda name=name: race(name)) for name in "abc"]
    while not all(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) for pid in racers):
        assert (tmp_path / "model").is_dir()
    assert list(map(outcome, racers)) == [0, 0, 0]
    assert content(tmp_path / "model").endswith("29")
    check_csv_output(tmp_path / "out.csv")


def test_a_run_on_another_machine_is_dead_only_once_its_heart_has_stopped(tmp_path, monkeypatch):
    def elsewhere():
        owners._machine, scratch.HEARTBEAT_SECONDS = lambda: "0123abcd", 0.01
        with publishing(tmp_path / "model", "model") as draft:
            fill(draft, "theirs")
            while not list(tmp_path.glob("*/heartbeat")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGSTOP)

    os.waitpid(pid := fork(elsewhere), os.WUNTRACED)
    (heartbeat,) = tmp_path.glob("*/heartbeat")
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    os.utime(heartbeat, (later, later))
    publish(tmp_path / "model", "ours")
    assert heartbeat.exists()
    os.utime(heartbeat, (0, 0))
    publish(tmp_path / "model", "ours")
    assert names(tmp_path) == ["model"]
    os.kill(pid, signal.SIGCONT)
    assert (outcome(pid), content(tmp_path / "model")) == (1, "ours")


_FILLING = """
import pandas as pd, pytest, sys
from pathlib import Path
from qdup_spark.io.csv_output import write_pandas_csv
from tests.storage.helpers import *

disk = Path(sys.argv[1])
def write(text, filler=0):
    with publishing(disk / "model", "model") as draft:
        fill(draft, text)
    write_pandas_csv([pd.DataFrame({"a": [text]})], disk / "out.csv")

failures = 0
for pages in range(12):
    write("old")
    free = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes((free.f_bavail - pages) * free.f_bsize))
    try:
        write("new")
    except OSError as error:
        assert "No space" in str(error)
        failures += 1
    assert content(disk / "model") in ("old", "new") and pd.read_csv(disk / "out.csv").a[0] in ("old", "new")
    (disk / "filler").unlink()
    assert names(disk) == [".out.csv.receipts", "model", "out.csv"]
assert 1 < failures < 12, failures
"""


def test_a_disk_that_fills_at_any_write_keeps_whole_outputs(small_disk, tmp_path):
    command = small_disk(tmp_path, "256k", sys.executable, "-c", _FILLING, tmp_path)
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_refusals(root):
    publish(root / "model", "trees")
    (root / "mine").mkdir()
    (root / "mine/notes.txt").write_text("mine")
    for name, message in [
        ("model", "earlier model output"),
        ("mine/notes.txt", "is a file"),
        ("mine", "did not write"),
    ]:
        with pytest.raises(UserError, match=message):
            publish(root / name, "rows", "features")
    with pytest.raises(UserError, match="did not write it"):
        write_pandas_csv([pd.DataFrame({"a": [1]})], root / "mine/notes.txt")
    assert (content(root / "model"), (root / "mine/notes.txt").read_text()) == ("trees", "mine")


def test_refusals_on_a_disk(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.chdir(tmp_path)
    for path, message in [("file/below", "Cannot write"), (".", "working folder")]:
        with pytest.raises(UserError, match=message):
            check_output(path, "features")


def test_a_file_added_to_an_output_is_kept_even_if_added_during_the_run(root):
    publish(root / "model", "trees")
    with pytest.raises(UserError, match=r"notes\.txt"), publishing(root / "model", "model"):
        (published(root / "model") / "notes.txt").write_text("mine")
    assert published(root / "model/notes.txt").read_text() == "mine"


def test_a_link_stays_a_link(tmp_path):
    publish(tmp_path / "real", "first")
    (tmp_path / "link").symlink_to("real")
    publish(tmp_path / "link", "second")
    assert (tmp_path / "link").is_symlink() and content(tmp_path / "real") == "second"


def test_an_output_is_finished_for_its_own_key_and_while_it_is_whole(root):
    publish(root / "model", "trees", key="a")
    assert (finished(root / "model", "a"), finished(root / "model", "b")) == (published(root / "model"), None)
    published(root / "model/trees.txt").write_text("cut")
    assert finished(root / "model", "a") is None


def test_an_edited_file_is_never_replaced(root):
    def write(text, meanwhile=lambda: None):
        with publishing(root / "out", "clusters", editable="review*.csv") as draft:
            (draft / "review.csv").write_text(text)
            meanwhile()
        return {file.name: file.read_text() for file in editable_files(root / "out", "review*.csv")}

    assert write("1") == {"review.csv": "1"}
    assert write("2") == {"review.csv": "2"}
    assert write("3", lambda: (root / "out/review.csv").write_text("mine")) == {
        "review.csv": "mine",
        "review-2.csv": "3",
    }
    assert write("4") == {"review.csv": "mine", "review-2.csv": "4"}
    (root / "out/review.csv").unlink()
    assert write("5") == {"review.csv": "5"}


def test_an_open_spreadsheet_blocks_no_rerun(root):
    for text in ("first", "second"):
        with publishing(root / "out", "clusters", editable="*.*s[vx]") as draft:
            (draft / "review.csv").write_text(text)
        for name in (".~lock.review.csv#", "~$review.xlsx"):
            (published(root / "out") / name).write_text("open")
    assert [file.read_text() for file in editable_files(root / "out", "*.*s[vx]")] == ["second"]


def test_a_temporary_folder_from_another_boot_or_container_goes_once_it_is_silent(tmp_path, monkeypatch):
    (theirs := tmp_path / "qdup-temporary-1700000000-00000000-1-1-000000").mkdir()
    os.utime(theirs, (0, 0))  # As a copy of an old folder does.
    monkeypatch.setattr(scratch, "HEARTBEAT_SECONDS", 0.01)
    ours = scratch.temporary_folder(tmp_path)
    assert theirs.exists()
    for _ in range(2):
        touched = ours.stat().st_ctime_ns
        while ours.stat().st_ctime_ns == touched:
            time.sleep(0.01)
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    scratch.temporary_folder(tmp_path)
    assert (theirs.exists(), ours.exists()) == (False, True)
