"""qdup score"""

from argparse import Namespace

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.cli.summaries import report_predictions
from qdup_spark.cli.table_summaries import print_flagged, print_inputs
from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.featurizing.table import FeatureTable, TableManifest
from qdup_spark.io.csv_file import check_csv_output
from qdup_spark.io.inputs import stage_inputs
from qdup_spark.io.layout import UnknownLayout
from qdup_spark.io.pairs import Pairs, read_pairs
from qdup_spark.io.predictions import write_predictions
from qdup_spark.progress import Stopwatch
from qdup_spark.serving.model import load_model
from qdup_spark.stages.featurize import reserved_names
from qdup_spark.stages.score import check_part, score_pairs
from qdup_spark.storage import published, scratch_beside


def run(args: Namespace, config: Config) -> Summary:
    check_csv_output(args.output, args.input or ())
    model = load_model(args.model)
    check_part(model, config)
    stored = TableManifest.read(published(args.features)).rows if args.features else 0
    with scratch_beside(args.output) as scratch:
        try:
            staged = stage_inputs(args.input, config.input, scratch) if args.input else []
        except UnknownLayout as error:
            raise UserError(f"{error} Training read {' and '.join(model.manifest.question_columns)}.") from None
        with session_for(sum(item.table.rows for item in staged) + stored, config, args.verbose) as spark:
            source: FeatureTable | Pairs
            if args.features:
                source = FeatureTable.open(spark, args.features).sample(args.sample, config.seed)
            else:
                reserved = reserved_names(model.manifest.definition.config())
                source = read_pairs(spark, staged, args.sample, config.seed, reserved)
                print_inputs(source.inputs, config)
            scored = score_pairs(model, source, config, Stopwatch(), args.output)
            written = write_predictions(scored.pairs, args.output, scratch)
            predictions = report_predictions(written, scored, model, config, args.output)
    print_flagged(scored.table.manifest)
    return {"output": args.output, "predictions": predictions}
