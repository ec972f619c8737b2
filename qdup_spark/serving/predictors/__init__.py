"""Fitted learners, as plain data that scores with no JVM."""

from pathlib import Path

from safetensors import safe_open

from qdup_spark.serving.predictors.base import Constant, Inputs, Predictor
from qdup_spark.serving.predictors.cross_encoder import CrossEncoder
from qdup_spark.serving.predictors.linear import Linear
from qdup_spark.serving.predictors.net import Net
from qdup_spark.serving.predictors.siamese import Siamese
from qdup_spark.serving.predictors.trees import BoostedTrees, Forest

__all__ = [
    "BoostedTrees",
    "Constant",
    "CrossEncoder",
    "Forest",
    "Inputs",
    "Linear",
    "Net",
    "Predictor",
    "Siamese",
    "load_predictor",
]

_KINDS: dict[str, type[Predictor]] = {
    kind.__name__: kind for kind in (Constant, Linear, BoostedTrees, Forest, Net, Siamese, CrossEncoder)
}


def load_predictor(path: Path) -> Predictor:
    with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
        description = file.metadata()
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    return _KINDS[description["kind"]](Inputs.model_validate_json(description["inputs"]), arrays)
