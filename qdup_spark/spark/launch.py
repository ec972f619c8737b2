"""What Spark must be told before its JVM starts, whether `qdup` or spark-submit.sh starts it."""

import os
import re
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from qdup_spark.errors import Unavailable, UserError
from qdup_spark.spark.environment import WORKER_PYTHON, environment_archives
from qdup_spark.spark.jars import s3a_jars
from qdup_spark.spark.java import spark_home

MASTER, DEPLOY_MODE, PYTHON = "spark.master", "spark.submit.deployMode", "spark.pyspark.python"
ALL_CORES = "local[*]"


def read_properties(path: Path) -> dict[str, str]:
    """A file in the format of `spark-defaults.conf`."""
    text = path.read_text(encoding="utf-8").replace("\\\n", "")
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


def installed_defaults() -> dict[str, str]:
    path = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf", "spark-defaults.conf")
    return read_properties(path) if path.is_file() else {}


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
