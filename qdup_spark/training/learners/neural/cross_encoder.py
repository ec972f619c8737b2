"""How a Hugging Face encoder is fine-tuned on pairs, and exported."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from qdup_spark.config.neural import CrossEncoderSettings
from qdup_spark.serving.examples import Examples
from qdup_spark.serving.predictors import CrossEncoder, Inputs
from qdup_spark.serving.predictors.base import as_array
from qdup_spark.serving.predictors.cross_encoder import GRAPH_PREFIX
from qdup_spark.text.encoder.bert import is_plain_bert, overflow_probe, pair_graph
from qdup_spark.text.encoder.tokenizer import TOKENIZER, Tokenizer
from qdup_spark.training.learners.neural.export import exported
from qdup_spark.training.learners.neural.loop import Batch, length_buckets

_BERT_RATE, _BERT_WIDTH = 3e-5, 768


class PairClassifier(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        labels = transformer.config.num_labels
        self.signs = nn.Buffer(torch.tensor([-1.0, 1.0][-labels:]))  # Of two labels, the second means a duplicate.

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor | None = None) -> Tensor:
        has_segments = getattr(self.transformer.config, "type_vocab_size", 0) > 1
        logits = self.transformer(ids, attention_mask=mask, **({"token_type_ids": segments} if has_segments else {}))[0]
        margins: Tensor = (logits.float() * self.signs).sum(1)
        return margins


class CrossEncoderRecipe:
    checked_rows = 2000
    cpu_minutes: float | None = 30

    def __init__(self, folder: Path, settings: CrossEncoderSettings, inputs: Inputs) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self.folder, self.settings, self.inputs, self.tokenizer = folder, settings, inputs, Tokenizer(folder)
        self.epochs, self.batch_size = settings.epochs, settings.batch_size
        self.config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if self.config.num_labels > 2:
            self.config.num_labels = 1
        # RoBERTa counts two positions that no token can take.
        self.max_tokens = min(settings.max_tokens, getattr(self.config, "max_position_embeddings", 8194) - 2)

    def build(self) -> nn.Module:
        transformer = transformers.AutoModelForSequenceClassification.from_pretrained(
            self.folder, config=self.config, ignore_mismatched_sizes=True, dtype=torch.float32, trust_remote_code=False
        )
        # The token table is half of a small model's weights, and a step would spend more on it than it gains.
        transformer.get_input_embeddings().requires_grad_(False)
        return PairClassifier(transformer).train()

    def optimisers(self, net: nn.Module) -> list[torch.optim.Optimizer]:
        rate = self.settings.learning_rate or _BERT_RATE * (_BERT_WIDTH / max(self.config.hidden_size, 256)) ** 2
        return [torch.optim.AdamW([weights for weights in net.parameters() if weights.requires_grad], rate, fused=True)]

    def batches(self, examples: Examples, size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Each pair in one of its two orders."""
        orders = rng.permuted(np.column_stack([examples.batch.left, examples.batch.right]), axis=1)
        ids, segments = self.tokenizer.pairs(examples.batch.texts, orders.tolist(), self.max_tokens)
        lengths = np.array(list(map(len, ids)))
        for rows in length_buckets(lengths, size, rng):
            mask = np.arange(lengths[rows].max()) < lengths[rows, None]
            padded = np.full(mask.shape, self.config.pad_token_id or 0), np.zeros(mask.shape, np.int64)
            for matrix, values in zip(padded, (ids, segments), strict=True):
                matrix[mask] = np.concatenate([values[row] for row in rows])
            yield rows, (*padded, mask.astype(np.int64))

    def export(self, nets: list[nn.Module]) -> CrossEncoder:
        files = {f"{GRAPH_PREFIX}{number}": self._graph(net) for number, net in enumerate(nets)} | {
            "tokenizer": (self.folder / TOKENIZER).read_bytes(),
            "probe": overflow_probe().SerializeToString(),
        }
        arrays = {name: as_array(content) for name, content in files.items()}
        return CrossEncoder(self.inputs, arrays | {"max_tokens": np.array([self.max_tokens])})

    def _graph(self, net: Any) -> bytes:
        """A BERT gets the sentence encoder's graph on bytes, which is several times as fast as PyTorch's export."""
        if is_plain_bert(config := self.config.to_dict()):
            weights = {name: tensor.numpy() for name, tensor in net.transformer.state_dict().items()}
            return bytes(pair_graph(config, weights, net.signs.numpy()).SerializeToString())
        return exported(net, {name: (np.zeros((3, 5), np.int64), 2) for name in ("ids", "segments")})
