"""Duplicate-question detection on Apache Spark.

The public names are imported on first use, so that a saved model loads without Spark and `qdup --help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qdup_spark.config import Config as Config
    from qdup_spark.config import load_config as load_config
    from qdup_spark.errors import UserError as UserError
    from qdup_spark.featurizing.table import FeatureTable as FeatureTable
    from qdup_spark.matching.searcher import Searcher as Searcher
    from qdup_spark.serving.explain import explain as explain
    from qdup_spark.serving.model import Model as Model
    from qdup_spark.serving.model import load_model as load_model
    from qdup_spark.stages.blend import blend as blend
    from qdup_spark.stages.dedupe import dedupe as dedupe
    from qdup_spark.stages.featurize import featurize as featurize
    from qdup_spark.stages.mine_pairs import mine_pairs as mine_pairs
    from qdup_spark.stages.pipeline import pipeline as pipeline
    from qdup_spark.stages.profile import profile as profile
    from qdup_spark.stages.score import score as score
    from qdup_spark.stages.search import search as search
    from qdup_spark.stages.train import train as train
    from qdup_spark.stages.tune import tune as tune

_STAGES = "blend dedupe featurize mine_pairs pipeline profile score search train tune".split()
_HOMES = {
    "Config": "config",
    "load_config": "config",
    "UserError": "errors",
    "FeatureTable": "featurizing.table",
    "Model": "serving.model",
    "load_model": "serving.model",
    "explain": "serving.explain",
    "Searcher": "matching.searcher",
    **{name: f"stages.{name}" for name in _STAGES},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
