"""`--json`: one line for machines on standard output, and nothing else there."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from qdup_spark.redaction import redact

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130
_STATUS = {0: "ok", FAILED: "failed", MISTAKE: "bad_input", INTERRUPTED: "interrupted"}
_VERBATIM = ("status", "output")  # A program goes on from these, and an output that holds a password is refused.
WRONG_OPTIONS = "The options are wrong. Standard error says how."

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
    """For an unredacted stream: only texts are redacted, so that a secret that reads like a number breaks nothing.

    NaN, which JSON lacks, becomes null. Escaped to ASCII, the line survives any locale.
    """
    from pydantic_core import to_json

    seconds = round(time.monotonic() - start, 1)
    summary = {"command": command, "status": _STATUS[code], "exit_code": code, "seconds": seconds, **details}
    plain = json.loads(to_json(summary, fallback=_plain), parse_constant=lambda _: None)
    print(json.dumps({key: v if key in _VERBATIM else _redacted(v) for key, v in plain.items()}), flush=True)


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value) if isinstance(value, str) else value


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)
