"""`qdup pipeline` for spark-submit, with the same options: `spark-submit jobs/pipeline.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["pipeline", *sys.argv[1:]]))
