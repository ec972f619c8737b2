"""qdup pairs"""

from argparse import Namespace

from pyspark.sql import functions as F

from qdup_spark.cli.corpus import read_corpus
from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.config import Config
from qdup_spark.io.corpus import stage_corpus
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.csv_output import write_csv
from qdup_spark.progress import Stopwatch
from qdup_spark.stages.mine_pairs import draw_pairs
from qdup_spark.storage import scratch_beside


def run(args: Namespace, config: Config) -> Summary:
    check_csv_output(args.output, [args.input])
    with scratch_beside(args.output) as scratch:
        staged = stage_corpus(args.input, config, scratch, args.duplicate_of)
        with session_for(staged.table.rows, config, args.verbose) as spark:
            corpus = read_corpus(spark, staged, config)
            mined = draw_pairs(corpus, config, Stopwatch(), args.output)
            write_csv(mined.pairs.withColumn("order", F.xxhash64("id1", "id2")), args.output, scratch, ["order"])
    if mined.unusable:
        print(f"  Left out {mined.unusable:,} links that repeat, or lead to no other text in the same scope.")
    print(f"Wrote {mined.duplicates:,} duplicates and {mined.others:,} unlinked neighbours to {args.output}.")
    print("Train on them with `qdup pipeline --train`, which leaves the graph features out for such pairs.")
    return {"output": args.output, "duplicates": mined.duplicates, "others": mined.others, "unusable": mined.unusable}
