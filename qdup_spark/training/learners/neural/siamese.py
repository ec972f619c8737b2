"""How the Siamese net is fed, optimised and exported."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qdup_spark.config.neural import SiameseSettings
from qdup_spark.resources import Resources
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.predictors import Inputs, Siamese
from qdup_spark.serving.predictors.base import Arrays, as_array
from qdup_spark.serving.predictors.siamese import WORD_CHARACTERS, Wording, read_out_features
from qdup_spark.text.vectors import VECTORS
from qdup_spark.training.learners.neural.export import exported
from qdup_spark.training.learners.neural.layers import SiameseNet
from qdup_spark.training.learners.neural.loop import Batch, length_buckets

_TABLE_RATE = 0.2


class SiameseRecipe:
    checked_rows = 20_000
    cpu_minutes: float | None = None

    def __init__(
        self, kind: str, settings: SiameseSettings, inputs: Inputs, scaling: Arrays, resources: Resources
    ) -> None:
        self.kind, self.settings, self.inputs, self.scaling = kind, settings, inputs, scaling
        self.epochs, self.batch_size, self.dimension = (
            settings.epochs,
            settings.batch_size,
            resources[VECTORS].dimension,
        )

    def build(self) -> nn.Module:
        return SiameseNet(self.kind, self.dimension, len(self.inputs.columns) + 1, self.settings)

    def optimisers(self, net: Any) -> list[torch.optim.Optimizer]:
        """The table of learned vectors is sparse, so that a step costs only the words of its batch."""
        table, settings = net.encoder.learned.weight, self.settings
        others = [weights for weights in net.parameters() if weights is not table]
        torch.sparse.check_sparse_tensor_invariants.disable()  # type: ignore[no-untyped-call]
        return [
            torch.optim.AdamW(others, settings.learning_rate, weight_decay=settings.weight_decay, fused=True),
            torch.optim.Adagrad([table], _TABLE_RATE),
        ]

    def batches(self, examples: Examples, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        wording, sides = Wording(examples.batch, self.settings.max_words), (examples.batch.left, examples.batch.right)
        is_left_longer = wording.lengths[sides[0]] >= wording.lengths[sides[1]]
        longer, shorter = np.where(is_left_longer, *sides), np.where(is_left_longer, *sides[::-1])
        features = read_out_features(examples, self.inputs.columns, self.scaling)
        for rows in length_buckets(wording.lengths[longer], size, rng):
            words, (first, second) = wording.of(longer[rows], shorter[rows])
            yield rows, (features[rows], *words, *first, *second)

    def export(self, nets: list[Any]) -> Siamese:
        texts: dict[str, tuple[np.ndarray, int]] = {
            "vectors": (np.zeros((7, self.dimension), np.float32), 1),
            "buckets": (np.zeros(7, np.int64), 1),
            "characters": (np.zeros((7, WORD_CHARACTERS), np.int64), 1),
            "tokens": (np.zeros((3, 2), np.int64), 2),
            "lengths": (np.ones(3, np.int64), 1),
        }
        units = sum(net.encoder.units for net in nets)
        widths = {"first": units, "second": units, "features": len(self.inputs.columns) + 1}
        pairs = {name: (np.zeros((3, width), np.float32), 1) for name, width in widths.items()}
        arrays: Arrays = {
            "encoder": as_array(exported(_Encoders(net.encoder for net in nets), texts)),
            "read_out": as_array(exported(_ReadOuts(net.read_out for net in nets), pairs)),
            "max_words": np.array([self.settings.max_words]),
            "importance": np.sum([net.read_out.features.weight.detach().norm(dim=0)[:-1].numpy() for net in nets], 0),
        }
        return Siamese(self.inputs, self.scaling | arrays)


class _Encoders(nn.ModuleList):
    """The seeds' encodings, side by side."""

    def forward(self, vectors: Tensor, buckets: Tensor, characters: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        seeds: list[Any] = list(self)
        return torch.cat([one.sentences(one.words(vectors, buckets, characters), tokens, lengths) for one in seeds], 1)


class _ReadOuts(nn.ModuleList):
    def forward(self, first: Tensor, second: Tensor, features: Tensor) -> Tensor:
        seeds = zip(self, first.chunk(len(self), 1), second.chunk(len(self), 1), strict=True)
        return torch.stack([read_out(one, other, features) for read_out, one, other in seeds]).mean(0)
