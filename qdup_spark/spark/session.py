"""The Spark session of a job, whether `qdup` or `spark-submit` started it."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from qdup_spark.config.spark import SparkSettings
from qdup_spark.redaction import SPARK_PATTERN, remember_secrets
from qdup_spark.spark import java
from qdup_spark.spark.classes import archive_classes, sharing_options
from qdup_spark.spark.cluster import is_local, task_slots
from qdup_spark.spark.jars import GRAPHFRAMES_JARS_KEY
from qdup_spark.spark.launch import ALL_CORES, PYTHON, conf_flags, installed_defaults, launch_additions, runs_locally
from qdup_spark.spark.readiness import accepted_within, ready_cluster
from qdup_spark.storage import temporary_folder

_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.redaction.regex": SPARK_PATTERN,
    "spark.sql.execution.arrow.maxRecordsPerBatch": "10000",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 << 20),  # Spark 3.5 has no such bound, and ignores it.
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.codegen.cache.maxEntries": "1000",
    "spark.cleaner.referenceTracking.cleanCheckpoints": "true",
    # Otherwise each Column that Python builds costs several more calls into the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # glibc would hand each batch's arrays back to the system, and fault their pages in again for the next.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_S3A = "spark.hadoop.fs.s3a."
# Hadoop's own numbers multiply to many minutes of trying a store that is not there.
_S3A_DEFAULTS = {f"{_S3A}attempts.maximum": "2", f"{_S3A}retry.limit": "4"}
_CLUSTER_DEFAULTS = {
    # A checkpoint's files go when the driver collects its garbage, by default only every half hour.
    "spark.cleaner.periodicGC.interval": "2min",
    # XGBoost's tasks would wait a year for one another, and ten minutes for slots that are gone.
    "spark.barrier.sync.timeout": "3600",
    "spark.scheduler.barrier.maxConcurrentTasksCheck.maxFailures": "4",
}
_LOCAL_DEFAULTS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.ui.retainedJobs": "100",
    "spark.ui.retainedStages": "100",
    # Each join, sort and grouping of a task zeroes a page of its own, by default of 64 MB.
    "spark.buffer.pageSize": "4m",
    "spark.broadcast.compress": "false",
}


_starting: list[Future[SparkSession]] = []


@contextmanager
def head_start(settings: SparkSettings, verbose: bool) -> Iterator[None]:
    """Starts local Spark in the background, while the caller imports and reads. `spark_session` takes it over."""
    with ThreadPoolExecutor(1) as pool:
        if runs_locally(installed_defaults() | settings.spark_conf()) and not settings.s3a and _needs_jvm():
            _starting.append(pool.submit(_start, settings, verbose))
        try:
            yield
        finally:
            if _starting and (unused := _starting.pop()).exception() is None:
                _stop(unused.result())


@contextmanager
def spark_session(settings: SparkSettings, verbose: bool = False) -> Iterator[SparkSession]:
    """Starts Spark and stops it afterwards. A session that is already running is used as it is, and left running."""
    if not _starting and SparkContext._active_spark_context is not None:
        spark = SparkSession.builder.getOrCreate()
        apply_settings(spark, settings)
        yield spark
        return
    spark = _starting[0].result() if _starting else _start(settings, verbose)
    _starting.clear()
    jvm: Any = spark._jvm
    try:
        jvm.SparkSession.setActiveSession(spark._jsparkSession)  # Each thread has its own.
        with nullcontext() if is_local(spark) else ready_cluster(spark, settings):
            apply_settings(spark, settings)
            yield spark
    finally:
        _stop(spark)
    with suppress(OSError, Py4JError):  # The job is done, whatever becomes of the cache.
        archive_classes(jvm, _own_folder() / "classes")


def _stop(spark: SparkSession) -> None:
    with suppress(Py4JError, ConnectionError):  # A JVM that has died must not hide the error that says why.
        spark.stop()


@cache
def _own_folder() -> Path:
    return temporary_folder()


def _needs_jvm() -> bool:
    return SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ


def apply_settings(spark: SparkSession, settings: SparkSettings) -> None:
    """Applies the settings that a running session, such as a notebook's, can still take."""
    if settings.graphframes_jars:
        spark.conf.set(GRAPHFRAMES_JARS_KEY, ",".join(settings.graphframes_jars))
    if settings.checkpoint_dir and not is_local(spark) and spark.sparkContext.getCheckpointDir() is None:
        try:
            spark.sparkContext.setCheckpointDir(settings.checkpoint_dir)
        except Py4JJavaError as error:
            message = f"Cannot use spark.checkpoint_dir={settings.checkpoint_dir}: {_reason(error)}"
            raise java.error_kind(error)(message) from None


