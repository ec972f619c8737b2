"""The versions of a registered model, and the rule by which one takes the alias `champion` from another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from qdup_spark.serving.mlflow_store import reaching_store, tracking_client
from qdup_spark.serving.model import Model
from qdup_spark.text.ragged import Floats
from qdup_spark.training.metrics import log_losses

CHAMPION = "champion"
FEWEST_ROWS = 30
_STANDARD_ERRORS = 1.645  # A model that is no better wins one contest in twenty.


@dataclass(frozen=True)
class Contest:
    """Two text parts on the same pairs, which neither has learnt from."""

    rows: int
    log_loss: float
    champion_log_loss: float
    standard_error: float
    """Of the difference between the two."""

    @classmethod
    def of(cls, labels: NDArray[Any], challenger: Floats, champion: Floats) -> "Contest":
        ours, theirs = log_losses(labels, challenger), log_losses(labels, champion)
        error = np.std(theirs - ours, ddof=1) / np.sqrt(len(labels))
        return cls(len(labels), float(ours.mean()), float(theirs.mean()), float(error))

    @property
    def is_won(self) -> bool:
        return self.champion_log_loss - self.log_loss > _STANDARD_ERRORS * self.standard_error

    def verdict(self, champion: int) -> str:
        is_ahead = self.log_loss < self.champion_log_loss
        outcome = "beats" if self.is_won else "is within chance of" if is_ahead else "does not beat"
        return (
            f"Its text part {outcome} version {champion}: log loss {self.log_loss:.4f} against "
            f"{self.champion_log_loss:.4f}, on {self.rows:,} pairs that neither has learnt from."
        )


@dataclass(frozen=True)
class Registration:
    name: str
    version: int
    champion: int | None
    """The version that has the alias now."""
    reason: str
    contest: Contest | None = None


class Registry:
    def __init__(self, name: str) -> None:
        """Makes the registered model if it is new. Done early, a store with no registry costs no training."""
        from mlflow.exceptions import MlflowException

        self.name = name
        with reaching_store():
            self.client = tracking_client()
            try:
                self.client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise

    def version_of(self, model: Model, run_id: str) -> int:
        """Adds the run's model, unless an earlier run of the same command has added the same one."""
        digest = xxhash.xxh3_128_hexdigest(model.manifest.model_dump_json().encode())
        with reaching_store():
            for found in self.client.search_model_versions(f"name = '{self.name}' AND tags.digest = '{digest}'"):
                return int(found.version)
            source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
            return int(self.client.create_model_version(self.name, source, run_id, {"digest": digest}).version)

    def champion(self) -> int | None:
        with reaching_store():
            version = self.client.get_registered_model(self.name).aliases.get(CHAMPION)
        return None if version is None else int(version)

    def note(self, version: int, verdict: str) -> None:
        with reaching_store():
            self.client.set_model_version_tag(self.name, str(version), "verdict", verdict)

    def crown(self, version: int) -> None:
        with reaching_store():
            self.client.set_registered_model_alias(self.name, CHAMPION, str(version))
