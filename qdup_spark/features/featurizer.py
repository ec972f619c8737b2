"""Computes the text families for raw pairs. Spark's UDF and the saved model both call this."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.features.batch import Embeddings, PairBatch
from qdup_spark.features.registry import load_families
from qdup_spark.resources import Resource, Resources
from qdup_spark.text.frequencies import FREQUENCIES

BATCH_PAIRS = 10_000
BATCH_CHARACTERS = 2_000_000


def bounded_slices(*columns: Sequence[str]) -> Iterator[slice]:
    """Cuts rows into runs that are bounded in count and in characters."""
    ends = np.cumsum(sum(np.fromiter(map(len, column), np.int64, len(column)) for column in columns))
    start = 0
    while start < len(ends):
        fitting = int(np.searchsorted(ends, (ends[start - 1] if start else 0) + BATCH_CHARACTERS, "right"))
        stop = min(max(fitting, start + 1), start + BATCH_PAIRS)
        yield slice(start, stop)
        start = stop


def needed_resources(config: Config) -> list[Resource[Any]]:
    needs: list[Resource[Any]] = [FREQUENCIES]  # The learners' terms use them too.
    needs += [resource for family in load_families(config.families) for resource in family.needs]
    if config.text.mask_entities:
        from qdup_spark.text.parser import PARSER

        needs.append(PARSER)
    return list({resource.name: resource for resource in needs}.values())


class Featurizer:
    def __init__(self, config: Config, resources: Resources) -> None:
        self.config, self.resources = config, resources
        self.families = [family for family in load_families(config.families) if family.compute]
        self.columns = [column for family in self.families for column in family.columns]

    def batches(
        self, first: Sequence[str], second: Sequence[str], embeddings: tuple[Embeddings, Embeddings] | None = None
    ) -> Iterator[tuple[slice, PairBatch]]:
        for rows in bounded_slices(first, second):
            part = embeddings and (embeddings[0][rows], embeddings[1][rows])
            yield rows, PairBatch(first[rows], second[rows], self.config, self.resources, part)

    def compute(self, batch: PairBatch) -> NDArray[np.float32]:
        """A row per pair and a column per feature."""
        values = np.empty((len(self.columns), len(batch)), np.float32)
        rows = iter(values)
        for family in self.families:
            assert family.compute
            computed = family.compute(batch)
            for column in family.columns:
                next(rows)[:] = computed[column]
        values[np.isinf(values)] = np.nan
        return values.T
