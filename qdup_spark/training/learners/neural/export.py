"""Turns a PyTorch module into an ONNX graph."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn


def exported(module: nn.Module, inputs: Mapping[str, tuple[NDArray[Any], int]]) -> bytes:
    """Each input has an example, and the number of its leading axes whose size may vary."""
    examples = tuple(torch.from_numpy(example) for example, _ in inputs.values())
    shapes = tuple(dict.fromkeys(range(varying), torch.export.Dim.DYNAMIC) for _, varying in inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(), examples, input_names=list(inputs), dynamic_shapes=shapes, verbose=False
        )
    assert program
    graph = program.model_proto
    for node in graph.graph.node:  # They hold stack traces, with the paths of the machine that trained.
        del node.metadata_props[:]
    return bytes(graph.SerializeToString())
