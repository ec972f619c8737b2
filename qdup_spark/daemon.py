"""Forks local Spark's Python workers, as `pyspark.daemon` does, but imports once what each of them would."""

import gc
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

_SHARED = ("pandas", "pyarrow.compute", "qdup_spark.featurizing.shipped")


def prefer_installed_pyspark() -> None:
    """Spark puts zips of the installed PySpark first. They hold no bytecode, and each task would list them again."""
    installed = Path(sysconfig.get_path("purelib"), "pyspark").resolve()
    for entry in [entry for entry in sys.path if installed in Path(entry).resolve().parents]:
        sys.path.remove(entry)
        sys.path_importer_cache.pop(entry, None)


if __name__ == "__main__":
    prefer_installed_pyspark()
    gc.set_threshold(50_000)  # Kernels make many lists, but no cycles.
    daemon = import_module("pyspark.daemon")
    for name in _SHARED:
        import_module(name)
    gc.freeze()  # A worker collects its garbage after every task.
    daemon.manager()
