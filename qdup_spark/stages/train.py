"""Trains a model, saves it with its report, and logs the run."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from qdup_spark.config import Config
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.io.publish import check_output, output_path, publishing
from qdup_spark.progress import Stopwatch
from qdup_spark.report.page import render_report
from qdup_spark.serving.model import KIND, load_model
from qdup_spark.serving.pyfunc import write_mlflow_files
from qdup_spark.stages.profile import profile
from qdup_spark.training.procedure import Trained, fit_model
from qdup_spark.training.tracking import REPORT, Tracker


def train(table: FeatureTable, config: Config | None = None, output: str | Path | None = None) -> Trained:
    """Fits the text part and, where the table has the graph family, the graph part. The run goes to MLflow."""
    config, watch = config or Config(), Stopwatch()
    with ExitStack() as stack:
        is_kept, output = (
            output is not None,
            output or Path(stack.enter_context(tempfile.TemporaryDirectory()), "model"),
        )
        check_output(output, KIND)
        tracker = Tracker(config.tracking)
        run = stack.enter_context(tracker.run(config.tracking.run_name))
        trained = fit_model(table, config, watch)
        with watch.stage("report and save"):
            seconds = table.manifest.seconds | watch.seconds
            described = profile(table.pairs, config)
            report = partial(render_report, trained.evaluation, described, trained.model.manifest, seconds)
            with publishing(output, KIND) as draft:
                trained.model.write(draft)
                write_mlflow_files(draft)
                (draft / REPORT).write_text(report(), encoding="utf-8")
        with watch.stage("log to MLflow"):
            is_logged = tracker.log_training(run, table, trained, watch.seconds, output_path(output), report)
    # The saved copy outlives the Spark session, which holds the fitted resources.
    model = load_model(output_path(output)) if is_kept else trained.model
    return replace(trained, model=model, run_id=run if is_logged else None)
