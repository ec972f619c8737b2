"""What Spark must be told before its JVM starts, whether `qdup` or spark-submit.sh starts it."""

import os
import re
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pyspark import SparkConf, SparkContext

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.redaction import SPARK_PATTERN
from qdup_spark.spark.environment import WORKER_PYTHON, environment_archives
from qdup_spark.spark.jars import s3a_jars
from qdup_spark.spark.java import spark_home
from qdup_spark.storage import temporary_folder

MASTER, DEPLOY_MODE, PYTHON = "spark.master", "spark.submit.deployMode", "spark.pyspark.python"
ALL_CORES = "local[*]"


def read_properties(path: Path) -> dict[str, str]:
    """A file in the format of `spark-defaults.conf`."""
    text = path.read_text(encoding="utf-8").replace("\\\n", "")
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


def installed_defaults() -> dict[str, str]:
    return read_properties(path) if (path := _installed_file()).is_file() else {}


def _installed_file() -> Path:
    return Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf", "spark-defaults.conf")


def conf_flags(conf: Mapping[str, str], properties: Path | None = None) -> list[str]:
    """The settings as flags of spark-submit, on top of a properties file or else the installation's.

    Any user of the machine can read a command line, so whatever may be a secret goes into a private file.
    """
    private = {key: value for key, value in conf.items() if _may_be_secret(key, value)}
    flags = [word for key, value in conf.items() if key not in private for word in ("--conf", f"{key}={value}")]
    if private:
        base = properties or _installed_file()  # Spark reads only one file, whose last line for a key counts.
        lines = ("=".join(map(_escaped, entry)) for entry in private.items())
        properties = temporary_folder() / "spark.conf"
        properties.write_bytes((base.read_bytes() if base.is_file() else b"") + "\n".join(["\n", *lines, ""]).encode())
    return [*flags, "--properties-file", str(properties)] if properties else flags


def _may_be_secret(key: str, value: str) -> bool:
    is_named_so = value != SPARK_PATTERN and re.search(SPARK_PATTERN, f"{key}={value}") is not None
    return is_named_so or key.startswith("spark.hadoop.fs.")


def _escaped(text: str) -> str:
    return re.sub(r"[\\\s:=]", lambda match: f"\\u{ord(match[0]):04x}", text)


def runs_locally(conf: Mapping[str, str]) -> bool:
    return conf.get(MASTER, ALL_CORES).startswith("local")


def extended(conf: Mapping[str, str], key: str, items: Iterable[object], separator: str = ",") -> dict[str, str]:
    """A setting that is a list, with more items."""
    value = separator.join(filter(None, [conf.get(key), *map(str, items)]))
    return {key: value} if value else {}


def launch_additions(conf: Mapping[str, str], s3a: bool) -> dict[str, str]:
    """The jars and the Python that a run with these settings lacks."""
    check_master(conf.get(MASTER, ALL_CORES))
    jars, additions = s3a_jars(conf) if s3a else [], dict[str, str]()
    is_remote_driver = conf.get(DEPLOY_MODE) == "cluster"
    if not is_remote_driver:
        additions |= extended(conf, "spark.driver.extraClassPath", jars, os.pathsep)
    if not runs_locally(conf):
        additions |= extended(conf, "spark.jars", (jar.as_uri() for jar in jars))
        if PYTHON not in conf and "PYSPARK_PYTHON" not in os.environ:
            if sys.platform != "linux" and not re.match(r"spark://(localhost|127\.)", conf[MASTER]):
                raise UserError(f"This Python cannot run on a Linux cluster. Name the workers' own in {PYTHON}.")
            additions |= extended(conf, "spark.archives", environment_archives(is_remote_driver)) | {
                PYTHON: WORKER_PYTHON
            }
    return additions


def check_master(master: str) -> None:
    """Spark would try a standalone master for a minute, and then fail with an error about something else."""
    if not (master.startswith("local") or master == "yarn" or "://" in master):
        raise UserError(f"Unknown master '{master}'. Give local[N], spark://HOST:PORT, yarn or k8s://URL.")
    if master.startswith("spark://"):
        for address in master.removeprefix("spark://").split(","):
            host, _, port = address.rpartition(":")
            if not (host and port.isdigit() and int(port) < 1 << 16):
                raise UserError(f"The master {master} must have the form spark://HOST:PORT.")
            with suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), timeout=10):
                return
        raise Unavailable(f"No Spark master answers at {master}. Check the address, and that it is running.")


def driver_is_on_cluster() -> bool:
    """Whether this process was submitted with `--deploy-mode cluster`, which a pod starts again as a client."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return False
    SparkContext._ensure_initialized()
    conf = SparkConf()
    return conf.get(DEPLOY_MODE, "") == "cluster" or conf.get("spark.kubernetes.submitInDriver", "") == "true"
