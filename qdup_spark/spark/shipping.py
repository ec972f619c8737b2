"""Makes a folder of the driver readable on the executors."""

import threading
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark import SparkFiles
from pyspark.sql import SparkSession

from qdup_spark.spark.cluster import is_local

_sending = threading.Lock()


@dataclass(frozen=True)
class Shipped:
    """A folder's address, small enough to travel with every task."""

    location: str
    is_archive: bool

    def path(self, spark_files: Path | None = None) -> Path:
        """A process that a task has started must be told where Spark keeps its files."""
        if not self.is_archive:
            return Path(self.location)
        return spark_files / self.location if spark_files else Path(SparkFiles.get(self.location))


def ship(spark: SparkSession, folder: Path, name: str) -> Shipped:
    """Sends the folder once per application. `name` must differ wherever the content does."""
    if is_local(spark):
        return Shipped(str(folder.absolute()), is_archive=False)
    shipped = Shipped(f"qdup-{name}", is_archive=True)
    # Spark deletes this folder when the application ends, and serves late executors from it until then.
    archive = Path(SparkFiles.getRootDirectory(), "qdup-archives", f"{shipped.location}.zip")
    with _sending:
        if not shipped.path().exists():  # The driver unpacks what it sends, too.
            archive.parent.mkdir(exist_ok=True)
            _pack(folder, archive)
            context: Any = spark.sparkContext._jsc.sc()
            context.addArchive(f"{archive.as_uri()}#{shipped.location}")
    return shipped


def _pack(folder: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_STORED, strict_timestamps=False) as packed:  # Weights barely shrink.
        for path in sorted(folder.rglob("*")):
            packed.write(path, path.relative_to(folder))
