"""What the terminal shows: stages and progress on standard error, tables on standard output."""

import logging
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from qdup_spark.progress import log

_CLEAR_LINE = "\r\x1b[K"


class _Display(logging.Handler):
    """Prints each message. On a terminal, a last line shows the stage that is running."""

    def __init__(self) -> None:
        super().__init__()
        self.is_live = sys.stderr.isatty()
        self.running: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        stage = getattr(record, "stage", None)
        if stage and record.levelno == logging.DEBUG:
            self.running[stage] = time.monotonic()
            return
        self.running.pop(stage or "", None)
        prefix = "  " if stage else "Warning: " if record.levelno >= logging.WARNING else ""
        print(_CLEAR_LINE * self.is_live + prefix + record.getMessage(), file=sys.stderr, flush=True)

    def tick(self, stopped: threading.Event) -> None:
        while not stopped.wait(0.5):
            tasks = _task_progress() if self.running else ""
            assert self.lock
            with self.lock:
                if self.running:
                    name, seconds = ", ".join(self.running), time.monotonic() - min(self.running.values())
                    print(f"{_CLEAR_LINE}  {name:<28} {seconds:4.0f} s   {tasks}", end="", file=sys.stderr, flush=True)


def _task_progress() -> str:
    with suppress(Exception):  # Spark may be starting or stopping.
        tracker = sys.modules["pyspark"].SparkContext._active_spark_context.statusTracker()
        stages = [tracker.getStageInfo(stage) for stage in tracker.getActiveStageIds()]
        if stages:
            return f"{sum(s.numCompletedTasks for s in stages)} of {sum(s.numTasks for s in stages)} tasks"
    return ""


@contextmanager
def showing_progress() -> Iterator[None]:
    display, stopped = _Display(), threading.Event()
    log.addHandler(display)
    log.setLevel(logging.DEBUG)
    ticker = threading.Thread(target=display.tick, args=(stopped,), daemon=True)
    if display.is_live:
        ticker.start()
    try:
        yield
    finally:
        stopped.set()
        log.removeHandler(display)
        if display.is_live:
            ticker.join(2)
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]], right_aligned: Sequence[int] = ()) -> None:
    """The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(w) if i in right_aligned else cell.ljust(w)
            for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        )
        print(("  " + "  ".join(cells)).rstrip())
