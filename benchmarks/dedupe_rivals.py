"""Runs other tools on a Parquet file of questions, and writes their pairs and times as JSON. Called by dedupe.py."""

import json
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from model2vec.distill import distill
from semhash import SemHash
from sentence_transformers import SentenceTransformer, util

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
THRESHOLDS = (0.9, 0.8)  # SemHash's default, and a looser one.


class Encoded:
    """Hands each tool the same embeddings, so that the slow encoding runs once and is added to each time."""

    def __init__(self, texts: list[str], model: object) -> None:
        start = time.perf_counter()
        self.vectors = model.encode(texts).astype(np.float32)
        self.seconds = time.perf_counter() - start
        faiss.normalize_L2(self.vectors)
        self.rows = {text: row for row, text in enumerate(texts)}

    def encode(self, texts: list[str], **_: object) -> np.ndarray:
        return self.vectors[[self.rows[text] for text in texts]]


def with_faiss(encoded: Encoded, threshold: float) -> list[tuple[int, int]]:
    index = faiss.index_factory(encoded.vectors.shape[1], "HNSW16,SQ8", faiss.METRIC_INNER_PRODUCT)
    index.train(encoded.vectors)
    index.add(encoded.vectors)
    cosines, rows = index.search(encoded.vectors, 20)
    return list(zip(np.nonzero(cosines >= threshold)[0].tolist(), rows[cosines >= threshold].tolist(), strict=True))


def with_mining(encoded: Encoded, threshold: float) -> list[tuple[int, int]]:
    import torch

    found = util.paraphrase_mining_embeddings(torch.from_numpy(encoded.vectors), top_k=20)
    return [(first, second) for cosine, first, second in found if cosine >= threshold]


def with_semhash(encoded: Encoded, threshold: float) -> list[tuple[int, int]]:
    found = SemHash.from_records(list(encoded.rows), model=encoded).self_deduplicate(threshold=threshold)
    return [(encoded.rows[item.record], encoded.rows[item.duplicate_of]) for item in found.filtered]


def main() -> None:
    texts, results = pd.read_parquet(sys.argv[1])["question"].tolist(), {}
    # SemHash is built around a static model, which gives up accuracy for speed. This one is distilled from ours.
    static, same = Encoded(texts, distill(ENCODER)), Encoded(texts, SentenceTransformer(ENCODER, device="cpu"))
    for name, find, encoded in (
        ("sentence-transformers and FAISS", with_faiss, same),
        ("Paraphrase mining", with_mining, same),
        ("SemHash, same encoder", with_semhash, same),
        ("SemHash, static encoder", with_semhash, static),
    ):
        for threshold in THRESHOLDS:
            start = time.perf_counter()
            pairs = find(encoded, threshold)
            seconds = encoded.seconds + time.perf_counter() - start
            results[f"{name} at {threshold}"] = {"pairs": pairs, "seconds": seconds, "encoding": encoded.seconds}
    Path(sys.argv[2]).write_text(json.dumps(results))


if __name__ == "__main__":
    main()
