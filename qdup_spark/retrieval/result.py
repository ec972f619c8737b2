"""The output of `dedupe`, opened."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from qdup_spark.matching.cells import Cells, cells_from_bytes
from qdup_spark.matching.index import CENTRES, INDEX, SCORER_FOLDER, IndexManifest
from qdup_spark.spark.paths import read_path
from qdup_spark.storage import Location, local_copy, published

KIND = "dedupe"
CLUSTERS, PAIRS, MERGES = "clusters", "pairs", "merges"


def index_folder(location: str | Location) -> Location:
    """From the output of `dedupe`, or from its `index` folder."""
    place = published(location)
    return place / INDEX if (place / INDEX).exists() else place


@dataclass(frozen=True)
class Deduped:
    spark: SparkSession
    index: Location
    manifest: IndexManifest

    @classmethod
    def open(cls, spark: SparkSession, location: str | Location) -> "Deduped":
        index = index_folder(location)
        return cls(spark, index, IndexManifest.read(index))

    @property
    def clusters(self) -> DataFrame:
        """One row per input row: its own columns, `cluster_id`, `cluster_size`, `canonical_question`, `confidence`."""
        return self._read(self.index.parent / CLUSTERS)

    @property
    def pairs(self) -> DataFrame:
        """Each pair of different questions that was scored."""
        return self._read(self.index.parent / PAIRS)

    @property
    def merges(self) -> DataFrame:
        """Each `merged_id` of an earlier run, with the `cluster_id` that it is now part of."""
        return self._read(self.index.parent / MERGES)

    def stored(self, name: str) -> DataFrame:
        return self._read(self.index / name)

    @property
    def cells(self) -> Cells | None:
        """Those that the stored questions' `cell` refers to."""
        return cells_from_bytes((self.index / CENTRES).read_bytes())

    @cached_property
    def scorer_folder(self) -> Path:
        return local_copy(self.index / SCORER_FOLDER)

    def _read(self, folder: Location) -> DataFrame:
        return self.spark.read.parquet(read_path(folder))
