"""Trains word vectors on the input, for runs that download nothing."""

import json
from pathlib import Path

import numpy as np
import xxhash

from qdup_spark.resources import cached_folder
from qdup_spark.text.vectors.table import write_table

_DIMENSION = 100
_WORDS_TO_READ = 5_000_000  # A small input needs more passes before its vectors mean anything.


def train_vectors(sentences: list[list[str]], seed: int) -> Path:
    """A resource folder of word2vec vectors. The same sentences and seed give the same folder in any process."""

    def build(folder: Path) -> None:
        from gensim.models import Word2Vec

        size = sum(map(len, sentences))
        if not size:
            write_table([("", np.zeros(_DIMENSION))], folder)
            return
        # Several workers would interleave their updates differently in each run.
        epochs = int(np.clip(_WORDS_TO_READ // size, 5, 30))
        model = Word2Vec(sentences, vector_size=_DIMENSION, sg=1, min_count=1, epochs=epochs, workers=1, seed=seed)
        # Vectors trained on little text share one direction, which would make all words look alike.
        vectors = model.wv.vectors - (model.wv.vectors.mean(axis=0) if len(model.wv) > 1 else 0)
        write_table(zip(model.wv.index_to_key, vectors, strict=True), folder)

    return cached_folder("vectors", ("trained", xxhash.xxh3_128_hexdigest(json.dumps(sentences).encode()), seed), build)
