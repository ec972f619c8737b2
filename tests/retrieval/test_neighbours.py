import numpy as np
import pandas as pd
import pytest

from qdup_spark.features.sentence import unit_length
from qdup_spark.matching.grouping import Link
from qdup_spark.retrieval.clusters import group_questions
from qdup_spark.retrieval.neighbours import nearest
from qdup_spark.retrieval.sharding import shard
from qdup_spark.spark import materialize
from qdup_spark.spark.frames import collect_arrow


def topics(rng, count, dimension=384):
    """Sixty topics, in which each question has ten rewordings."""
    centres, groups = rng.normal(size=(60, dimension)), -(-count // 11)
    meanings = centres[rng.integers(60, size=groups)] + rng.normal(size=(groups, dimension)) / 2
    return (25 * (meanings[np.arange(count) // 11] + rng.normal(size=(count, dimension)) / 3)).clip(-127, 127)


def questions(spark, vectors, scopes):
    rows = zip(range(len(vectors)), scopes, (row.tobytes() for row in vectors), strict=True)
    return materialize(spark.createDataFrame(list(rows), "key long, scope string, embedding binary"))


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("qdup_spark.retrieval.sharding.EXACT_ROWS", 1000)


def test_shards_find_the_exact_neighbours_inside_each_scope(spark):
    rng = np.random.default_rng(0)
    scopes = np.array(["large"] * 6000 + [f"small {n % 40}" for n in range(800)] + ["alone"])
    vectors = topics(rng, len(scopes)).astype(np.int8)
    stored, sharding = shard(questions(spark, vectors, scopes.tolist()), 1500, seed=0)
    found = collect_arrow(nearest(stored, sharding, stored, len(scopes), 10)).to_pandas()

    exact = unit_length(vectors) @ unit_length(vectors).T
    assert found.cosine.to_numpy() == pytest.approx(exact[found.asker, found.other], abs=1e-5)
    assert (scopes[found.asker] == scopes[found.other]).all() and (found.asker != found.other).all()
    assert found.groupby("asker").size().tolist() == [10] * 6800
    exact[scopes[:, None] != scopes] = -2
    np.fill_diagonal(exact, -2)
    is_right = found.cosine >= np.partition(exact, -10)[:, -10][found.asker] - 1e-5
    assert is_right[found.asker < 6000].mean() >= 0.99 and is_right[found.asker >= 6000].all()

    _, homes = sharding.route(collect_arrow(stored).combine_chunks().to_batches()[0], are_queries=False)
    assert sharding.count == 6 and np.bincount(homes).max() < 2000


def test_a_crowd_of_equal_vectors_is_spread_over_the_shards(spark):
    rng = np.random.default_rng(1)
    vectors = topics(rng, 6000).astype(np.int8)
    vectors[1000:] = vectors[0]
    stored, sharding = shard(questions(spark, vectors, [""] * 6000), 1000, seed=0)
    _, homes = sharding.route(collect_arrow(stored).combine_chunks().to_batches()[0], are_queries=False)
    assert np.bincount(homes).max() < 1500
    found = collect_arrow(nearest(stored, sharding, stored, 6000, 5)).to_pandas()
    assert found.cosine[found.asker >= 1000].tolist() == pytest.approx([1] * 25_000)


@pytest.mark.full
def test_clustering_in_blocks_gives_the_clusters_of_one_task_and_splits_a_giant(spark):
    rng = np.random.default_rng(2)
    first = rng.integers(600, size=2500)
    links = pd.DataFrame({"asker": first, "other": first // 10 * 10 + rng.integers(12, size=2500)})
    links = links[links.asker < links.other].drop_duplicates().assign(link=int(Link.SCORED))
    links["strength"] = rng.random(len(links)) * np.where(links.asker // 10 == links.other // 10, 1, 0.4)
    crowd = [(1000 + a, 1000 + b, 0, 0.9) for a in range(30) for b in range(a)]
    frame = spark.createDataFrame(
        [*links.itertuples(False, None), *crowd], "asker long, other long, link int, strength double"
    )

    def clusters(task_pairs):
        groups = collect_arrow(group_questions(frame, 0.5, task_pairs)).to_pandas()
        return {frozenset(keys) for _, keys in groups.groupby(groups.columns[1]).key if len(keys) > 1}

    whole, blocks = clusters(10_000), clusters(300)
    assert len(whole) > 100 and frozenset(range(1000, 1030)) in whole
    assert {keys for keys in whole if min(keys) < 1000} == {keys for keys in blocks if min(keys) < 1000}
    assert any(min(keys) >= 1000 for keys in blocks)
