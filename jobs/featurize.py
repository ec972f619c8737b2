"""`qdup featurize` for spark-submit, with the same options: `spark-submit jobs/featurize.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["featurize", *sys.argv[1:]]))
