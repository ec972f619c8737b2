"""`qdup train` for spark-submit, with the same options: `spark-submit jobs/train.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
