"""Compares the sentence encoder with sentence-transformers: speed on the same cores, and cosine.

python benchmarks/encoder.py PAIRS.csv [--reference-python /path/to/an/environment/with/torch/bin/python]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def timed(encode: Callable[[list[str]], Any], texts: list[str], threads: int) -> tuple[Any, float]:
    """The embeddings and the seconds they took. One thread is timed by CPU time, which other processes disturb less."""
    clock = time.process_time if threads == 1 else time.perf_counter
    encode(texts[:32])
    start = clock()
    return encode(texts), clock() - start


def run_reference(folder: Path) -> None:
    """Runs in the reference's interpreter, where this project need not be installed."""
    from sentence_transformers import SentenceTransformer

    job = json.loads((folder / "job.json").read_text())
    model = SentenceTransformer(job["model"], revision=job["revision"], device="cpu")
    embeddings, seconds = timed(model.encode, job["texts"], job["threads"])
    np.savez(folder / "result.npz", embeddings=embeddings, seconds=seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pairs", help="a CSV file with the columns question1 and question2")
    parser.add_argument("--rows", type=int, default=2000, help="how many pairs to read")
    parser.add_argument("--model", help="a value for sentence.model")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--reference-python", default=sys.executable, help="a Python that has sentence-transformers")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(options.threads)

    import pandas as pd

    from qdup_spark.config import load_config
    from qdup_spark.text.encoder import ENCODER
    from qdup_spark.text.encoder.source import ModelSource

    pairs = pd.read_csv(options.pairs, nrows=options.rows, dtype=str, keep_default_na=False)
    texts = list(dict.fromkeys([*pairs.question1, *pairs.question2]))
    config = load_config(overrides={"sentence.model": options.model} if options.model else {})
    assert ENCODER.fetch
    encoder = ENCODER.load(ENCODER.fetch(config))
    source = ModelSource.parse(config.sentence.model)

    with tempfile.TemporaryDirectory() as folder:
        job = {"model": source.name, "revision": source.revision, "texts": texts, "threads": options.threads}
        Path(folder, "job.json").write_text(json.dumps(job))
        if subprocess.run([options.reference_python, __file__, "--reference", folder]).returncode:
            sys.exit("The reference failed. Give --reference-python an interpreter that has sentence-transformers.")
        with np.load(Path(folder, "result.npz")) as result:
            expected, reference_seconds = result["embeddings"], float(result["seconds"])
    embeddings, seconds = timed(encoder.encode, texts, options.threads)

    cosines = (
        (embeddings * expected).sum(axis=1) / np.linalg.norm(embeddings, axis=1) / np.linalg.norm(expected, axis=1)
    )
    print(f"{source.name}, {len(texts)} texts, {options.threads} thread(s)")
    print(f"sentence-transformers  {len(texts) / reference_seconds:7.0f} texts/s")
    print(f"qdup                   {len(texts) / seconds:7.0f} texts/s  ({reference_seconds / seconds:.1f} times)")
    print(f"cosine                 mean {cosines.mean():.4f}, lowest {cosines.min():.4f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--reference"]:
        run_reference(Path(sys.argv[2]))
    else:
        main()
