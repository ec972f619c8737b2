"""Names that tell which process made a folder, so that a later one can tell whether it still runs."""

import hashlib
import os
import re
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psutil

_NAME = re.compile(r"(\d{10})-([0-9a-f]{8})-(\d+)-(\d+)-[0-9a-f]{6}$")


class Owner(NamedTuple):
    made: int
    """When it made the folder, in seconds since 1970."""
    machine: str
    pid: int
    started: int
    """Tells it from a later process with the same id."""

    @classmethod
    def of(cls, name: str) -> "Owner | None":
        """None for a name that does not end in a `new_token`."""
        match = _NAME.search(name)
        return cls(int(match[1]), match[2], int(match[3]), int(match[4])) if match else None

    @property
    def is_here(self) -> bool:
        return self.machine == _machine()

    @property
    def is_this_process(self) -> bool:
        return self.is_here and self.pid == os.getpid()

    def is_running_here(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and abs(_started(process) - self.started) <= 2
        except psutil.Error as error:
            return isinstance(error, psutil.AccessDenied)


def new_token() -> str:
    return f"{int(time.time())}-{_machine()}-{os.getpid()}-{_started(psutil.Process())}-{uuid4().hex[:6]}"


def _started(process: psutil.Process) -> int:
    """Counted from the boot, so that setting the clock changes nothing."""
    return int(process.create_time() - psutil.boot_time())


@cache
def _machine() -> str:
    """Equal for processes that see the same process ids. Containers may share a host's name, but not those."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]
