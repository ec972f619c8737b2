"""The entry point of `qdup` and of the scripts in `jobs/`."""

import logging
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from qdup_spark.cli.parser import SETTING, build_parser
from qdup_spark.errors import UserError

if TYPE_CHECKING:
    from qdup_spark.config import Config

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130
_STOPS = (signal.SIGINT, signal.SIGTERM)


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    for stop in _STOPS:
        signal.signal(stop, _interrupt)
    from qdup_spark.cli.terminal import showing_progress

    if not args.verbose:  # Py4J logs an interrupted call, with its traceback, to the root logger.
        logging.getLogger().addHandler(logging.NullHandler())

    try:
        with warnings.catch_warnings(action=None if args.verbose else "ignore"), showing_progress():
            config = _settings(args)
            import_module(f"qdup_spark.cli.{args.command}").run(args, config)
    except UserError as error:
        return _fail(str(error), MISTAKE)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:  # As by `qdup features | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # Py4J reports an interrupted call as its own error.
            return _fail("Interrupted.", INTERRUPTED)
        if args.verbose:
            raise
        return _fail(f"The run failed: {_cause(error)}\nRun again with --verbose for the details.", FAILED)
    return 0


def _interrupt(*_: object) -> None:
    """A scheduler's stop cleans up as Ctrl-C does, and a second signal does not break into that."""
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def _settings(args: Namespace) -> "Config":
    from qdup_spark.config.loading import load_config, parse_assignment

    shortcuts = {key.removeprefix(SETTING): v for key, v in vars(args).items() if SETTING in key and v is not None}
    return load_config(args.config, dict(map(parse_assignment, args.set)) | shortcuts)


def _cause(error: Exception) -> str:
    """The one telling line of an error, which from Spark may hold a whole Java or Python stack."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith(("\t", " "))]
    named = [line for line in lines if "Error:" in line or "Exception:" in line]
    return (named[-1] if named else f"{type(error).__name__}: {lines[0] if lines else ''}")[:500]


def _fail(message: str, code: int) -> int:
    print(f"qdup: {message}", file=sys.stderr)
    return code
