"""The settings and resources of a job, in the form that travels to its tasks."""

from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from qdup_spark.config import Config
from qdup_spark.config.spark import SparkSettings
from qdup_spark.features.featurizer import Featurizer
from qdup_spark.resources import Resources
from qdup_spark.spark import Shipped, ship


@dataclass(frozen=True)
class ShippedFeaturizer:
    config: Config
    folders: dict[str, Shipped]

    @classmethod
    def of(cls, spark: SparkSession, config: Config, resources: Resources) -> "ShippedFeaturizer":
        folders = {name: ship(spark, folder, resources.digests[name]) for name, folder in resources.folders.items()}
        return cls(config.model_copy(update={"spark": SparkSettings()}), folders)

    def open(self, spark_files: Path | None = None) -> Featurizer:
        """Runs in a task."""
        folders = {name: folder.path(spark_files) for name, folder in self.folders.items()}
        return Featurizer(self.config, Resources(folders))
