"""Starts the servers, runs a command with the variables that lead to them, and stops them again."""

import shlex
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from contextlib import suppress
from os import environ
from pathlib import Path

from tests.cluster.servers import running

parser = ArgumentParser(prog="python -m tests.cluster", description=__doc__)
parser.add_argument("--only", action="append", choices=("spark", "mlflow", "s3"), help="start this part; may repeat")
parser.add_argument("--cores", type=int, default=1, help="of each of the two workers (default: 1)")
parser.add_argument("--memory", default="2g", help="of each worker, for its executors' heaps (default: 2g)")
parser.add_argument("--bare", action="store_true", help="hide Python, the checkout and the caches from the workers")
parser.add_argument("--folder", type=Path, help="keeps the data, the logs and env.sh (default: a temporary one)")
parser.add_argument("command", nargs="*", help="after `--`. With none, the servers run until Ctrl-C")
args = parser.parse_args()

for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(stop, signal.default_int_handler)
with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="qdup-cluster-") as temporary:
    folder = args.folder or Path(temporary)
    with running(folder, args.only or ("spark", "mlflow", "s3"), args.cores, args.memory, args.bare) as cluster:
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in cluster.environment.items())
        (folder / "env.sh").write_text(exports)
        if args.command:
            sys.exit(subprocess.call(args.command, env=environ | cluster.environment))
        print(f"{exports}# Running until Ctrl-C. In another shell: source {folder / 'env.sh'}", flush=True)
        signal.pause()
