"""Finds the jars of GraphFrames and S3, and loads GraphFrames into a running session."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from qdup_spark.errors import UserError
from qdup_spark.resources import cached_folder
from qdup_spark.spark.java import borrowed_jvm, error_kind, spark_home

GRAPHFRAMES_JARS_KEY = "spark.qdup.graphframesJars"
_ENTRY_CLASS = "org/graphframes/GraphFramePythonAPI.class"


def graphframes_coordinates() -> str:
    """The build for this Spark and its Scala, in the version of the installed Python package."""
    major, scala = (_bundled("spark-core_*") or "").partition(".")[0], (_bundled("scala-library") or "")
    return f"io.graphframes:graphframes-spark{major}_{scala.rpartition('.')[0]}:{metadata.version('graphframes-py')}"


def s3a_jars(conf: Mapping[str, str]) -> list[Path]:
    """`hadoop-aws` in the version of Spark's Hadoop, with the AWS SDK. None where Spark has them or is given them."""
    hadoop = _bundled("hadoop-client-api")
    if hadoop is None or _bundled("hadoop-aws") or any("hadoop-aws" in value for value in conf.values()):
        return []
    return maven_jars(f"org.apache.hadoop:hadoop-aws:{hadoop}", conf, "Spark's jars/ folder")


def load_graphframes(spark: SparkSession) -> None:
    """Makes GraphFrames callable from this thread, and from those that `in_parallel` starts from it."""
    jvm: Any = spark._jvm
    thread = jvm.Thread.currentThread()
    if thread.getContextClassLoader().getResource(_ENTRY_CLASS) is not None:  # Also when given to `--packages`.
        return
    loader = spark._jsparkSession.sharedState().jarClassLoader()
    if loader.getResource(_ENTRY_CLASS) is None:
        for jar in graphframes_jars(spark):
            spark.sparkContext._jsc.addJar(jar.as_uri())
            loader.addURL(jvm.java.net.URL(jar.as_uri()))
    if loader.getResource(_ENTRY_CLASS) is None:
        raise UserError(f"spark.graphframes_jars holds no GraphFrames. It needs {graphframes_coordinates()}.")
    thread.setContextClassLoader(loader)


def graphframes_jars(spark: SparkSession) -> list[Path]:
    """The jars that the settings name, or else those from Maven."""
    if named := spark.conf.get(GRAPHFRAMES_JARS_KEY, ""):
        jars = [Path(name).expanduser().absolute() for name in named.split(",")]
        for jar in jars:
            if not jar.is_file():
                raise UserError(f"spark.graphframes_jars names {jar}, which is no file on the driver's machine.")
        return jars
    return maven_graphframes(dict(spark.sparkContext.getConf().getAll()))


def maven_graphframes(conf: Mapping[str, str]) -> list[Path]:
    return maven_jars(graphframes_coordinates(), conf, "a folder, and name them in the setting spark.graphframes_jars")


def maven_jars(coordinates: str, conf: Mapping[str, str], other_place: str) -> list[Path]:
    def build(folder: Path) -> None:
        with borrowed_jvm() as jvm:
            _resolve(jvm, coordinates, conf, folder, other_place)

    return sorted(cached_folder("jars", coordinates, build).glob("*.jar"))


def _bundled(name: str) -> str | None:
    """The version of one of Spark's own jars."""
    jar = next(spark_home().glob(f"jars/{name}-[0-9]*.jar"), None)
    return jar.stem.split("-")[name.count("-") + 1] if jar else None


def _resolve(jvm: Any, coordinates: str, conf: Mapping[str, str], folder: Path, other_place: str) -> None:
    """Asks the resolver behind `--packages`, so that Spark's settings for repositories and mirrors hold."""
    try:
        with _without_printing(jvm):
            found = jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(
                True,
                "",
                coordinates,
                conf.get("spark.jars.repositories", ""),
                conf.get("spark.jars.ivy"),
                jvm.scala.Option.apply(conf.get("spark.jars.ivySettings")),
            )
    except Exception as error:  # PySpark turns some of the JVM's errors into classes of its own.
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise error_kind(error)(
            f"Cannot get {coordinates} from Maven: {cause}. Check the network, and that it is built for this "
            f"Spark; or copy its jars to {other_place}."
        ) from None
    for index in range(found.size()):
        shutil.copy(found.apply(index), folder)


@contextmanager
def _without_printing(jvm: Any) -> Iterator[None]:
    """Ivy prints its report past the log."""
    system = jvm.System
    out, err = system.out, system.err
    nowhere = jvm.java.io.PrintStream(jvm.java.io.OutputStream.nullOutputStream())
    system.setOut(nowhere)
    system.setErr(nowhere)
    try:
        yield
    finally:
        system.setOut(out)
        system.setErr(err)
