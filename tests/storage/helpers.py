import os
import signal
import sys
import traceback

from qdup_spark.storage import Remote, published, publishing
from qdup_spark.storage.locations import file_sizes

_WRITES = {"mkdir", "write_bytes", "write_text", "unlink", "rename", "replace", "replace_with", "_exchange", "rmtree"}


def publish(path, text, kind="model", **options):
    with publishing(path, kind, **options) as draft:
        fill(draft, text)


def fill(draft, text):
    (draft / "inner").mkdir()
    for name in (f"{text}.txt", "inner/text"):
        (draft / name).write_text(text)


def content(path):
    """The text of the one run that all files of an output come from."""
    folder = published(path)
    text = (folder / "inner/text").read_text()
    assert set(file_sizes(folder)) - {"_qdup_output.json"} == {f"{text}.txt", "inner/text"}
    return text


def names(folder):
    if isinstance(folder, Remote) and folder.scheme == "s3a":  # SeaweedFS lists an emptied folder for a while.
        return sorted({name.partition("/")[0] for name in file_sizes(folder)})
    return sorted(path.name for path in folder.iterdir())


def fork(work):
    """The id of a process that does the work. It shares the tests' JVM, so they must leave that alone meanwhile."""
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def outcome(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed_at(step, work):
    """Runs the work in a process that gets SIGKILL before its write number `step`. False if it has fewer."""

    def count(frame, event, _):
        nonlocal step
        if event != "call" or frame.f_code.co_name not in _WRITES or "dataclasses" in frame.f_code.co_filename:
            return
        # Clearing up after other runs takes a number of writes that varies.
        if all(caller.f_code.co_name != "_sweep" for caller, _ in traceback.walk_stack(frame)):
            if not step:
                os.kill(os.getpid(), signal.SIGKILL)
            step -= 1

    code = outcome(fork(lambda: (sys.setprofile(count), work())))
    assert code in (0, -signal.SIGKILL)
    return code != 0
