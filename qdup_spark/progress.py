"""Names and times the stages of a job. They are reported through the `qdup` logger."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("qdup")


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        log.debug("%s started", name, extra={"stage": name})
        start = time.perf_counter()
        yield
        elapsed = time.perf_counter() - start
        self.seconds[name] = round(self.seconds.get(name, 0) + elapsed, 2)
        log.info("%-28s %6.1f s", name, elapsed, extra={"stage": name})
