"""What a training run found out about its model."""

from functools import cached_property

import pandas as pd
import xxhash
from pydantic import ConfigDict

from qdup_spark.manifest import Record
from qdup_spark.schema import LABEL
from qdup_spark.training.metrics import measure
from qdup_spark.training.splits import KEY


class Figures(Record):
    parts: tuple[str, ...]
    """`text`, and where there is a graph also `graph` and `graph_alone`."""
    thresholds: dict[str, float]
    importance: dict[str, dict[str, float]]
    """For each part, each column's share of the whole."""
    families: dict[str, tuple[str, ...]]
    """The columns that were trained on, by family, `stack` included."""
    curves: dict[str, dict[str, list[float]]]
    """For each part, the loss after each round on the `training` and the `validation` rows, where there is one."""
    sizes: dict[str, int]
    """Rows in `train`, `validation` and `test`."""


class Evaluation(Figures):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    held_out: pd.DataFrame
    """Rows that nothing was fitted, stopped or tuned on: `pair_key`, `is_duplicate`, the start of `question1` and
    `question2`, every feature, and for each part `probability_<part>` and `predicted_<part>`."""

    @cached_property
    def metrics(self) -> dict[str, dict[str, float]]:
        rows = self.held_out
        return {
            part: measure(*(rows[name].to_numpy() for name in (LABEL, f"probability_{part}", f"predicted_{part}")))
            for part in self.parts
        }

    @property
    def rows_fingerprint(self) -> str:
        """Equal for two runs only if they were measured on the same pairs and labels."""
        rows = self.held_out[[KEY, LABEL]].sort_values([KEY, LABEL]).to_numpy("int64")
        return xxhash.xxh3_64_hexdigest(rows.tobytes())
