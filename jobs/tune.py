"""`qdup tune` for spark-submit, with the same options: `spark-submit jobs/tune.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
