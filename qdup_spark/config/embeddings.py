"""Settings for word vectors and the sentence encoder."""

from typing import Literal

from qdup_spark.config.base import Section


class VectorSettings(Section):
    path: str | None = None
    """A word2vec, GloVe, fastText or gensim file, or a spaCy model folder. Unset: the encoder's token table."""
    train: bool = False
    """Train word2vec on the input instead of downloading anything."""


class SentenceSettings(Section):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model, by folder, by name, or as `name@revision`."""
    backend: Literal["auto", "torch"] = "auto"
    """`auto` runs BERT models on ONNX Runtime and others on PyTorch. `torch` runs any, on a GPU where there is one."""
    store: str | None = None
    """The folder that keeps embeddings between runs. Unset: the user's cache, or on a cluster beside the output."""
