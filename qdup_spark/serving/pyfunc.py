"""Makes a model folder an MLflow model. MLflow imports this module to load it."""

from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

import pandas as pd
from packaging.requirements import Requirement

from qdup_spark.schema import PREDICTED, PROBABILITY, QUESTION1, QUESTION2
from qdup_spark.serving.model import Model, ModelManifest

_PACKAGE = "qdup-spark"


class PyfuncModel:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, pairs: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """`params` may hold `prior` and `threshold`."""
        return self.model.predict(pairs, **{name: value for name, value in (params or {}).items() if value >= 0})


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(Model.load(Path(path).parent.resolve()))


def write_mlflow_files(folder: Path) -> None:
    from mlflow.models import Model as MlflowModel
    from mlflow.models import ModelSignature
    from mlflow.pyfunc import add_to_model
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    signature = ModelSignature(
        Schema([ColSpec("string", QUESTION1), ColSpec("string", QUESTION2)]),
        Schema([ColSpec("double", PROBABILITY), ColSpec("integer", PREDICTED)]),
        # MLflow demands a default of the parameter's type, so a negative one stands for unset.
        ParamSchema([ParamSpec("prior", "double", -1.0), ParamSpec("threshold", "double", -1.0)]),
    )
    description = MlflowModel(signature=signature)
    add_to_model(description, loader_module=__name__, data=ModelManifest.FILE)
    description.save(str(folder / "MLmodel"))
    # The package itself is left out: on a public index, its name could be a stranger's.
    declared = map(Requirement, requires(_PACKAGE) or [])
    names = [need.name for need in declared if not need.marker or need.marker.evaluate({"extra": ""})]
    lines = [f"# Also install {_PACKAGE} {version(_PACKAGE)} or later.", *(f"{n}=={version(n)}" for n in names)]
    (folder / "requirements.txt").write_text("\n".join(lines) + "\n")
