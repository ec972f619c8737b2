"""Spark's TorchDistributor, for Python workers that go on to other tasks."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from pyspark import SparkFiles
from pyspark.ml.torch.distributor import TorchDistributor

SPARK_FILES_VARIABLE = "QDUP_SPARK_FILES"


class Distributor(TorchDistributor):
    def _get_spark_task_function(self, *arguments: Any, **options: Any) -> Callable[[Any], Iterator[Any]]:
        task = super()._get_spark_task_function(*arguments, **options)

        def run(batches: Any) -> Iterator[Any]:
            before = dict(os.environ)
            os.environ[SPARK_FILES_VARIABLE] = SparkFiles.getRootDirectory()  # Only a worker can ask for it.
            try:
                yield from task(batches)
            finally:  # Spark leaves the GPUs hidden from this worker.
                os.environ.clear()
                os.environ.update(before)

        return run
