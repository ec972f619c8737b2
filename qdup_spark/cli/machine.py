"""`--json`: one line for machines on standard output, and nothing else there."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130
_STATUS = {0: "ok", FAILED: "failed", MISTAKE: "bad_input", INTERRUPTED: "interrupted"}

Summary = dict[str, object]
"""What a command's `run` returns. Values may be records, dataclasses, paths and NumPy numbers too."""


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """By descriptor as well, since the JVM and native libraries write there."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def print_summary(command: str | None, code: int, start: float, details: Summary) -> None:
    """NaN, which JSON lacks, becomes null. Escaped to ASCII, the line survives any locale."""
    from pydantic_core import to_json

    seconds = round(time.monotonic() - start, 1)
    summary = {"command": command, "status": _STATUS[code], "exit_code": code, "seconds": seconds, **details}
    print(json.dumps(json.loads(to_json(summary, fallback=_plain), parse_constant=lambda _: None)), flush=True)


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
