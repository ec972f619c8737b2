"""Runs independent Spark work side by side, so that one job's planning overlaps another's tasks."""

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pyspark.sql import SparkSession

T = TypeVar("T")


def in_parallel(spark: SparkSession, *callables: Callable[[], T]) -> list[T]:
    """Each callable's result, in order. The first error is raised at once, without waiting for the others."""
    jvm: Any = spark._jvm
    context = spark.sparkContext._jsc.sc()
    # Each Python thread talks to a JVM thread of its own, which inherits none of these.
    class_loader = jvm.Thread.currentThread().getContextClassLoader()
    properties = context.getLocalProperties()
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    results: dict[int, T] = {}

    def run(index: int) -> None:
        try:
            jvm.Thread.currentThread().setContextClassLoader(class_loader)
            jvm.SparkSession.setActiveSession(spark._jsparkSession)
            context.setLocalProperties(properties.clone())
            results[index] = callables[index]()
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    for index in range(len(callables)):
        # Daemons, so that neither an error nor Ctrl-C waits for the other branches.
        threading.Thread(target=run, args=(index,), daemon=True).start()
    for _ in callables:
        if (error := outcomes.get()) is not None:
            raise error
    return [results[index] for index in range(len(callables))]
