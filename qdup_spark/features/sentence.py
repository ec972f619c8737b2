"""Distances between the two questions' sentence embeddings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import Embeddings, PairBatch
from qdup_spark.features.family import Columns, Family
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.encoder import ENCODER, Encoder


def embed(encoder: Encoder, texts: Sequence[str], gpu: str | None = None) -> tuple[Embeddings, NDArray[np.bool_]]:
    """Each text's embedding, and whether the encoder read only its start.

    A text that is blank, or mostly unknown to the encoder, gets zeros: any two such texts would look alike.
    """
    plain = [drop_markup(text) for text in texts]
    truncated, unknown_share = encoder.reach(plain)
    readable = np.flatnonzero((unknown_share <= 0.5) & np.array([bool(text.strip()) for text in plain], np.bool_))
    embeddings = np.zeros((len(plain), encoder.dimension), np.int8)
    embeddings[readable] = encoder.encode([plain[i] for i in readable], gpu=gpu)
    return embeddings, truncated


def unit_length(embeddings: Embeddings) -> NDArray[np.float32]:
    """Rows of zeros stay zeros."""
    rows = embeddings.astype(np.float32)
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, None]
    return rows


def compute(batch: PairBatch) -> Columns:
    assert batch.embeddings is not None
    first, second = map(unit_length, batch.embeddings)
    gaps = np.abs(first - second)
    columns = {
        "sentence_cosine": np.einsum("ij,ij->i", first, second),
        "sentence_cityblock": gaps.sum(axis=1),
        "sentence_chebyshev": gaps.max(axis=1),
    }
    has_both = batch.embeddings[0].any(axis=1) & batch.embeddings[1].any(axis=1)
    return {name: np.where(has_both, values, np.nan) for name, values in columns.items()}


FAMILY = Family(
    "sentence",
    {
        "sentence_cosine": "Cosine similarity of the sentence embeddings",
        "sentence_cityblock": "City-block distance between the embeddings, at unit length",
        "sentence_chebyshev": "The largest difference in one coordinate",
    },
    compute,
    needs=(ENCODER,),
)
