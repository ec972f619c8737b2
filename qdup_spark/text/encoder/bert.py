"""Writes a BERT as an ONNX graph whose matrix products run on bytes.

Each token is scaled to bytes by its own largest value, so nothing in a text's result depends on the rest of its batch,
and no calibration data is needed. A batch holds texts of one length, so there is no padding and no mask.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from qdup_spark.text.encoder.quantise import quantise_rows

_SIGNED_ZERO = 128
# GELU never falls below -0.17, so its output can spend nearly the whole byte on the positive side.
_GELU_ZERO = 16
_GELU_FLOOR = 0.17


def is_plain_bert(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") == "bert"
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def bert_graph(config: Mapping[str, Any], weights: Mapping[str, NDArray[np.float32]]) -> onnx.ModelProto:
    """Maps `ids` (texts, tokens) to the last layer's states (texts, tokens, width)."""
    builder = _Builder(config, weights)
    return builder.graph(builder.states(builder.embed()), "ids")


def pair_graph(
    config: Mapping[str, Any], weights: Mapping[str, NDArray[np.float32]], signs: NDArray[np.float32]
) -> onnx.ModelProto:
    """Maps `ids` and `segments` (texts, tokens) to the sum of a classifier's logits, each times its sign."""
    builder = _Builder(config, weights)
    first = builder.op("Gather", builder.states(builder.embed("segments")), np.int64(0), axis=1)
    pooled = builder.op("Tanh", builder.exact_dense(first, "pooler.dense"))
    return builder.graph(builder.op("MatMul", builder.exact_dense(pooled, "classifier"), signs), "ids", "segments")


def overflow_probe() -> onnx.ModelProto:
    """Maps 64 bytes `row` to their dot product with 64 weights of 127."""
    row = helper.make_tensor_value_info("row", TensorProto.UINT8, [1, 64])
    product = helper.make_tensor_value_info("product", TensorProto.INT32, None)
    node = helper.make_node("MatMulInteger", ["row", "weights"], ["product"])
    weights = numpy_helper.from_array(np.full((64, 1), 127, np.int8), "weights")
    return _model(helper.make_graph([node], "probe", [row], [product], [weights]))


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _Builder:
    """Values are the names of the graph's tensors. Between layers a tensor has one row for each token."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, NDArray[np.float32]]) -> None:
        self.config = config
        self.weights = {name.removeprefix("bert."): tensor for name, tensor in weights.items()}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def graph(self, output: str, *inputs: str) -> onnx.ModelProto:
        given = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in inputs]
        result = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        return _model(helper.make_graph(self.nodes, "bert", given, [result], self.constants))

    def states(self, embedded: str) -> str:
        by_text = self.op("Shape", embedded)
        states = self.by_token(embedded)
        for layer in range(self.config["num_hidden_layers"]):
            states = self.attend(states, by_text, f"encoder.layer.{layer}.attention")
            states = self.feed_forward(states, f"encoder.layer.{layer}")
        return self.op("Reshape", states, by_text)

    def embed(self, segments: str | None = None) -> str:
        table, scales = quantise_rows(self.weights["embeddings.word_embeddings.weight"])
        tokens = self.op("Cast", self.op("Gather", table, "ids"), to=TensorProto.FLOAT)
        tokens = self.op("Mul", tokens, self.op("Gather", scales[:, None], "ids"))
        by_segment = self.weights["embeddings.token_type_embeddings.weight"]
        if segments:
            tokens = self.op("Add", tokens, self.op("Gather", by_segment - by_segment[0], segments))
        positions = self.weights["embeddings.position_embeddings.weight"] + by_segment[0]
        positions_used = self.op("Slice", positions, np.array([0]), self.op("Shape", "ids", start=1))
        return self.add_and_normalise(tokens, positions_used, "embeddings")

    def attend(self, states: str, by_text: str, name: str) -> str:
        projections = self.dense(states, f"{name}.self.query", f"{name}.self.key", f"{name}.self.value")
        heads = self.config["num_attention_heads"]
        inputs = [self.op("Reshape", projection, by_text) for projection in projections]
        mixed = self.by_token(self.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads))
        (update,) = self.dense(mixed, f"{name}.output.dense")
        return self.add_and_normalise(update, states, f"{name}.output")

    def feed_forward(self, states: str, name: str) -> str:
        (wide,) = self.dense(states, f"{name}.intermediate.dense")
        wide = self.op("Gelu", wide)
        top = self.op("Max", self.row_max(wide), np.float32(_GELU_FLOOR * (255 - _GELU_ZERO) / _GELU_ZERO))
        update = self.product(*self.to_bytes(wide, top, _GELU_ZERO), _GELU_ZERO, f"{name}.output.dense")
        return self.add_and_normalise(update, states, f"{name}.output")

    def dense(self, states: str, *layers: str) -> list[str]:
        """Applies each of `layers` to the same states."""
        # A few channels hold huge values that meet tiny weights. Moving each channel's weight norm over to the states
        # keeps those from setting the token's scale. In attention it is the last layer, the values, that suffers.
        norms = np.linalg.norm(self.weights[f"{layers[-1]}.weight"].astype(np.float64), axis=0)
        norms = norms.clip(min=norms.mean() / 20).astype(np.float32)
        balanced = self.op("Mul", states, norms)
        quantised, steps = self.to_bytes(balanced, self.row_max(self.op("Abs", balanced)), _SIGNED_ZERO)
        return [self.product(quantised, steps, _SIGNED_ZERO, layer, norms) for layer in layers]

    def exact_dense(self, states: str, layer: str) -> str:
        return self.op("Gemm", states, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"], transB=1)

    def to_bytes(self, states: str, top: str, zero: int) -> tuple[str, str]:
        """Bytes in which each row's `top` is 255, and the size of one step in each row."""
        steps = self.op("Mul", top, np.float32(1 / (255 - zero)))
        flat = self.op("Reshape", steps, np.array([-1]))
        zeros = self.op("Expand", np.uint8(zero), self.op("Shape", flat))
        return self.op("QuantizeLinear", states, flat, zeros, axis=0), steps

    def product(self, quantised: str, steps: str, zero: int, layer: str, norms: Any = 1) -> str:
        matrix, scales = quantise_rows(self.weights[f"{layer}.weight"] / norms)
        inputs = (quantised, matrix.T, np.float32(1), scales, np.uint8(zero))
        unscaled = self.op("MatMulIntegerToFloat", *inputs, domain="com.microsoft")
        return self.op("Add", self.op("Mul", unscaled, steps), self.weights[f"{layer}.bias"])

    def add_and_normalise(self, update: str, states: str, name: str) -> str:
        gain, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        return self.op("LayerNormalization", self.op("Add", update, states), gain, shift, epsilon=epsilon)

    def by_token(self, states: str) -> str:
        return self.op("Reshape", states, np.array([-1, self.config["hidden_size"]]))

    def row_max(self, states: str) -> str:
        return self.op("ReduceMax", states, np.array([1]))

    def op(self, kind: str, *inputs: str | NDArray[Any] | np.generic, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
