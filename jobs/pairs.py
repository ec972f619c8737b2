"""`qdup pairs` for spark-submit, with the same options: `spark-submit jobs/pairs.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["pairs", *sys.argv[1:]]))
