"""`qdup profile` for spark-submit, with the same options: `spark-submit jobs/profile_pairs.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["profile", *sys.argv[1:]]))
