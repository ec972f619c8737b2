"""What a feature family declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import PairBatch
from qdup_spark.resources import Resource

Columns = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Family:
    name: str
    columns: Mapping[str, str]
    """Each column's name and its one-line meaning."""
    compute: Callable[[PairBatch], Columns] | None
    """One value per pair for each column, NaN where undefined. None for a family that needs more than the texts."""
    needs: tuple[Resource[Any], ...] = ()
    version: int = 1
    """Raise it whenever a value changes, so that models and tables of another definition are not mixed."""
    in_sample: tuple[str, ...] = ()
    """Columns that differ on new texts just because the frequencies never counted them. Drift leaves them out."""


def sides(name: str, meaning: str) -> dict[str, str]:
    """Declares a value that is measured on each question."""
    return {f"{name}_min": f"{meaning}: the smaller side", f"{name}_max": f"{meaning}: the larger side"}


def min_max(name: str, left: NDArray[Any], right: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {f"{name}_min": np.minimum(left, right), f"{name}_max": np.maximum(left, right)}


def ratio(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    """`part / whole`, NaN where there is nothing to divide by."""
    result: NDArray[np.float64] = np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole != 0)
    return result
