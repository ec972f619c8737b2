"""Logs runs to MLflow."""

import math
import re
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from qdup_spark.config.training import TrackingSettings
from qdup_spark.errors import Unavailable, UserError
from qdup_spark.featurizing.table import FeatureTable
from qdup_spark.progress import log
from qdup_spark.schema import HASH1, HASH2, LABEL
from qdup_spark.serving.mlflow_store import reaching_store, require_shared_store, tracking_client
from qdup_spark.serving.model import RESOURCES
from qdup_spark.serving.parts import GRAPH, TEXT
from qdup_spark.spark.frames import fingerprint
from qdup_spark.spark.launch import driver_is_on_cluster
from qdup_spark.storage import put, temporary_folder
from qdup_spark.storage.locations import link_or_copy
from qdup_spark.storage.owners import Owner, new_token
from qdup_spark.training.procedure import Trained
from qdup_spark.training.record import UNQUOTED_REPORT
from qdup_spark.training.runs import PARENT, Run, keep_for_later, now, send_kept_runs

REPORT = "report.html"
_OWNER, _HEARTBEAT, _ERROR = "qdup.owner", "qdup.heartbeat", "qdup.error"
_HEARTBEAT_SECONDS, _SILENT_SECONDS = 60, 900


class Tracker:
    def __init__(self, settings: TrackingSettings) -> None:
        """Reaches the store now, so that a wrong address costs no training. One that goes later stops nothing."""
        self.settings, self._runs = settings, dict[str, Run]()
        with reaching_store():
            self.client = tracking_client()
        if driver_is_on_cluster():
            require_shared_store(self.client.tracking_uri)
        self.experiment = self._find_experiment()
        send_kept_runs(self.client)
        self._close_dead_runs()

    def _find_experiment(self) -> str:
        name = self.settings.experiment
        with reaching_store():
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage != "active":
                raise UserError(f"The experiment '{name}' was deleted. Restore it, or use --experiment.")
            return str(found.experiment_id if found else self.client.create_experiment(name))

    def _close_dead_runs(self) -> None:
        """Those of a killed driver: known to be gone on this machine, or long silent on another."""
        with reaching_store():
            for run in self.client.search_runs([self.experiment], "attributes.status = 'RUNNING'"):
                if owner := Owner.of(run.data.tags.get(_OWNER, "")):
                    last = int(run.data.tags.get(_HEARTBEAT, run.info.start_time))
                    if not (owner.is_running_here() if owner.is_here else now() - last < _SILENT_SECONDS * 1000):
                        with suppress(Exception):  # It may be another user's. If not, the next job tries again.
                            self.client.set_tag(run.info.run_id, _ERROR, "The driver was killed.")
                            self.client.set_terminated(run.info.run_id, "FAILED", last)

    @contextmanager
    def run(self, name: str | None, parent: str | None = None) -> Iterator[str]:
        tags = dict(tag.split("=", 1) for tag in self.settings.tags) | {_OWNER: new_token()}
        run = Run(experiment=self.experiment, name=name, tags=tags | ({PARENT: parent} if parent else {}))
        if not run.awaits_parent:
            with suppress(Unavailable):
                run.send(self.client)
        self._runs[run.id], stopped, status = run, threading.Event(), "FAILED"
        threading.Thread(target=self._beat, args=(run, stopped), daemon=True).start()
        try:
            yield run.id
            status = "FINISHED"
        except BaseException as error:
            run.tags[_ERROR] = type(error).__name__  # Its message may quote the data.
            raise
        finally:
            stopped.set()
            run.ended = (status, now())
            if not self._send(run):
                with suppress(OSError):  # A full disk must not hide the run's own outcome.
                    keep_for_later(self.client, run)
                    if not parent:
                        log.warning("MLflow does not answer. The next training job on this machine logs this run.")

    def _beat(self, run: Run, stopped: threading.Event) -> None:
        while run.exists and not stopped.wait(_HEARTBEAT_SECONDS):
            with suppress(Exception):  # The next one may get through.
                self.client.set_tag(run.id, _HEARTBEAT, now())

    def _send(self, run: Run) -> bool:
        """False if there is something left to send once the store is back."""
        if not run.exists:  # Its id would change under those who hold it.
            return False
        try:
            run.send(self.client)
        except Unavailable:
            return False
        except UserError as error:
            log.warning("A part of the run could not be logged. %s", error)
            run.params, run.points, run.files, run.is_whole = {}, [], None, False
        return True

    def log(
        self,
        run_id: str,
        params: Mapping[str, object],
        metrics: Mapping[str, float],
        curves: Mapping[str, list[float]] | None = None,
    ) -> bool:
        """Whether MLflow has it now."""
        run, moment = self._runs[run_id], now()
        series = {name: [value] for name, value in metrics.items()} | dict(curves or {})
        run.points += [
            (re.sub(r"\W+", "_", name), float(value), moment, step)
            for name, values in series.items()
            for step, value in enumerate(values)
            if not math.isnan(value)
        ]
        run.params |= {
            key: ",".join(map(str, v)) if isinstance(v, list | tuple) else str(v) for key, v in params.items()
        }
        return self._send(run) and run.is_whole

    def log_training(
        self,
        run_id: str,
        table: FeatureTable,
        trained: Trained,
        seconds: Mapping[str, float],
        folder: Path,
    ) -> bool:
        """Whether MLflow has it now. The model is in `folder` already, so a failure here is only a warning."""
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
        run = self._runs[run_id]
        try:
            run.files = self._files(run, folder)
        except OSError as error:
            log.warning("The model is saved, but its files could not be logged. %s", error)
            run.is_whole = False
        return self.log(run_id, params, metrics, curves)

    def _files(self, run: Run, folder: Path) -> Path:
        """The run's artifacts, as links to the model's files where the disk allows."""
        files = temporary_folder(folder.parent)
        left_out = shutil.ignore_patterns(REPORT, "_*", *([RESOURCES] if run.local_artifacts else []))
        shutil.copytree(
            folder,
            files / "model",
            ignore=lambda at, names: left_out(at, names) if Path(at) == folder else (),
            copy_function=link_or_copy,
        )
        if run.local_artifacts:  # Hard links, so that the vectors and the encoder are stored once, not once per run.
            put(folder / RESOURCES, run.local_artifacts / "model" / RESOURCES)
        quotes = run.local_artifacts or self.settings.send_text
        shutil.copyfile(folder / (REPORT if quotes else UNQUOTED_REPORT), files / REPORT)
        return files
