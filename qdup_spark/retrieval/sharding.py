"""Divides the questions among tasks, so that none holds the whole index and a query visits only a few.

A small scope goes to one task whole. A large one is cut into shards, each a run of cells on related topics.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.cluster.hierarchy import leaves_list, linkage

from qdup_spark.features.batch import Embeddings
from qdup_spark.featurizing.embeddings import as_matrix
from qdup_spark.matching.cells import EXACT_ROWS, Cells, cell_count, nearest_cells, probe_count
from qdup_spark.serving.examples import Matrix
from qdup_spark.spark import materialize, task_count
from qdup_spark.spark.frames import collect_arrow, draw
from qdup_spark.text.ragged import Ints, offsets_of

_SAMPLE_PER_CELL, _FEWEST_SAMPLED = 25, 40_000


def vectors_of(column: pa.Array | pa.ChunkedArray) -> Embeddings:
    """`as_matrix` for a column with no nulls, whose first row tells the dimension."""
    rows = column.to_numpy(zero_copy_only=False).tolist()
    return as_matrix(rows, len(rows[0]))


@dataclass(frozen=True)
class _LargeScope:
    first_shard: int
    shard_rows: int
    starts: Ints
    """Where each cell begins, when the scope's questions are laid out cell by cell."""
    sizes: Ints

    def shards(self, cells: Ints, keys: Ints) -> Ints:
        """A cell too crowded for one shard is spread over several, and a query reads one of them."""
        is_crowded = self.sizes[cells] > self.shard_rows
        places = self.starts[cells] + is_crowded * (keys[:, None] % np.maximum(self.sizes[cells], 1))
        shards: Ints = self.first_shard + np.minimum(places, self.sizes.sum() - 1) // self.shard_rows
        return shards


@dataclass(frozen=True)
class Sharding:
    cells: Cells | None
    """None where every scope is searched exactly."""
    large: dict[str, _LargeScope]
    shared: int
    """How many shards the small scopes share. They come first."""
    count: int

    def route(self, batch: pa.RecordBatch, are_queries: bool) -> tuple[Ints, Ints]:
        """Rows of the batch, each beside a shard that it goes to."""
        scopes = pc.dictionary_encode(batch["scope"])
        names, places, keys = scopes.dictionary.to_pylist(), scopes.indices.to_numpy(), batch["key"].to_numpy()
        homes = np.array([xxhash.xxh3_64_intdigest(name.encode()) % max(self.shared, 1) for name in names], np.int64)
        small = np.flatnonzero(
            np.array([name not in self.large for name in names], np.bool_)[places] & (self.shared > 0)
        )
        visits = [small * self.count + homes[places[small]]]
        for place, name in enumerate(names):
            if self.cells and name in self.large:
                rows, centres = np.flatnonzero(places == place), self.cells.centres
                if are_queries:
                    cells = nearest_cells(centres, vectors_of(batch["embedding"].take(rows)), probe_count(len(centres)))
                else:
                    cells = batch["cell"].to_numpy()[rows, None]
                visits.append(np.unique(rows[:, None] * self.count + self.large[name].shards(cells, keys[rows])))
        rows, shards = np.divmod(np.concatenate(visits), self.count)
        return rows, shards


def shard(questions: DataFrame, shard_rows: int, seed: int, cells: Cells | None = None) -> tuple[DataFrame, Sharding]:
    """Adds each question's `cell` to a materialised frame, unless it has that already, among these `cells`."""
    sizes = questions.groupBy("scope").count()
    totals = sizes.groupBy(F.when(F.col("count") > EXACT_ROWS, F.col("scope")).alias("scope")).sum("count").collect()
    large = sorted(scope for scope, _ in totals if scope is not None)
    small_rows = sum(count for scope, count in totals if scope is None)
    count = shared = task_count(questions, small_rows, shard_rows) if small_rows else 0
    if not large:
        return questions.withColumn("cell", F.lit(0)), Sharding(None, {}, shared, max(count, 1))

    is_large = F.col("scope").isin(large)
    if cells is None:
        large_sizes = [size for scope, size in totals if scope is not None]
        cells = _train_cells(questions.where(is_large), large_sizes, seed)
        questions = _with_cells(questions.drop("cell"), cells.centres)
    filled = collect_arrow(questions.where(is_large).groupBy("scope", "cell").count()).to_pandas()
    by_topic, scopes = leaves_list(linkage(cells.centres, "ward")), {}
    for scope, own in filled.groupby("scope"):
        held, starts = np.zeros(len(by_topic), np.int64), np.empty(len(by_topic), np.int64)
        held[own["cell"]] = own["count"]
        starts[by_topic] = offsets_of(held[by_topic])[:-1]
        shards = -(-int(held.sum()) // shard_rows)
        scopes[scope] = _LargeScope(count, -(-int(held.sum()) // shards), starts, held)
        count += shards
    return questions, Sharding(cells, scopes, shared, count)


def _train_cells(questions: DataFrame, scope_sizes: list[int], seed: int) -> Cells:
    count = cell_count(max(scope_sizes))
    is_drawn = draw("key", seed) < max(_FEWEST_SAMPLED, _SAMPLE_PER_CELL * count) / sum(scope_sizes)
    sample = collect_arrow(questions.where(is_drawn).select("key", "embedding")).sort_by("key")
    return Cells.train(vectors_of(sample["embedding"]), count)


def _with_cells(questions: DataFrame, centres: Matrix) -> DataFrame:
    def assign(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            nearest = nearest_cells(centres, vectors_of(batch["embedding"]), 1)[:, 0]
            yield batch.append_column("cell", pa.array(nearest, pa.int32()))

    schema = questions.withColumn("cell", F.lit(0)).schema
    return materialize(questions.mapInArrow(assign, schema))  # type: ignore[arg-type]
