"""Document frequencies of tokens, stems and character trigrams, kept under their hashes."""

from enum import IntEnum
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from qdup_spark.resources import Resource
from qdup_spark.text.ragged import VALUE_BITS, Floats, Ints
from qdup_spark.text.tokens import Tokenized

FILE = "frequencies.safetensors"


class Term(IntEnum):
    TOKEN = 0
    STEM = 1
    TRIGRAM = 2


def _keys(kind: Term, hashes: Ints) -> Ints:
    return hashes | (kind << VALUE_BITS)


def count_documents(texts: Tokenized) -> tuple[Ints, Ints]:
    """The key of each term in these texts, and how many of them hold it."""
    views = {
        Term.TOKEN: (texts.vocabulary.hashes, texts.tokens),
        Term.STEM: (texts.stemming[0].hashes, texts.stems),
        Term.TRIGRAM: texts.trigram_runs,
    }
    keys = [_keys(kind, hashes) for kind, (hashes, _) in views.items()]
    counts = [rows.holders(len(hashes)) for hashes, rows in views.values()]
    return np.concatenate(keys), np.concatenate(counts)


class Frequencies:
    """A term that is not listed counts as seen once, so a new word at scoring looks like a rare word in training."""

    def __init__(self, keys: Ints, counts: Ints, documents: int) -> None:
        order = np.argsort(keys)
        self.keys, self.counts, self.documents = keys[order], counts[order], documents

    @classmethod
    def load(cls, folder: Path) -> "Frequencies":
        arrays = load_file(folder / FILE)
        return cls(arrays["keys"], arrays["counts"], int(arrays["documents"][0]))

    def save(self, folder: Path) -> None:
        arrays = {"keys": self.keys, "counts": self.counts, "documents": np.array([self.documents])}
        (folder / FILE).write_bytes(save(arrays))

    def count(self, kind: Term, hashes: Ints) -> Ints:
        if not len(self.keys):
            return np.ones(len(hashes), np.int64)
        keys = _keys(kind, hashes)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.counts[places], 1)

    def idf(self, kind: Term, hashes: Ints) -> Floats:
        """Smoothed as in scikit-learn."""
        return np.log((1 + max(self.documents, 1)) / (1 + self.count(kind, hashes))) + 1


FREQUENCIES = Resource("frequencies", Frequencies.load)
