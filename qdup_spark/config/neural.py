"""Settings for the nets that train on PyTorch."""

from pydantic import Field

from qdup_spark.config.base import Section
from qdup_spark.config.embeddings import SentenceSettings

SIAMESE = ("siamese_dense", "siamese_cnn", "siamese_lstm", "siamese_bilstm", "siamese_char")
CROSS_ENCODER = "cross_encoder"
NEURAL = (*SIAMESE, CROSS_ENCODER)


class NeuralSettings(Section):
    minutes: float | None = Field(default=None, gt=0)
    """The time that each net may train, over all its seeds. Unset: no limit, but 30 for a cross-encoder on CPUs."""
    seeds: int = Field(default=1, ge=1, le=10)
    """How many times each net is trained. Their log odds are averaged."""
    patience: int = Field(default=3, ge=1)
    """Stops after this many checks without a better validation loss. There is one for each epoch, and at least six."""
    processes: int | None = Field(default=None, ge=1)
    """The most processes that train together. Unset: two, or one per 50,000 rows, up to the task slots or GPUs."""


class SiameseSettings(Section):
    epochs: int = Field(default=4, ge=1)
    """The most passes over the training rows."""
    batch_size: int = Field(default=192, ge=1)
    """The most pairs in one process's step."""
    learning_rate: float = Field(default=0.003, gt=0, le=1)
    """At its peak. It falls to zero at the last epoch, or when the time is up."""
    weight_decay: float = Field(default=0.1, ge=0, le=10)
    """AdamW's."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the words, and in the read-out."""
    width: int = Field(default=128, ge=4, le=1024)
    """The units of a word, and of each direction of an LSTM."""
    max_words: int = Field(default=100, ge=1, le=1000)
    """How many of a question's first tokens are read."""
    features: bool = False
    """Whether the read-out gets the text families' features too."""


class CrossEncoderSettings(Section):
    model: str = SentenceSettings().model
    """A Hugging Face encoder, by folder, by name, or as `name@revision`."""
    epochs: int = Field(default=2, ge=0)
    """The most passes over the training rows. 0 uses a trained cross-encoder as it is."""
    batch_size: int = Field(default=32, ge=1)
    """The most pairs in one process's step."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """At its peak. Unset: by the encoder's width, 0.00012 for MiniLM and 0.00003 for BERT."""
    max_tokens: int = Field(default=128, ge=8, le=8192)
    """For the two questions together, up to the encoder's own limit. The longer one is cut first."""
