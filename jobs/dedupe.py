"""`qdup dedupe` for spark-submit, with the same options: `spark-submit jobs/dedupe.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["dedupe", *sys.argv[1:]]))
