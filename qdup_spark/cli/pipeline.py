"""qdup pipeline"""

from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.cli.summaries import report_predictions, report_training
from qdup_spark.cli.table_summaries import print_inputs, report_features
from qdup_spark.config import Config
from qdup_spark.featurizing import table
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.pairs import read_pairs
from qdup_spark.io.predictions import write_predictions
from qdup_spark.serving import model
from qdup_spark.stages.featurize import reserved_names
from qdup_spark.stages.pipeline import FEATURES, MODEL, PREDICTIONS, featurizing_only_what_trains, run_pipeline
from qdup_spark.stages.train import registered, tracked
from qdup_spark.storage import check_output, locate, scratch_beside
from qdup_spark.training.procedure import check_labels
from qdup_spark.training.selection import check_selection


def run(args: Namespace, config: Config) -> Summary:
    config, output, tests = featurizing_only_what_trains(config), locate(args.output), args.test or []
    check_output(output / FEATURES, table.KIND)
    check_output(output / MODEL, model.KIND)
    check_csv_output(output / PREDICTIONS, args.train + tests)
    check_selection(config)
    with scratch_beside(output / FEATURES) as scratch:
        staged = stage_inputs(args.train, config.input, scratch, unlabelled=tests)
        check_labels(sum(item.labels.labelled for item in staged), sum(item.labels.duplicates for item in staged))
        rows = sum(item.table.rows for item in staged)
        with tracked(config) as tracking, session_for(rows, config, args.verbose) as spark:
            pairs = read_pairs(spark, staged, args.sample, config.seed, reserved_names(config))
            print_inputs(pairs.inputs, config)
            result = run_pipeline(tracking, pairs, [item.name for item in staged[len(args.train) :]], config, output)
            written = write_predictions(result.scored.pairs, output / PREDICTIONS, scratch)
            trained = registered(result.trained, result.table, config, output / MODEL)
            summary: Summary = {
                "output": args.output,
                "features": report_features(result.table.manifest, str(output / FEATURES)),
                "model": report_training(trained, str(output / MODEL)),
                "predictions": report_predictions(
                    written, result.scored, trained.model, config, str(output / PREDICTIONS)
                ),
            }
    if not tests:
        print("  Most of these rows were trained on, so judge the model by the held-out figures above.")
    return summary
