"""Logs runs to MLflow."""

import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from qdup_spark.config.training import TrackingSettings
from qdup_spark.errors import UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.progress import log
from qdup_spark.schema import HASH1, HASH2, LABEL
from qdup_spark.serving.mlflow_store import reaching_store, tracking_client
from qdup_spark.serving.model import RESOURCES
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.spark.frames import fingerprint
from qdup_spark.storage import put
from qdup_spark.training.procedure import Trained

REPORT = "report.html"


class Tracker:
    def __init__(self, settings: TrackingSettings) -> None:
        """Reaches the store now, so that a wrong address costs no training."""
        self.settings = settings
        with reaching_store():
            self.client = tracking_client()
            found = self.client.get_experiment_by_name(settings.experiment)
            self.experiment = found.experiment_id if found else self.client.create_experiment(settings.experiment)
        if found and found.lifecycle_stage != "active":
            raise UserError(f"The experiment '{settings.experiment}' was deleted. Restore it, or use --experiment.")

    @contextmanager
    def run(self, name: str | None, parent: str | None = None) -> Iterator[str]:
        tags = dict(tag.split("=", 1) for tag in self.settings.tags) | (
            {"mlflow.parentRunId": parent} if parent else {}
        )
        with reaching_store():
            run_id, status = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id, "FAILED"
        try:
            yield run_id
            status = "FINISHED"
        finally:
            with suppress(Exception):  # A store that has gone away must not hide the run's own outcome.
                self.client.set_terminated(run_id, status)

    def log(
        self,
        run_id: str,
        params: Mapping[str, object],
        metrics: Mapping[str, float],
        curves: Mapping[str, list[float]] | None = None,
    ) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        series = {name: [value] for name, value in metrics.items()} | dict(curves or {})
        points = [
            Metric(re.sub(r"\W+", "_", name), value, now, step)
            for name, values in series.items()
            for step, value in enumerate(values)
            if not math.isnan(value)
        ]
        texts = {name: ",".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for name, v in params.items()}
        self.client.log_batch(run_id, points, [Param(name, text) for name, text in texts.items()])

    def log_training(
        self,
        run_id: str,
        table: FeatureTable,
        trained: Trained,
        seconds: Mapping[str, float],
        folder: Path,
        report: Callable[..., str],
    ) -> bool:
        """The model is in `folder` already, so a failure here loses nothing, and is only a warning."""
        manifest, evaluation = trained.model.manifest, trained.evaluation
        params = {
            **manifest.definition.settings,
            **manifest.settings,
            "families": list(evaluation.families),
            "inputs": [item.name for item in table.manifest.inputs],
            "input_fingerprint": table.rows.agg(fingerprint(HASH1, HASH2, LABEL)).collect()[0][0],
            "held_out_fingerprint": evaluation.rows_fingerprint,
            "graph_fingerprint": manifest.graph.fingerprint if manifest.graph else None,
        }
        metrics = {
            **evaluation.metrics[GRAPH if GRAPH in evaluation.parts else TEXT],
            **manifest.metrics,
            **{f"{part}_threshold": value for part, value in evaluation.thresholds.items()},
            **{f"{side}_rows": count for side, count in evaluation.sizes.items()},
            **{f"seconds_{stage}": value for stage, value in (table.manifest.seconds | dict(seconds)).items()},
            "train_seconds": sum(seconds.values()),
        }
        curves = {f"{part}_{rows}_loss": c for part, both in evaluation.curves.items() for rows, c in both.items()}
        try:
            with reaching_store():
                self.log(run_id, params, metrics, curves)
                self._log_files(run_id, folder, report)
        except UserError as error:
            log.warning("The model is saved, but the run could not be logged. %s", error)
            return False
        return True

    def _log_files(self, run_id: str, folder: Path, report: Callable[..., str]) -> None:
        store = urlparse(self.client.get_run(run_id).info.artifact_uri)
        is_local = store.scheme in ("", "file") and urlparse(self.client.tracking_uri).scheme in ("", "file", "sqlite")
        if is_local:  # Hard links, so that the vectors and the encoder are stored once, not once per run.
            put(folder / RESOURCES, Path(url2pathname(store.path), "model", RESOURCES))
        for path in folder.iterdir():
            if path.name != REPORT and not path.name.startswith("_") and not (is_local and path.name == RESOURCES):
                self.client.log_artifact(run_id, str(path), "model")
        quotes = is_local or self.settings.send_text
        self.client.log_text(
            run_id, (folder / REPORT).read_text("utf-8") if quotes else report(quote_questions=False), REPORT
        )
