"""Finds the GraphFrames jars and loads them into a running session."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from qdup_spark.errors import UserError
from qdup_spark.resources import cached_folder

GRAPHFRAMES_JARS_KEY = "spark.qdup.graphframesJars"
_ENTRY_CLASS = "org/graphframes/GraphFramePythonAPI.class"


def graphframes_coordinates(spark: SparkSession) -> str:
    """The build for the running Spark and Scala, in the version of the installed Python package."""
    jvm: Any = spark._jvm
    scala = ".".join(jvm.scala.util.Properties.versionNumberString().split(".")[:2])
    major = spark.version.split(".")[0]
    return f"io.graphframes:graphframes-spark{major}_{scala}:{metadata.version('graphframes-py')}"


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
        raise UserError(f"spark.graphframes_jars holds no GraphFrames. It needs {graphframes_coordinates(spark)}.")
    thread.setContextClassLoader(loader)


def graphframes_jars(spark: SparkSession) -> list[Path]:
    """The jars that the settings name, or else those from Maven."""
    if named := spark.conf.get(GRAPHFRAMES_JARS_KEY, ""):
        jars = [Path(name).expanduser().absolute() for name in named.split(",")]
        for jar in jars:
            if not jar.is_file():
                raise UserError(f"spark.graphframes_jars names {jar}, which is no file on the driver's machine.")
        return jars
    coordinates = graphframes_coordinates(spark)
    folder = cached_folder("jars", coordinates, lambda draft: _resolve(spark, coordinates, draft))
    return sorted(folder.glob("*.jar"))


def _resolve(spark: SparkSession, coordinates: str, folder: Path) -> None:
    """Asks the resolver behind `--packages`, so that Spark's settings for repositories and mirrors hold."""
    jvm: Any = spark._jvm
    conf = spark.sparkContext.getConf()
    try:
        with _without_printing(jvm):
            found = jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(
                True,
                "",
                coordinates,
                conf.get("spark.jars.repositories", ""),
                conf.get("spark.jars.ivy", None),
                jvm.scala.Option.apply(conf.get("spark.jars.ivySettings", None)),
            )
    except Exception as error:  # PySpark turns some of the JVM's errors into classes of its own.
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise UserError(
            f"Cannot get {coordinates} from Maven: {cause}. Check the network, and that this GraphFrames is built "
            f"for Spark {spark.version}; or copy its jars here and name them in the setting spark.graphframes_jars."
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
