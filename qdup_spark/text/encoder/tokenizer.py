"""Splits texts into a model's tokens."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tokenizers

from qdup_spark.errors import UserError
from qdup_spark.text.encoder.source import read_json

TOKENIZER = "tokenizer.json"
CHARACTERS_PER_TOKEN = 20  # Far above any prose, so that cutting the text first changes no token.


def thread_count() -> int:
    """One, because Spark already runs a worker on each core, unless OMP_NUM_THREADS says more."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(setting), 1) if setting.isdecimal() else 1


class Tokenizer:
    def __init__(self, source: Path | bytes) -> None:
        """From a model's folder, or from the content of its file."""
        self._tokenizer: Any
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(
                (source if isinstance(source, bytes) else (source / TOKENIZER).read_bytes()).decode()
            )
        except Exception as error:  # The library raises nothing narrower.
            name = "the model's tokenizer" if isinstance(source, bytes) else source / TOKENIZER
            raise UserError(f"Cannot read {name} ({error}). Save or download the model again.") from None
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        self._tokenizer.no_padding()

    def ids(self, texts: Sequence[str], limit: int, *, markers: bool) -> list[list[int]]:
        """At most `limit` tokens of each text, which include the `markers` that open and close it."""
        return [encoding.ids for encoding in self._encode(texts, limit, markers)]

    def pairs(
        self, texts: Sequence[str], places: Sequence[Sequence[int]], limit: int
    ) -> tuple[list[list[int]], list[list[int]]]:
        """For each two places, at most `limit` tokens of those two texts together, and each token's segment."""
        texts = [cut(text.strip(), limit * CHARACTERS_PER_TOKEN) for text in texts]
        encodings = self._encode([(texts[first], texts[second]) for first, second in places], limit, markers=True)
        return [encoding.ids for encoding in encodings], [encoding.type_ids for encoding in encodings]

    def _encode(self, texts: Sequence[str | tuple[str, str]], limit: int, markers: bool) -> Any:
        self._tokenizer.enable_truncation(limit)
        return self._tokenizer.encode_batch_fast(texts, add_special_tokens=markers)

    def id_of(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found


def cut(text: str, characters: int) -> str:
    """The start of a text, without the lone surrogates that a tokenizer refuses."""
    return text[:characters].encode(errors="ignore").decode()


def unknown_id(folder: Path) -> int | None:
    """The token that stands for whatever the vocabulary lacks. A tokenizer that falls back on bytes has none."""
    model = read_json(folder / TOKENIZER)["model"]
    found: int | None = model["vocab"].get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    return found
