"""What every fitted learner is: arrays, a description of its inputs, and a function to margins."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from qdup_spark.manifest import Record
from qdup_spark.serving.examples import Examples, Matrix

Arrays = dict[str, NDArray[Any]]


class Inputs(Record):
    columns: tuple[str, ...]
    terms: bool = False
    vectors: bool = False
    embeddings: bool = False
    wording: bool = False
    """Whether it reads the questions themselves, token by token."""
    start: tuple[str, ...] = ()
    """Those of the columns through which a line is fitted, for boosting to start from."""
    joined: tuple[str, ...] = ()
    """Those of the columns that training rows lack. The validation rows weigh them against the trees."""

    @property
    def reads_text(self) -> bool:
        return self.terms or self.vectors or self.embeddings or self.wording


def as_array(content: bytes | bytearray) -> NDArray[np.uint8]:
    """A file in another library's format, as one of a predictor's arrays."""
    return np.frombuffer(content, np.uint8)


class Predictor(ABC):
    def __init__(self, inputs: Inputs, arrays: Arrays) -> None:
        self.inputs, self.arrays = inputs, arrays

    @abstractmethod
    def margins(self, examples: Examples) -> Matrix:
        """One score per pair, on the scale of log odds but not yet calibrated."""

    @abstractmethod
    def importance(self) -> Matrix:
        """How much each dense column matters, in any unit."""

    def save(self, path: Path) -> None:
        description = {"kind": type(self).__name__, "inputs": self.inputs.model_dump_json()}
        path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in self.arrays.items()}, description))

    def __reduce__(self) -> tuple[type, tuple[Inputs, Arrays]]:
        return type(self), (self.inputs, self.arrays)


class Constant(Predictor):
    def margins(self, examples: Examples) -> Matrix:
        return np.full(len(examples), self.arrays["margin"][0], np.float32)

    def importance(self) -> Matrix:
        return np.zeros(len(self.inputs.columns), np.float32)
