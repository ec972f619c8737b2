"""Runs families in-process, with no JVM."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qdup_spark.config import load_config
from qdup_spark.config.text import TextSettings
from qdup_spark.features.featurizer import Featurizer, needed_resources
from qdup_spark.features.sentence import embed
from qdup_spark.resources import Resources, cached_folder
from qdup_spark.text.cleaning import drop_markup
from qdup_spark.text.encoder import ENCODER
from qdup_spark.text.frequencies import Frequencies, count_documents
from qdup_spark.text.tokens import Tokenized

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"


def resources_for(config, corpus):
    texts = sorted({text for text in corpus if text.strip()})
    keys, counts = count_documents(Tokenized([drop_markup(text) for text in texts], config.text))
    frequencies = Frequencies(keys[counts > 1], counts[counts > 1], len(texts))
    folders = {need.name: need.fetch(config) for need in needed_resources(config) if need.fetch}
    return Resources(
        folders | {"frequencies": cached_folder("test-frequencies", (texts, config.text), frequencies.save)}
    )


def features(families, pairs, settings=None, corpus=None):
    """The features of `[(first, second), ...]`. Frequencies are counted on `corpus`, or on the pairs' own texts."""
    config = load_config(overrides={"families": families, **(settings or {})})
    first, second = (list(side) for side in zip(*pairs, strict=True))
    resources = resources_for(config, corpus or first + second)
    featurizer = Featurizer(config, resources)
    embeddings = None
    if "sentence" in config.families:
        embeddings = tuple(embed(resources[ENCODER], side)[0] for side in (first, second))
    values = [featurizer.compute(batch) for _, batch in featurizer.batches(first, second, embeddings)]
    return pd.DataFrame(np.concatenate(values), columns=featurizer.columns)


def read_pairs(path, rows=None):
    table = pd.read_csv(path, keep_default_na=False, nrows=rows)
    return list(zip(table.question1, table.question2, strict=True))


def read_example(name):
    return pd.read_csv(ROOT / "examples" / f"helpdesk_{name}.csv", keep_default_na=False)


def quora_pairs(rows):
    if not SHARED.exists():
        pytest.skip("needs the Quora files in ../shared")
    return read_pairs(SHARED / "qqp" / "train.csv.gz", rows)


def random_pairs(seed, count=200, longest=14):
    """Few words, so that repeats and overlaps are common."""
    words = "how the is a reset password printer printers network slow not 7 42 install installing email why"
    rng = random.Random(seed)
    return [tuple(" ".join(rng.choices(words.split(), k=rng.randint(0, longest))) for _ in "ab") for _ in range(count)]


def tokenize(text):
    """One text's tokens, as every family sees them."""
    return Tokenized([drop_markup(text)], TextSettings()).cleaned[0].split()
