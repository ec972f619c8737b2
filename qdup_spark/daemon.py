"""Forks local Spark's Python workers, as `pyspark.daemon` does, but imports once what each of them would."""

import gc
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

_SHARED = ("pandas", "pyarrow.compute", "qdup_spark.featurizing.shipped")

if __name__ == "__main__":
    # Spark puts zips of the installed PySpark first. They hold no bytecode, and each task would list them again.
    installed = Path(sysconfig.get_path("purelib"), "pyspark").resolve()
    sys.path[:] = [entry for entry in sys.path if installed not in Path(entry).resolve().parents]
    for entry in sys.path_importer_cache.keys() - sys.path:
        del sys.path_importer_cache[entry]
    gc.disable()
    daemon = import_module("pyspark.daemon")
    for name in _SHARED:
        import_module(name)
    gc.freeze()  # A worker collects its garbage after every task.
    gc.enable()
    daemon.manager()
