"""The sentence encoder."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdup_spark.config import Config
from qdup_spark.errors import UserError
from qdup_spark.resources import Resource, cached_folder
from qdup_spark.text.encoder import onnx_backend, torch_backend
from qdup_spark.text.encoder.backend import Backend, Description
from qdup_spark.text.encoder.quantise import quantise_rows
from qdup_spark.text.encoder.source import ModelSource, transformer_folder
from qdup_spark.text.encoder.tokenizer import CHARACTERS_PER_TOKEN, Tokenizer, cut

__all__ = ["ENCODER", "Encoder", "Reach"]

_FORMAT = 1  # Raise it when a conversion changes, so that caches are rebuilt.
_TOKENS_AT_ONCE = 1 << 21  # Bounds the memory that tokens take, however many long texts are given.


class Reach(NamedTuple):
    """How much of each text the encoder takes in."""

    truncated: NDArray[np.bool_]
    """Whether it reads only a prefix."""
    unknown_share: NDArray[np.float32]
    """The share of the tokens read that its vocabulary lacks; 0 where there are none."""


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._description = Description.read(folder)
        self._tokenizer = Tokenizer(transformer_folder(folder))
        self._max_characters = self._description.max_tokens * CHARACTERS_PER_TOKEN
        self.dimension = self._description.dimension

    def encode(self, texts: Sequence[str], gpu: str | None = None) -> NDArray[np.int8]:
        """Each text's embedding, scaled so that its largest magnitude is 127. It does not depend on the other texts.

        `gpu` is the address that Spark gave the task. Only the PyTorch backend uses a GPU.
        """
        embeddings = np.empty((len(texts), self.dimension), np.int8)
        for rows, prefixes, ids in self._tokenised(texts, self._description.max_tokens):
            embeddings[rows], _ = quantise_rows(self._backend.embed(prefixes, ids, gpu))
        return embeddings

    def reach(self, texts: Sequence[str]) -> Reach:
        """Costs a tokenisation, and does not load the model."""
        limit, unknown = self._description.max_tokens, self._description.unknown_token
        (added,) = map(len, self._tokenizer.ids([self._description.prompt], limit, markers=True))
        reach = Reach(np.array([len(text) > self._max_characters for text in texts], bool), np.zeros(len(texts), "f4"))
        for rows, _, ids in self._tokenised(texts, limit + 1):
            lengths = np.array([len(text) for text in ids])
            reach.truncated[rows] |= lengths > limit
            if unknown is not None:
                reach.unknown_share[rows] = np.array([text.count(unknown) for text in ids]) / (lengths - added).clip(1)
        return reach

    def _tokenised(self, texts: Sequence[str], limit: int) -> Iterator[tuple[slice, list[str], list[list[int]]]]:
        step = _TOKENS_AT_ONCE // limit
        for start in range(0, len(texts), step):
            rows = slice(start, start + step)
            prefixes = [cut(text.strip(), self._max_characters) for text in texts[rows]]
            prompted = [self._description.prompt + prefix for prefix in prefixes]
            yield rows, prefixes, self._tokenizer.ids(prompted, limit, markers=True)

    @cached_property
    def _backend(self) -> Backend:
        if self._description.backend == "onnx":
            return onnx_backend.OnnxBackend(self._folder, self._description)
        return torch_backend.TorchBackend(self._folder, self._description)


def _fetch(config: Config) -> Path:
    source, backend = ModelSource.parse(config.sentence.model), config.sentence.backend

    def build(folder: Path) -> None:
        model = source.folder()
        if not any((model / name).is_file() for name in ("modules.json", "config.json")):
            raise UserError(f"sentence.model: {source.name} is no sentence-transformers model: it has no modules.json.")
        if backend == "auto" and onnx_backend.supports(model):
            onnx_backend.convert(model, folder)
        else:
            torch_backend.convert(source, folder)

    return cached_folder("encoder", (_FORMAT, source, backend), build)


ENCODER: Resource[Encoder] = Resource("encoder", Encoder, _fetch)
