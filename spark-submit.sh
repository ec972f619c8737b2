#!/usr/bin/env bash
# Runs a job with the settings in conf/spark-defaults.conf:
#
#     ./spark-submit.sh [Spark's flags] jobs/featurize.py [the job's options]
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
if [[ -z ${VIRTUAL_ENV:-}${CONDA_PREFIX:-} && -x $root/.venv/bin/spark-submit ]]; then
  PATH=$root/.venv/bin:$PATH
fi
if ! command -v spark-submit >/dev/null; then
  echo "Error: spark-submit is not on the PATH. Activate the environment that holds qdup-spark." >&2
  exit 1
fi
if ! command -v "${JAVA_HOME:+$JAVA_HOME/bin/}java" >/dev/null; then
  echo "Error: Spark needs Java 17, and none was found. Install it and point JAVA_HOME at it." >&2
  exit 1
fi

# As --conf flags: a later flag overrides them, and the cluster's own spark-defaults.conf is still read.
flags=()
while read -r key value || [[ -n $key ]]; do
  if [[ $key == spark.* ]]; then flags+=(--conf "$key=$value"); fi
done <"$root/conf/spark-defaults.conf"

exec spark-submit ${flags[@]+"${flags[@]}"} "$@"
