"""Runs a command, and measures its time, memory and disk."""

import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    """The peak of the summed resident memory of all processes, which counts shared pages once for each."""
    each_gigabytes: list[float]
    """The same for the command's own processes, and then for each server's."""
    disk_gigabytes: float
    """How far the work folder's disk filled up."""
    output: str

    @property
    def stages(self) -> str:
        return "; ".join(" ".join(line.split()) for line in self.output.splitlines() if line.endswith(" s"))


def timed(
    work: Path, *command: object, env: Mapping[str, str] | None = None, servers: Sequence[psutil.Process] = ()
) -> Timed:
    """The command's output goes to `last.log` in `work`, as it comes."""
    own = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "MLFLOW_TRACKING_URI": f"sqlite:///{work}/mlflow.db"}
    own["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{own['PATH']}"
    log, used, start = work / "last.log", shutil.disk_usage(work).used, time.perf_counter()
    peaks = np.zeros(3 + len(servers))
    with log.open("w") as file:
        process = psutil.Popen(list(map(str, command)), cwd=work, env=own | dict(env or {}), stdout=file, stderr=file)
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes = [sum(p.memory_info().rss for p in [top, *top.children(True)]) for top in (process, *servers)]
                peaks = np.maximum(peaks, [shutil.disk_usage(work).used - used, sum(sizes), *sizes])
                process.wait(0.25)
    seconds = time.perf_counter() - start
    if process.wait():
        sys.exit(log.read_text()[-3000:])
    disk, total, *each = (peaks / 1e9).tolist()
    return Timed(seconds, total, each, disk, log.read_text())
