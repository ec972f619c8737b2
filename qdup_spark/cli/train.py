"""qdup train"""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from qdup_spark.cli.machine import Summary
from qdup_spark.cli.session import session_for
from qdup_spark.cli.summaries import report_training
from qdup_spark.config import Config
from qdup_spark.featurizing.table import FeatureTable, TableManifest
from qdup_spark.serving.model import KIND
from qdup_spark.stages.train import train
from qdup_spark.storage import check_output, published
from qdup_spark.training.procedure import check_inputs
from qdup_spark.training.selection import select


def run(args: Namespace, config: Config) -> Summary:
    check_output(args.output, KIND)
    with training_table(args, config) as table:
        return {"output": args.output, "model": report_training(train(table, config, args.output), args.output)}


@contextmanager
def training_table(args: Namespace, config: Config) -> Iterator[FeatureTable]:
    """Opens `--features` in a Spark session, after the checks that need none."""
    manifest = TableManifest.read(published(args.features))
    check_inputs(manifest.inputs)
    select(manifest.definition, config)
    with session_for(manifest.rows, config, args.verbose) as spark:
        yield FeatureTable.open(spark, args.features).sample(args.sample, config.seed)
