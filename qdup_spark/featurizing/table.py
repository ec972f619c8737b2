"""A feature table: its rows, and all else that training needs."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from qdup_spark.errors import UserError
from qdup_spark.features.definition import Definition
from qdup_spark.featurizing.embeddings import SCHEMA, write_embeddings
from qdup_spark.io.frames import PLAIN_PARQUET, quoted, write_parquet
from qdup_spark.io.pairs import InputInfo, Pairs
from qdup_spark.manifest import Manifest
from qdup_spark.resources import Resources, cache_root
from qdup_spark.schema import COMPONENT, LABEL, SOURCE, SOURCE_ROW, TRUNCATED
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import draw
from qdup_spark.spark.paths import read_path
from qdup_spark.storage import Location, local_copy, published, publishing, temporary_folder

KIND = "features"
_COMPANIONS = "_qdup"  # Spark and pandas both pass over a name that starts with an underscore.


class TableManifest(Manifest):
    FILE = f"{_COMPANIONS}/manifest.json"
    WHAT = "a feature table. Make one with `qdup featurize`"

    definition: Definition
    inputs: list[InputInfo]
    truncated: int
    """Rows of which some kernel read only a prefix."""
    unknown: int
    """Rows with text on both sides that the word vectors or the encoder mostly do not know."""
    encoded: int
    """Questions that the embedding store did not have yet."""
    seconds: dict[str, float]

    @property
    def rows(self) -> int:
        return sum(item.rows for item in self.inputs)

    @property
    def columns(self) -> list[str]:
        return self.definition.columns


def write_rows(rows: DataFrame, draft: Location) -> DataFrame:
    """Gives the rows as they are read from there."""
    write_parquet(rows, draft, **PLAIN_PARQUET)
    return rows.sparkSession.read.schema(rows.schema).parquet(read_path(draft))


@dataclass(frozen=True)
class FeatureTable:
    rows: DataFrame
    """One row per input row: its own columns, `schema.PAIR_COLUMNS`, `truncated` and the features."""
    manifest: TableManifest
    resources: Resources
    embeddings: DataFrame | None

    @classmethod
    def open(cls, spark: SparkSession, path: str | Location) -> "FeatureTable":
        folder = published(path)
        manifest, companions = TableManifest.read(folder), folder / _COMPANIONS
        embeddings = None
        if "sentence" in manifest.definition.families:
            embeddings = spark.read.schema(SCHEMA).parquet(read_path(companions / "embeddings"))
        has_resources = bool(manifest.definition.digests)
        resources = Resources.open(local_copy(companions / "resources")) if has_resources else Resources({})
        return cls(spark.read.parquet(read_path(folder)), manifest, resources, embeddings)

    def detached(self) -> "FeatureTable":
        """A copy that no longer reads the folder that it was opened from."""
        self.resources.save(folder := temporary_folder(cache_root()))
        embeddings = None if self.embeddings is None else materialize(self.embeddings)
        return FeatureTable(materialize(self.rows), self.manifest, Resources.open(folder), embeddings)

    def save(self, path: str | Location, key: str | None = None) -> None:
        """`key` stands for what the table was made from, so that a rerun can tell that it is up to date."""
        with publishing(path, KIND, key) as draft:
            write_rows(self.rows, draft)
            self.write_companions(draft)

    def write_companions(self, draft: Location) -> None:
        if self.embeddings is not None:
            write_embeddings(self.embeddings, draft / _COMPANIONS / "embeddings")
        self.resources.save(draft / _COMPANIONS / "resources")
        self.manifest.write(draft)

    def sample(self, size: int | None, seed: int) -> "FeatureTable":
        """About `size` rows of each input, for a quick trial. Their graph features stay those of the whole table."""
        if size is None:
            return self
        if size < 1:
            raise UserError(f"--sample must be 1 or more, not {size}.")
        shares = F.create_map(
            *(F.lit(value) for item in self.manifest.inputs for value in (item.name, size / item.rows))
        )
        rows = materialize(self.rows.where(draw(SOURCE_ROW, seed) < shares[F.col(SOURCE)]))
        counts = rows.groupBy(SOURCE).agg(F.count("*"), F.count(LABEL), F.count_if(F.col(LABEL) == 1)).collect()
        found = {source: dict(zip(("rows", "labelled", "duplicates"), rest, strict=True)) for source, *rest in counts}
        inputs = [item.model_copy(update=found[item.name]) for item in self.manifest.inputs if item.name in found]
        if not inputs:
            raise UserError(f"--sample {size} happened to draw no row. Ask for more.")
        return replace(self, rows=rows, manifest=self.manifest.model_copy(update={"inputs": inputs}))

    @property
    def pairs(self) -> Pairs:
        """The rows as they were read."""
        added = {TRUNCATED, COMPONENT, *self.manifest.columns}
        return Pairs(self.rows.select(*(quoted(c) for c in self.rows.columns if c not in added)), self.manifest.inputs)
