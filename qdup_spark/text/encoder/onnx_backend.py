"""Runs BERT-based models on ONNX Runtime, on the CPU and without PyTorch."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qdup_spark.text.encoder.backend import Description, equal_length_batches
from qdup_spark.text.encoder.runtime import BATCH_TOKENS, open_session, overflows
from qdup_spark.text.encoder.source import WEIGHTS, read_json, read_weights, transformer_folder
from qdup_spark.text.encoder.tokenizer import TOKENIZER, unknown_id

_GRAPH = "model.onnx"
_PROBE = "overflow_probe.onnx"
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


class OnnxBackend:
    def __init__(self, folder: Path, description: Description) -> None:
        self._session = open_session(folder / _GRAPH, overflows(folder / _PROBE))
        self._description = description

    def embed(self, texts: Sequence[str], ids: Sequence[list[int]], gpu: str | None) -> NDArray[np.float32]:
        embeddings = np.empty((len(ids), self._description.dimension), np.float32)
        for places, _ in equal_length_batches(list(map(len, ids)), BATCH_TOKENS):
            (states,) = self._session.run(None, {"ids": np.array([ids[place] for place in places], np.int64)})
            embeddings[places] = states.mean(axis=1) if self._description.pooling == "mean" else states[:, 0]
        return embeddings


def supports(model: Path) -> bool:
    """Whether the model is a plain BERT followed by mean or first-token pooling, and nothing more."""
    from qdup_spark.text.encoder.bert import is_plain_bert

    transformer = transformer_folder(model)
    config = read_json(transformer / "config.json")
    modules = [module["type"].rpartition(".")[2] for module in read_json(model / "modules.json")]
    return (
        modules in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
        and is_plain_bert(config)
        and _pooling(model) is not None
        and not read_json(model / "config_sentence_transformers.json").get("default_prompt_name")
        and not read_json(transformer / "sentence_bert_config.json").get("do_lower_case")
        and all((transformer / name).is_file() for name in (WEIGHTS, TOKENIZER))
    )


def convert(model: Path, folder: Path) -> None:
    from qdup_spark.text.encoder.bert import bert_graph, overflow_probe

    transformer = transformer_folder(model)
    config = read_json(transformer / "config.json")
    (folder / _GRAPH).write_bytes(bert_graph(config, read_weights(transformer)).SerializeToString())
    (folder / _PROBE).write_bytes(overflow_probe().SerializeToString())
    shutil.copyfile(transformer / TOKENIZER, folder / TOKENIZER)
    limits = (
        read_json(transformer / "sentence_bert_config.json").get("max_seq_length")
        or read_json(transformer / "tokenizer_config.json").get("model_max_length"),
        config["max_position_embeddings"],
    )
    max_tokens = int(min(limit for limit in limits if limit))
    Description("onnx", config["hidden_size"], max_tokens, unknown_id(folder), _pooling(model)).save(folder)


def _pooling(model: Path) -> str | None:
    config = read_json(model / read_json(model / "modules.json")[1]["path"] / "config.json")
    flagged = [_POOLINGS.get(key) for key, chosen in config.items() if key.startswith("pooling_mode_") and chosen]
    mode = config.get("pooling_mode", flagged[0] if len(flagged) == 1 else None)  # Older versions save flags.
    return str(mode) if mode in _POOLINGS.values() else None
