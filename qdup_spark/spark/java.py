"""Finds Java, and starts Spark's JVM when `spark-submit` has not."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import pyspark
from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.java_gateway import launch_gateway

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.redaction import redacting_pipe

SPARK_MAJOR = int(pyspark.__version__.split(".")[0])
SUPPORTED_JAVA = (17, 21) if SPARK_MAJOR >= 4 else (17,)
JVM_FLAGS = (  # As in conf/spark-defaults.conf, which says why.
    "-XX:+UseParallelGC -XX:InitialRAMPercentage=50 -XX:MetaspaceSize=256m -XX:Tier4InvocationThreshold=50000 "
    "-XX:Tier4MinInvocationThreshold=6000 -XX:Tier4CompileThreshold=100000 -XX:Tier4BackEdgeThreshold=100000 "
    "-XX:InlineSmallCode=1000 -XX:FreqInlineSize=100"
)
_MEGABYTES_PER_CORE = 1536
_OUTAGE = re.compile(
    r"(?:Connect|Socket|Timeout|NoRouteToHost|UnknownHost|SafeMode)Exception|No space left"
    r"|stopped SparkContext|application has already ended"
    r"|unresolved dependency|download failed"  # Ivy says the same of a repository that it cannot reach.
)


def error_kind(said: object) -> type[UserError]:
    """Tells from what the JVM said, causes included, whether the same command may succeed later."""
    return Unavailable if _OUTAGE.search(str(said)) else UserError


def require_java(version: int | None, found: str) -> None:
    if version not in SUPPORTED_JAVA:
        raise UserError(
            f"Spark {pyspark.__version__} needs Java {' or '.join(map(str, SUPPORTED_JAVA))}, but {found}. "
            "Install it (for example `apt install openjdk-17-jre-headless` or `brew install openjdk@17`) "
            "and point JAVA_HOME at it."
        )


def java_program() -> str | None:
    """The Java that Spark's launcher would pick."""
    home = os.environ.get("JAVA_HOME")
    return shutil.which(str(Path(home, "bin", "java")) if home else "java")


def check_java() -> None:
    home, java = os.environ.get("JAVA_HOME"), java_program()
    if java is None:
        return require_java(None, f"JAVA_HOME={home} holds no bin/java" if home else "no `java` is on the PATH")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    version = int(match[1]) if match else None
    require_java(version, f"{java} is Java {version}" if version else f"{java} does not run")


def heap_megabytes(cores: int) -> int:
    """Leaves most of the memory to the Python workers, which hold the vectors and the encoder."""
    memory: int = psutil.virtual_memory().total
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    return max(1024, min(max(cores, 2) * _MEGABYTES_PER_CORE, memory * 3 // 8 >> 20))


def spark_home() -> Path:
    return Path(_find_spark_home())  # type: ignore[no-untyped-call]


def start_jvm(flags: Sequence[str], verbose: bool, variables: Mapping[str, str]) -> None:
    """Starts the JVM, which ends with this process."""
    with _environment(variables):
        SparkContext._ensure_initialized(gateway=_launch(flags, verbose))


@contextmanager
def borrowed_jvm() -> Iterator[Any]:
    """The running JVM or, while its launch line is still being worked out, a short-lived one."""
    if SparkContext._jvm is not None:
        yield SparkContext._jvm
        return
    gateway = _launch(["--conf", "spark.master=local", "--conf", "spark.submit.deployMode=client"], verbose=False)
    try:
        yield gateway.jvm
    finally:
        gateway.close()
        gateway.proc.communicate()  # It ends when its input does.


def _launch(flags: Sequence[str], verbose: bool) -> Any:
    """Unless verbose, the JVM's output goes to a nameless temporary file."""
    check_java()
    name = "PYSPARK_SUBMIT_ARGS"  # PySpark takes flags other than `--conf` only from this variable.
    arguments = f"{shlex.join(flags)} {os.environ.get(name) or 'pyspark-shell'}"
    with tempfile.TemporaryFile("a+", errors="replace") as log, _environment({name: arguments}):
        target = redacting_pipe() if verbose else log.fileno()
        try:
            return launch_gateway(None, {"stdout": target, "stderr": target})  # type: ignore[no-untyped-call]
        except PySparkRuntimeError:
            log.seek(0)
            lines = [line for line in log.read().splitlines() if not line.startswith(("\t", "WARNING"))]
            cause = " ".join(lines[-3:]) or "see its log above."
            message = f"Spark did not start: {cause} Check the settings spark.master and spark.conf."
            raise error_kind(cause)(message) from None


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)
