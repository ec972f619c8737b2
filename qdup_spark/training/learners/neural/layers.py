"""The Siamese net's parts. Only `Encoder.sentences` and the character stack differ between its kinds."""

import torch
from torch import Tensor, nn

from qdup_spark.config.neural import SiameseSettings
from qdup_spark.serving.predictors.siamese import CHARACTER_BUCKETS, WORD_BUCKETS

_LEARNED_UNITS, _CHARACTER_UNITS, _READ_OUT_UNITS = 24, 32, 256
_KERNELS = (1, 3, 5)


class Residual(nn.Sequential):
    def forward(self, given: Tensor) -> Tensor:
        result: Tensor = given + super().forward(given)  # type: ignore[no-untyped-call]
        return result


class Convolution(nn.Linear):
    """Along the middle axis. As one matrix product it needs no new kernel for each length of text."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs * kernel, outputs)
        self.kernel = kernel

    def forward(self, given: Tensor) -> Tensor:
        padded, length = nn.functional.pad(given, (0, 0, self.kernel // 2, self.kernel // 2)), given.shape[1]
        return super().forward(torch.cat([padded[:, shift : shift + length] for shift in range(self.kernel)], 2))


class Characters(nn.Module):
    """Residual convolutions over each word's spelling, max-pooled."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(CHARACTER_BUCKETS + 1, _CHARACTER_UNITS)
        self.stack = nn.Sequential(
            *(Residual(Convolution(_CHARACTER_UNITS, _CHARACTER_UNITS, 3), nn.ReLU()) for _ in range(2))
        )

    def forward(self, characters: Tensor) -> Tensor:
        pooled: Tensor = self.stack(self.table(characters)).max(1).values
        return pooled


class Encoder(nn.Module):
    def __init__(self, kind: str, dimension: int, settings: SiameseSettings) -> None:
        super().__init__()
        self.kind, width = kind.removeprefix("siamese_"), settings.width
        word_units = 3 * width if self.kind == "dense" else width
        self.learned = nn.Embedding(WORD_BUCKETS, _LEARNED_UNITS, sparse=True)
        nn.init.normal_(self.learned.weight, std=0.1)
        self.characters = Characters() if self.kind == "char" else None
        self.word = nn.Linear(dimension + _LEARNED_UNITS + (_CHARACTER_UNITS if self.characters else 0), word_units)
        self.dropout = nn.Dropout(settings.dropout)
        self.convolutions = nn.ModuleList(
            Convolution(width, width, k) for k in (_KERNELS if self.kind == "cnn" else ())
        )
        directions = {"lstm": 1, "char": 1, "bilstm": 2}.get(self.kind, 0)
        self.lstms = nn.ModuleList(nn.LSTM(width, 2 * width // directions, batch_first=True) for _ in range(directions))
        self.units = 2 * width if directions else 3 * width
        self.norm = nn.LayerNorm(self.units)

    def words(self, vectors: Tensor, buckets: Tensor, characters: Tensor) -> Tensor:
        """Once for each different word of a batch."""
        parts = [vectors, self.learned(buckets), *([self.characters(characters)] if self.characters else [])]
        states: Tensor = self.word(self.dropout(torch.cat(parts, 1)))
        return states.relu() if self.kind == "dense" else states

    def sentences(self, words: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Nothing here reads the padding, so a text's result does not depend on its batch."""
        places = torch.arange(tokens.shape[1], device=tokens.device)
        is_padding = (places >= lengths[:, None])[:, :, None]
        states = nn.functional.embedding(tokens, words)
        if self.convolutions:
            states = states.masked_fill(is_padding, 0)
            states = torch.cat([convolution(states) for convolution in self.convolutions], 2).relu()
        if self.lstms:
            # Pooling ignores the order, so the backward LSTM can simply read the reversed text.
            backwards = nn.functional.embedding(tokens.gather(1, (lengths[:, None] - 1 - places).clamp(min=0)), words)
            states = torch.cat([lstm(read)[0] for lstm, read in zip(self.lstms, (states, backwards), strict=False)], 2)
        encoded: Tensor = self.norm(states.masked_fill(is_padding, -1).max(1).values)
        return encoded


class ReadOut(nn.Module):
    def __init__(self, units: int, features: int, dropout: float) -> None:
        super().__init__()
        width = _READ_OUT_UNITS
        self.merged, self.features = nn.Linear(2 * units, width), nn.Linear(features, width)
        blocks = (
            Residual(nn.LayerNorm(width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width)) for _ in range(2)
        )
        self.layers = nn.Sequential(*blocks, nn.ReLU(), nn.Linear(width, 1))

    def forward(self, first: Tensor, second: Tensor, features: Tensor) -> Tensor:
        merged = self.merged(torch.cat([(first - second).abs(), first * second], 1)) + self.features(features)
        margins: Tensor = self.layers(merged)[:, 0]
        return margins


class SiameseNet(nn.Module):
    def __init__(self, kind: str, dimension: int, features: int, settings: SiameseSettings) -> None:
        super().__init__()
        self.encoder = Encoder(kind, dimension, settings)
        self.read_out = ReadOut(self.encoder.units, features, settings.dropout)

    def forward(self, features: Tensor, vectors: Tensor, buckets: Tensor, characters: Tensor, *sides: Tensor) -> Tensor:
        words = self.encoder.words(vectors, buckets, characters)
        first, second = self.encoder.sentences(words, *sides[:2]), self.encoder.sentences(words, *sides[2:])
        margins: Tensor = self.read_out(first, second, features)
        return margins
