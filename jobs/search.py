"""`qdup search` for spark-submit, with the same options: `spark-submit jobs/search.py --help`."""

import sys

from qdup_spark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["search", *sys.argv[1:]]))
