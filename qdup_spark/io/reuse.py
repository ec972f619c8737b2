"""Keeps the finished stages of a run beside its output, so that a rerun after a failure or a kill skips them."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from uuid import uuid4

import xxhash
from pydantic_core import to_json
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType

from qdup_spark.io.frames import PLAIN_PARQUET, column, write_parquet
from qdup_spark.progress import log
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import fingerprint
from qdup_spark.spark.paths import read_path
from qdup_spark.storage import Location, finished, output_path, publishing, remove, scratch_beside
from qdup_spark.storage.scratch import LAST_USED, is_alone, stages_beside


def content_of(frame: DataFrame) -> str:
    """Stands for a frame's columns and all its values, in whatever order. It reads the frame once."""
    values = []
    for field in frame.schema:
        value = column(field.name)
        # Spark's hash passes over nulls, also in an array, and refuses maps.
        is_nested = isinstance(field.dataType, ArrayType | MapType | StructType)
        values += [F.to_json(value) if is_nested else value, value.isNull()]
    return stage_key(frame.dtypes, frame.agg(fingerprint(*values)).collect()[0][0])


def stage_key(*parts: object) -> str:
    """Stands for all that decides a stage's result: these parts, which JSON can hold, and this package's code."""
    return xxhash.xxh3_128_hexdigest(to_json([_own_code(), parts]))


@cache
def _own_code() -> str:
    return source_digest("qdup_spark")


def source_digest(module: str) -> str:
    """Of a module's file or a package's files, also where they lie in a zip."""
    loaded = sys.modules[module]
    if hasattr(loaded, "__path__"):
        return xxhash.xxh3_128_hexdigest(b"\0".join(_sources(files(module))))
    try:
        return xxhash.xxh3_128_hexdigest(inspect.getsource(loaded).encode())
    except (OSError, TypeError):  # As in a notebook. What cannot be compared counts as changed.
        return uuid4().hex


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry)
        elif Path(entry.name).suffix in (".py", ".html", ".css"):
            yield entry.read_bytes()


@dataclass(frozen=True)
class Stages:
    output: Location | None = None
    """None keeps nothing."""

    def place(self, name: str, key: str) -> Location | None:
        """Where to publish a stage, which clears away its results for other keys."""
        if self.output is None:
            return None
        folder = stages_beside(self.output)
        outdated = [entry for entry in folder.glob(f"{name}.*") if entry.name != f"{name}.{key}"]
        if outdated and is_alone(self.output):
            for entry in outdated:
                remove(entry)
        folder.mkdir(exist_ok=True)
        (folder / LAST_USED).write_text("")
        return folder / f"{name}.{key}"

    def frame(self, name: str, key: str, spark: SparkSession, compute: Callable[[], DataFrame]) -> DataFrame:
        """The kept result of this stage, or else that of `compute`, which must be materialised and is then kept."""
        if (place := self.place(name, key)) is None:
            return compute()
        if kept := finished(place, key):
            log.info("Reusing the %s stage of an earlier run.", name)
            return materialize(spark.read.parquet(read_path(kept)))
        frame = compute()
        with publishing(place, name, key) as draft:
            write_parquet(frame, draft, **PLAIN_PARQUET)
        return frame


@contextmanager
def resumable(output: str | Location | None) -> Iterator[Stages]:
    """The stages are removed when the block succeeds, unless another run on this output may be reading them."""
    if output is None:
        yield Stages()
        return
    target = output_path(output)
    folder, succeeded = stages_beside(target), False
    with scratch_beside(target):
        try:
            yield Stages(target)
            succeeded = True
        finally:
            with suppress(Exception):  # A store that has gone must not hide the run's outcome.
                if (succeeded or not any(folder.glob("?*.*"))) and is_alone(target):
                    remove(folder)
