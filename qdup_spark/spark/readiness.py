"""Checks that a cluster can do the job before any work starts, and ends every wait for it."""

import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import SparkSession

from qdup_spark.config.spark import SparkSettings
from qdup_spark.errors import Unavailable, UserError
from qdup_spark.progress import Stopwatch
from qdup_spark.spark.cluster import task_slots
from qdup_spark.spark.paths import LEAST_PROBES, require_shared, write_path
from qdup_spark.storage import locate, scratch_beside

_NO_EXECUTORS = (
    "The cluster gave the job {what} for {seconds} s. Check that its workers are up and have room for "
    "spark.executor.memory and spark.executor.cores, or raise the setting spark.wait_seconds."
)
_UNSHARED = (
    "The executors do not share the folder {folder}. Set spark.checkpoint_dir, which is otherwise beside the output, "
    "to an s3a:// or hdfs:// folder, or to a disk that every worker mounts."
)
_SET_UP_FAULT = re.compile(r"(?:FileNotFound|AccessDenied|ModuleNotFound|Cannot run program|PYTHON_VERSION_MISMATCH).*")


@contextmanager
def accepted_within(seconds: int) -> Iterator[None]:
    """Bounds the start of an application, which YARN would leave in its queue for ever."""
    has_expired = False

    def expire(*_: object) -> None:
        nonlocal has_expired
        has_expired = True
        raise KeyboardInterrupt  # Py4J would answer another error by repeating the call.

    earlier = signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    except BaseException:
        if has_expired:
            raise Unavailable(_NO_EXECUTORS.format(what="no answer", seconds=seconds)) from None
        raise
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


@contextmanager
def ready_cluster(spark: SparkSession, settings: SparkSettings) -> Iterator[None]:
    """Gives the session a checkpoint folder of its own, which is removed afterwards or by the next run."""
    with ExitStack() as stack:
        stack.enter_context(_watching(spark, settings.wait_seconds))
        scratch = None
        if settings.checkpoint_dir:
            scratch = stack.enter_context(scratch_beside(locate(settings.checkpoint_dir) / "checkpoints"))
            spark.sparkContext.setCheckpointDir(write_path(scratch))
        stack.callback(_cancel_jobs, spark)  # Otherwise their tasks would write on, into the removed folder.
        with Stopwatch().stage("start the executors"):
            _require_package(spark)
            if scratch:
                require_shared(spark, scratch, _UNSHARED.format(folder=settings.checkpoint_dir))
        yield


def _cancel_jobs(spark: SparkSession) -> None:
    with suppress(Py4JError, ConnectionError):
        spark.sparkContext.cancelAllJobs()


def _require_package(spark: SparkSession) -> None:
    tasks, package = max(LEAST_PROBES, task_slots(spark)), __name__
    try:
        spark.sparkContext.parallelize(range(tasks), tasks).map(lambda _: __import__(package).__name__).count()
    except Py4JJavaError as error:
        if cause := _SET_UP_FAULT.search(str(error.java_exception.getMessage())):
            raise UserError(
                "The executors cannot run qdup-spark. Install it for the Python in spark.pyspark.python or "
                "PYSPARK_PYTHON, or unset both and start the job with spark-submit.sh, which sends them one. "
                f"({cause[0][:200]})"
            ) from None
        raise


@contextmanager
def _watching(spark: SparkSession, seconds: int) -> Iterator[None]:
    """Cancels jobs for which no task runs. Spark would wait for executors without end."""
    tracker, stopped, starved = spark.sparkContext.statusTracker(), threading.Event(), threading.Event()

    def watch() -> None:
        last_served = time.monotonic()
        while not stopped.wait(min(5, seconds / 4)):
            with suppress(Py4JError, ConnectionError):  # The JVM may have died, which the job reports itself.
                stages = [stage for stage in map(tracker.getStageInfo, tracker.getActiveStageIds()) if stage]
                if not stages or any(stage.numActiveTasks for stage in stages):
                    last_served = time.monotonic()
                elif time.monotonic() - last_served > seconds:
                    starved.set()
                    _cancel_jobs(spark)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    except Exception as error:
        if starved.is_set() and not isinstance(error, UserError):
            raise Unavailable(_NO_EXECUTORS.format(what="no executors", seconds=seconds)) from None
        raise
    finally:
        stopped.set()
        thread.join(5)
