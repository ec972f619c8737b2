"""The one door to MLflow, which sets its defaults before it is imported."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlparse

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.redaction import redact, remember_secrets
from qdup_spark.storage import temporary_folder

if TYPE_CHECKING:
    from mlflow import MlflowClient

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # By default it retries a dead server for minutes.
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}
_OUTAGE = re.compile(r"error code 50[234]|50[234] Server Error|No space left")
# What a database raises when it is down, locked or full, it also raises for these.
_SQL_MISTAKE = re.compile(r"unable to open|readonly|no such|does not exist|Unknown |authentication|Access denied")


def tracking_client() -> "MlflowClient":
    """For `MLFLOW_TRACKING_URI` or what a notebook has set; otherwise for `mlflow.db` in the working folder."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else f"sqlite:///{Path('mlflow.db').absolute()}"
    remember_secrets(uri)
    return mlflow.MlflowClient(uri)


@contextmanager
def reaching_store() -> Iterator[None]:
    """Turns whatever a kind of store raises into one line, without the password that an address may hold."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = redact(str(error).partition("\n")[0])[:300].rstrip(".")
        kind = Unavailable if _is_outage(error) else UserError
        raise kind(f"MLflow: {cause}. The store is MLFLOW_TRACKING_URI, or else ./mlflow.db.") from None


def _is_outage(error: BaseException | None) -> bool:
    from requests import exceptions
    from sqlalchemy import exc

    if isinstance(error, exc.OperationalError):
        return not _SQL_MISTAKE.search(str(error.orig))
    outages = (exceptions.ConnectionError, exceptions.Timeout, exceptions.RetryError, exceptions.ChunkedEncodingError)
    if isinstance(error, (*outages, exc.TimeoutError, ConnectionError, TimeoutError)) or _OUTAGE.search(str(error)):
        return True
    return error is not None and _is_outage(error.__cause__ or error.__context__)


def is_on_this_disk(uri: str) -> bool:
    return urlparse(uri).scheme in ("", "file", "sqlite") and uri != "databricks"


def require_shared_store(uri: str) -> None:
    """For a driver that runs on the cluster."""
    if is_on_this_disk(uri):
        raise UserError(
            "With --deploy-mode cluster, an MLflow store on the driver's disk is deleted with its container. "
            "Set MLFLOW_TRACKING_URI to a tracking server."
        )


def download(uri: str) -> Path:
    """A local folder that holds the artifact until the process ends."""
    with reaching_store():
        client = tracking_client()
        import mlflow

        target = str(temporary_folder())
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=target, tracking_uri=client.tracking_uri))
