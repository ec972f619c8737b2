"""`qdup score` for spark-submit, with the same options: `spark-submit jobs/score.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
