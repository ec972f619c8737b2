"""qdup profile"""

import tempfile
from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.cli.table_summaries import print_inputs
from qdup_spark.config import Config
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.report.profile import profile_lines
from qdup_spark.stages.profile import profile
from qdup_spark.storage import locate, scratch_beside


def run(args: Namespace, config: Config) -> Summary:
    with scratch_beside(locate(args.scratch or tempfile.gettempdir()) / "profile") as scratch:
        staged = stage_inputs(args.input, config.input, scratch)
        with session_for(sum(item.table.rows for item in staged), config, args.verbose) as spark:
            pairs = read_pairs(spark, staged, args.sample, config.seed)
            print_inputs(pairs.inputs, config)
            found = profile(pairs, config)
    print(*profile_lines(found), sep="\n")
    return {"profile": found}
