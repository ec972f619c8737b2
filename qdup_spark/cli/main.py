"""The entry point of `qdup` and of the scripts in `jobs/`."""

import logging
import os
import signal
import sys
import time
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from qdup_spark.cli.machine import FAILED, INTERRUPTED, MISTAKE, WRONG_OPTIONS, Summary, output_to_stderr, print_summary
from qdup_spark.cli.parser import build_parser
from qdup_spark.daemon import prefer_installed_pyspark
from qdup_spark.errors import Unavailable, UserError
from qdup_spark.redaction import redact, redacted_output, remember_secrets

_STOPS = (signal.SIGINT, signal.SIGTERM)


def main(argv: Sequence[str] | None = None) -> int:
    owns_process, start = argv is None, time.monotonic()
    argv = sys.argv[1:] if argv is None else argv
    remember_secrets(*argv)
    try:
        with redacted_output():
            args = build_parser().parse_args(argv)
    except SystemExit as refusal:
        if refusal.code and "--json" in argv:
            print_summary(argv[0], MISTAKE, start, {"error": WRONG_OPTIONS})
        raise
    with redacted_output(), output_to_stderr() if args.json else nullcontext():
        code, summary = _run(args, owns_process)
    if args.json:
        print_summary(args.command, code, start, summary)
    return code


def _run(args: Namespace, owns_process: bool) -> tuple[int, Summary]:
    for stop in _STOPS:
        signal.signal(stop, _interrupt)
    prefer_installed_pyspark()
    from qdup_spark.cli.connection import connected
    from qdup_spark.cli.options import settings_of
    from qdup_spark.cli.terminal import showing_progress

    if not args.verbose:  # Py4J logs an interrupted call, with its traceback, to the root logger.
        logging.getLogger().addHandler(logging.NullHandler())

    try:
        with warnings.catch_warnings(action=None if args.verbose else "ignore"), showing_progress():
            config = settings_of(args)
            with connected(args, config, owns_process):
                return 0, import_module(f"qdup_spark.cli.{args.command}").run(args, config)
    except UserError as error:
        return fail(str(error), exit_code(error))
    except KeyboardInterrupt:
        return fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:  # As by `qdup features | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED, {"error": "The output was closed."}
    except Exception as error:
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # Py4J reports an interrupted call as its own error.
            return fail("Interrupted.", INTERRUPTED)
        if args.verbose:
            traceback.print_exc()
        hint = "" if args.verbose else "\nRun again with --verbose for the details."
        return fail(f"The run failed: {_cause(error)}{hint}", FAILED)


def exit_code(error: UserError) -> int:
    """A scheduler may retry a failed run; after a mistake that is pointless."""
    return FAILED if isinstance(error, Unavailable) else MISTAKE


def _interrupt(*_: object) -> None:
    """A scheduler's stop cleans up as Ctrl-C does, and a second signal does not break into that."""
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def _cause(error: Exception) -> str:
    """The one telling line of an error, which from Spark may hold a whole Java or Python stack."""
    lines = [line for line in redact(str(error)).splitlines() if line.strip() and not line.startswith(("\t", " "))]
    named = [line for line in lines if "Error:" in line or "Exception:" in line]
    return (named[-1] if named else f"{type(error).__name__}: {lines[0] if lines else ''}")[:500]


def fail(message: str, code: int) -> tuple[int, Summary]:
    print(f"qdup: {redact(message)}", file=sys.stderr)
    return code, {"error": message}
