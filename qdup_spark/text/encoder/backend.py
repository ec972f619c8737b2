"""What the two ways of running a model share."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

_FILE = "encoder.json"


@dataclass(frozen=True)
class Description:
    """What an encoder's folder says about itself."""

    backend: Literal["onnx", "torch"]
    dimension: int
    max_tokens: int
    unknown_token: int | None
    pooling: str | None = None
    """For ONNX. A PyTorch model carries its own."""
    prompt: str = ""
    """What the model puts before every text."""

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Description":
        return cls(**json.loads((folder / _FILE).read_text()))


class Backend(Protocol):
    def embed(self, texts: Sequence[str], ids: Sequence[list[int]], gpu: str | None) -> NDArray[np.float32]:
        """A row for each text, whose tokens are `ids`."""


def equal_length_batches(lengths: Sequence[int], tokens: int) -> Iterator[tuple[list[int], int]]:
    """The places of texts that are equally long and make at most `tokens`, and how many such texts would fit."""
    by_length = defaultdict(list)
    for place, length in enumerate(lengths):
        by_length[length].append(place)
    for length, places in by_length.items():
        size = max(tokens // max(length, 1), 1)
        for start in range(0, len(places), size):
            yield places[start : start + size], size
