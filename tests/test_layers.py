"""Imports point one way, and the kernels and the saved model never reach Spark."""

import ast

from tests.features.helpers import ROOT

WITHOUT_SPARK = [
    "daemon",
    "errors",
    "redaction",
    "schema",
    "progress",
    "storage",
    "manifest",
    "config",
    "resources",
    "text",
    "features",
    "serving",
    "matching",
]
LAYERS = [*WITHOUT_SPARK, "spark", "io", "graph", "featurizing", "retrieval", "training", "report", "stages", "cli"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_a_layer_imports_only_those_below_it():
    package = ROOT / "qdup_spark"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        for root, inner, *_ in (f"{name}.".split(".") for name in imports(path)):
            assert root != "pyspark" or layer not in WITHOUT_SPARK, path
            assert root != "qdup_spark" or LAYERS.index(inner) <= LAYERS.index(layer), (path, inner)
