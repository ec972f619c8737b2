"""A run on its way to MLflow. What the store was not there to take waits in the cache for a later job."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlparse
from urllib.request import url2pathname
from uuid import uuid4

import xxhash
from pydantic import BaseModel, ConfigDict, Field

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.progress import log
from qdup_spark.redaction import redact
from qdup_spark.resources import cache_root
from qdup_spark.serving.mlflow_store import is_on_this_disk, reaching_store
from qdup_spark.storage import put, remove

if TYPE_CHECKING:
    from mlflow import MlflowClient

PARENT = "mlflow.parentRunId"
_UNSENT = "unsent-"
_RECORD, _FILES = "run.json", "files"


def now() -> int:
    return int(time.time() * 1000)


class Run(BaseModel):
    """Holds what has not been sent yet."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    experiment: str
    name: str | None
    tags: dict[str, str]
    id: str = Field(default_factory=lambda: _UNSENT + uuid4().hex)
    started: int = Field(default_factory=now)
    params: dict[str, str] = {}
    points: list[tuple[str, float, int, int]] = []
    """Each a metric's name, value, time and step."""
    files: Path | None = None
    local_artifacts: Path | None = None
    """Its artifacts' folder, where that and the store are on this machine."""
    is_whole: bool = True
    """False once the store has refused a part."""
    ended: tuple[str, int] | None = None
    """The status and its time."""

    @property
    def exists(self) -> bool:
        return not self.id.startswith(_UNSENT)

    @property
    def awaits_parent(self) -> bool:
        return self.tags.get(PARENT, "").startswith(_UNSENT)

    def send(self, client: "MlflowClient") -> None:
        from mlflow.entities import Metric, Param, RunTag

        tags = {name: redact(f"{name}={value}").partition("=")[2] for name, value in self.tags.items()}
        with reaching_store():
            if not self.exists:
                info = client.create_run(self.experiment, self.started, tags, self.name and redact(self.name)).info
                self.id, tags = info.run_id, {}
                if is_on_this_disk(info.artifact_uri) and is_on_this_disk(client.tracking_uri):
                    self.local_artifacts = Path(url2pathname(urlparse(info.artifact_uri).path))
            params = [Param(name, redact(value)) for name, value in self.params.items()]
            points = [Metric(*point) for point in self.points]
            client.log_batch(self.id, points, params, [RunTag(*tag) for tag in tags.items()])
            self.tags, self.params, self.points = {}, {}, []
            if self.files:
                client.log_artifacts(self.id, str(self.files))
                self.files = None
            if self.ended:
                client.set_terminated(self.id, *self.ended)


def keep_for_later(client: "MlflowClient", run: Run) -> None:
    folder = _outbox(client) / f"{run.started}-{run.id}"
    folder.mkdir(parents=True)
    if run.files:
        put(run.files, folder / _FILES)
        run.files = folder / _FILES
    _write(run, folder)


def send_kept_runs(client: "MlflowClient") -> None:
    """Oldest first, so that a parent has its id before its children need it."""
    outbox, ids = _outbox(client), dict[str, str]()
    if not outbox.exists():
        return
    with (outbox / "lock").open("w") as lock, suppress(BlockingIOError):  # Another job is sending them.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for folder in sorted(record.parent for record in outbox.glob(f"*/{_RECORD}")):
            run = Run.model_validate_json((folder / _RECORD).read_bytes())
            if run.awaits_parent and (parent := ids.get(run.tags.pop(PARENT))):
                run.tags[PARENT] = parent
            placeholder = run.id
            try:
                run.send(client)
                log.info("Logged the run %s, which MLflow had missed.", run.id)
            except Unavailable:
                _write(run, folder)
                raise
            except UserError as error:
                log.warning("A run that MLflow had missed is refused by it, and dropped. %s", error)
            if run.exists:
                ids[placeholder] = run.id
            remove(folder)


def _outbox(client: "MlflowClient") -> Path:
    return cache_root() / "unsent-runs" / xxhash.xxh3_64_hexdigest(redact(client.tracking_uri).encode())


def _write(run: Run, folder: Path) -> None:
    (folder / "draft").write_text(run.model_dump_json(), encoding="utf-8")
    (folder / "draft").replace(folder / _RECORD)
