"""Keeps Spark's classes parsed and verified in the cache (Java's class-data sharing), for a quicker start."""

import os
import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

import xxhash

from qdup_spark.resources import cache_root
from qdup_spark.spark.java import java_program, spark_home

_VARIABLE = "SPARK_SUBMIT_OPTS"
_TYPICAL = ("ArrowPythonRunner", "ParquetWriteSupport")
"""A job that loaded these classes has loaded most of what any job needs."""
_RETRY_SECONDS = 24 * 3600


def archive_path() -> Path:
    """The archive for this Java and this Spark. It appears whole or not at all."""
    files = [Path(java_program() or "").resolve(), *sorted(spark_home().glob("jars/*.jar"))]
    stamps = [(file, file.stat().st_mtime_ns) for file in files]
    return cache_root() / "classes" / f"{xxhash.xxh3_64_hexdigest(repr(stamps).encode())}.jsa"


def sharing_options(record: Path | None = None) -> dict[str, str]:
    """The environment for a JVM that uses the archive or, while there is none, lists its classes in `record`."""
    flags = [f"-XX:DumpLoadedClassList={record}"] if record else []
    if (archive := archive_path()).exists():
        # Java passes over an archive that does not fit its class path, and would say so on standard output.
        flags = [f"-XX:SharedArchiveFile={archive}", "-Xlog:disable", "-Xlog:all=warning:stderr"]
    return {_VARIABLE: f"{shlex.join(flags)} {os.environ.get(_VARIABLE, '')}"}


def archive_classes(jvm: Any, record: Path) -> None:
    """Has the archive built from a finished job's list, by a process of low priority that nothing waits for."""
    listed = record.read_text(errors="replace").rpartition("\n")[0] if record.exists() else ""
    if not all(name in listed for name in _TYPICAL):
        return
    archive, class_path = archive_path(), jvm.System.getProperty("java.class.path")
    names, draft = archive.with_suffix(".list"), archive.with_suffix(f".{os.getpid()}")
    is_plain = all(Path(entry).is_relative_to(spark_home()) for entry in class_path.split(os.pathsep))
    if not is_plain or (names.exists() and time.time() - names.stat().st_mtime < _RETRY_SECONDS):
        return
    archive.parent.mkdir(parents=True, exist_ok=True)
    names.write_text(f"{listed}\n")
    flags = ["-Xshare:dump", f"-XX:SharedClassListFile={names}", f"-XX:SharedArchiveFile={draft}"]
    dump = ["nice", "-n", "19", str(java_program()), *flags, "-XX:+UseParallelGC", "-cp", class_path]
    script = f'(trap \'rm -f "$1"\' EXIT; {shlex.join(dump)} && mv -f "$1" "$2") </dev/null >/dev/null 2>&1 &'
    subprocess.run(["sh", "-c", script, "sh", draft, archive], cwd=archive.parent, start_new_session=True, check=False)
