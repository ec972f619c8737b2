from pathlib import Path

import pandas as pd
import pytest
import xxhash

from tests.graph.oracle import assert_matches_networkx, computed, pairs_frame

QUORA = Path(__file__).parents[3] / "shared" / "data" / "qqp"
pytestmark = pytest.mark.skipif(not QUORA.exists(), reason="needs the Quora files")


@pytest.mark.full
@pytest.mark.parametrize("rows", [20_000, pytest.param(None, id="all")])
def test_quora_matches_networkx(spark, rows):
    table = pd.concat(pd.read_csv(path, nrows=rows, keep_default_na=False) for path in sorted(QUORA.glob("*.csv.gz")))
    pairs = list(zip(map(text_hash, table["question1"]), map(text_hash, table["question2"]), strict=True))
    assert_matches_networkx(computed(pairs_frame(spark, pairs)), pairs)


def text_hash(text):
    return xxhash.xxh64_intdigest(text.encode()) - 2**63 if text else None
