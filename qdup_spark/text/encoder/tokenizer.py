"""Splits texts into a model's tokens."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import tokenizers

TOKENIZER = "tokenizer.json"


def thread_count() -> int:
    """One, because Spark already runs a worker on each core, unless OMP_NUM_THREADS says more."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(setting), 1) if setting.isdecimal() else 1


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        tokenizers.set_max_threads(thread_count())
        definition = (folder / TOKENIZER).read_text(encoding="utf-8")
        self._compiled = tokenizers.Tokenizer.from_str(definition).compile()

    def ids(self, texts: Sequence[str], limit: int, *, markers: bool) -> list[list[int]]:
        """At most `limit` tokens of each text, which include the `markers` that open and close it."""
        encodings = self._compiled.encode_batch(
            texts, add_special_tokens=markers, padding=None, truncation=tokenizers.Truncation(limit)
        )
        return [encoding.ids for encoding in encodings]

    def id_of(self, token: str) -> int | None:
        return self._compiled.token_to_id(token)


def unknown_id(folder: Path) -> int | None:
    """The token that stands for whatever the vocabulary lacks. A tokenizer that falls back on bytes has none."""
    model = json.loads((folder / TOKENIZER).read_bytes())["model"]
    found: int | None = model["vocab"].get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    return found
