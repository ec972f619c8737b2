"""qdup featurize"""

from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.cli.table_summaries import print_inputs, report_features
from qdup_spark.config import Config
from qdup_spark.featurizing.table import KIND
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.progress import Stopwatch
from qdup_spark.serving.model import load_model
from qdup_spark.stages.featurize import publish_table, reserved_names, settings_for
from qdup_spark.storage import check_output, scratch_beside


def run(args: Namespace, config: Config) -> Summary:
    check_output(args.output, KIND)
    model = load_model(args.model) if args.model else None
    config, watch = settings_for(model, config), Stopwatch()
    reserved = reserved_names(config)
    with scratch_beside(args.output) as scratch:
        staged = stage_inputs(args.input, config.input, scratch)
        with session_for(sum(item.table.rows for item in staged), config, args.verbose) as spark:
            pairs = read_pairs(spark, staged, args.sample, config.seed, reserved)
            print_inputs(pairs.inputs, config)
            manifest = publish_table(pairs, config, model.resources if model else None, watch, args.output)
    return {"output": args.output, "features": report_features(manifest, args.output)}
