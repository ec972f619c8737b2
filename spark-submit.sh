#!/usr/bin/env bash
# Runs a job with the profile in conf/ for its master, and sends a cluster what it lacks (see docs/cluster.md):
#
#     ./spark-submit.sh [Spark's flags] jobs/featurize.py [the job's options]
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
if [[ -z ${VIRTUAL_ENV:-}${CONDA_PREFIX:-} && -x $root/.venv/bin/qdup ]]; then
  PATH=$root/.venv/bin:$PATH
fi
if ! command -v qdup >/dev/null; then
  echo "qdup: qdup is not on the PATH. Activate the environment that holds qdup-spark." >&2
  exit 2
fi

exec "$(dirname "$(readlink -f "$(command -v qdup)")")/python3" -P -m qdup_spark.cli.submit "$root/conf" "$@"
