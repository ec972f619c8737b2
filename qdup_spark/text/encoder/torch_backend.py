"""Runs any sentence-transformers model on PyTorch, on a GPU where there is one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdup_spark.errors import UserError
from qdup_spark.text.encoder.backend import Description, equal_length_batches
from qdup_spark.text.encoder.source import ModelSource, transformer_folder
from qdup_spark.text.encoder.tokenizer import TOKENIZER, thread_count, unknown_id

_BATCH_TOKENS = {"cpu": 256, "cuda": 4096}


class TorchBackend:
    def __init__(self, folder: Path, description: Description) -> None:
        self._model = _open(folder)
        self._dimension = description.dimension

    def embed(self, texts: Sequence[str], ids: Sequence[list[int]], gpu: str | None) -> NDArray[np.float32]:
        import torch

        torch.set_num_threads(thread_count())
        device = torch.device(f"cuda:{gpu or 0}" if torch.cuda.is_available() else "cpu")
        embeddings = np.empty((len(texts), self._dimension), np.float32)
        for places, size in equal_length_batches(list(map(len, ids)), _BATCH_TOKENS[device.type]):
            # Kernels round differently for different shapes, so repeats fill each batch to its length's one shape.
            batch = [texts[place] for place in np.resize(places, size)]
            filled = self._model.encode(batch, batch_size=size, device=str(device), show_progress_bar=False)
            embeddings[places] = filled[: len(places)]
        return embeddings


def convert(source: ModelSource, folder: Path) -> None:
    _sentence_transformers(source.name)
    files = source.folder()
    weighted = [transformer_folder(files), *files.glob("*_Dense")]
    if not all(any(module.glob("*.safetensors")) for module in weighted):
        files = source.folder("*pytorch_model*.bin")
    model = _open(files)
    model.save(str(folder), create_model_card=False, safe_serialization=True)
    tokenizer = transformer_folder(folder)
    if not (tokenizer / TOKENIZER).is_file():
        raise UserError(f"The model {source.name} has no fast tokenizer. Choose another `sentence.model`.")
    prompt = model.prompts.get(model.default_prompt_name) or ""
    max_tokens = int(min(model.max_seq_length, 8192))  # Static models state no limit.
    Description("torch", len(model.encode("text")), max_tokens, unknown_id(tokenizer), prompt=prompt).save(folder)


def _sentence_transformers(name: str) -> Any:
    try:
        import sentence_transformers
        import transformers
    except ImportError:
        raise UserError(
            f'The sentence model {name} runs on PyTorch, which is not installed. In the clone, run `pip install ".'
            '[torch]"`, on the executors too.'
        ) from None
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    return sentence_transformers


def _open(folder: Path) -> Any:
    library = _sentence_transformers(f"in {folder}")
    try:
        return library.SentenceTransformer(str(folder), device="cpu", local_files_only=True).float()
    except Exception as error:  # Each architecture fails in its own way.
        raise UserError(f"Cannot load the sentence model in {folder}: {error}\nCheck `sentence.model`.") from error