def _start(settings: SparkSettings, verbose: bool) -> SparkSession:
    chosen = settings.spark_conf()
    if _needs_jvm():
        flags = conf_flags(_launch_conf(chosen, bool(settings.s3a)))
        java.start_jvm(flags, verbose, sharing_options(_own_folder() / "classes"))
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    version = jvm.System.getProperty("java.specification.version").removeprefix("1.")
    java.require_java(int(version), f"it was started with Java {version}")
    _set_logging(jvm, verbose)

    conf = SparkConf()  # Holds what was given to spark-submit, which nothing here overrides.
    if conf.get("spark.master", ALL_CORES) == ALL_CORES:  # spark-submit fills this in when given no master.
        conf.setMaster(chosen.get("spark.master", ALL_CORES))
    for key, value in chosen.items():
        conf.setIfMissing(key, value)
    for key, value in _defaults(conf, _own_folder() / "warehouse", jvm).items():
        conf.setIfMissing(key, value)
    remember_secrets(*map("=".join, conf.getAll()))
    os.environ["PYSPARK_PYTHON"] = conf.get(PYTHON, os.environ.get("PYSPARK_PYTHON", sys.executable))
    if runs_locally(dict(conf.getAll())) and os.environ["PYSPARK_PYTHON"] == sys.executable:
        conf.setIfMissing("spark.python.daemon.module", "qdup_spark.daemon")
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with nullcontext() if runs_locally(dict(conf.getAll())) else accepted_within(settings.wait_seconds):
            spark = SparkSession.builder.appName(_app_name(conf)).config(conf=conf).getOrCreate()
    except Py4JJavaError as error:
        message = f"Spark did not start: {_reason(error)}. Check spark.master and spark.conf."
        raise java.error_kind(error)(message) from None
    # PySpark's handler calls the JVM on a connection that the interrupted call may still hold.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    if not verbose:  # A JVM that is stopped by the same signal would make this server print a traceback.
        spark.sparkContext._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    spark.sparkContext.setLogLevel("INFO" if verbose else "OFF")
    if is_local(spark) and not conf.contains("spark.sql.shuffle.partitions"):
        spark.conf.set("spark.sql.shuffle.partitions", str(2 * task_slots(spark)))
    return spark


def _app_name(conf: SparkConf) -> str:
    return conf.get("spark.app.name", "pyspark-shell").replace("pyspark-shell", "qdup")


def _launch_conf(chosen: dict[str, str], s3a: bool) -> dict[str, str]:
    """What must be known before the JVM starts."""
    conf = installed_defaults() | chosen
    remember_secrets(*map("=".join, conf.items()))
    if runs_locally(conf):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return {
        "spark.driver.memory": f"{java.heap_megabytes(os.cpu_count() or 1)}m",
        "spark.driver.defaultJavaOptions": java.JVM_FLAGS,
        **chosen,
        **launch_additions(conf, s3a),
    }


def _defaults(conf: SparkConf, warehouse: Path, jvm: Any) -> dict[str, str]:
    task_cores = conf.get("spark.task.cpus", "1")
    defaults = _DEFAULTS | _S3A_DEFAULTS | {f"spark.executorEnv.{pool}": task_cores for pool in _THREAD_POOLS}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        defaults |= {f"{_S3A}endpoint": endpoint, f"{_S3A}path.style.access": "true"}
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        defaults[f"{_S3A}endpoint.region"] = region
    has_hive_site = jvm.Thread.currentThread().getContextClassLoader().getResource("hive-site.xml") is not None
    uses_hive = has_hive_site or any("hive.metastore." in key for key, _ in conf.getAll())
    defaults["spark.sql.catalogImplementation"] = "hive" if uses_hive else "in-memory"
    if runs_locally(dict(conf.getAll())):
        defaults |= _LOCAL_DEFAULTS | ({} if uses_hive else {"spark.sql.warehouse.dir": warehouse.as_uri()})
    else:
        defaults |= _CLUSTER_DEFAULTS
    return defaults


def _set_logging(jvm: Any, verbose: bool) -> None:
    """Turns the log on or off before the context starts. Errors arrive either way, as exceptions."""
    jvm.SparkConf().initializeLogIfNecessary(False, True)  # Otherwise its first message would reset the level.
    jvm.org.apache.spark.util.Utils.setLogLevel(
        jvm.org.apache.logging.log4j.Level.valueOf("INFO" if verbose else "OFF")
    )
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
        logging.getLogger(name).disabled = not verbose


def _reason(error: Py4JJavaError) -> str:
    return str(error.java_exception.getMessage()).rstrip(".")
