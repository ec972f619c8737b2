"""`qdup blend` for spark-submit, with the same options: `spark-submit jobs/blend.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["blend", *sys.argv[1:]]))
