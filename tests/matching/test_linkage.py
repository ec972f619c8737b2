from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from qdup_spark.matching.grouping import Link, group


def partition(names, keys=None):
    keys = np.arange(len(names)) if keys is None else keys
    return sorted(sorted(keys[names == name].tolist()) for name in np.unique(names))


def grouped(rows, threshold):
    first, second, links, scores = (np.array(column) for column in zip(*rows, strict=True))
    keys, names = group(first, second, links.astype(np.int32), scores.astype(float), threshold)
    return partition(names, keys)


@pytest.mark.parametrize("seed", range(20))
def test_with_every_pair_scored_it_is_scipys_average_linkage(seed):
    rng = np.random.default_rng(seed)
    pairs = list(combinations(range(rng.integers(2, 40)), 2))
    scores, threshold = rng.random(len(pairs)) ** 2, rng.uniform(0.2, 0.8)
    expected = partition(fcluster(linkage(1 - scores, "average"), 1 - threshold, "distance"))
    assert grouped([(*pair, Link.SCORED, s) for pair, s in zip(pairs, scores, strict=True)], threshold) == expected


@pytest.mark.parametrize(("threshold", "longest"), [(0.85, 2), (0.3, 6)])
def test_a_chain_of_certain_pairs_does_not_become_one_cluster(threshold, longest):
    clusters = grouped([(i, i + 1, Link.SCORED, 0.99) for i in range(1000)], threshold)
    assert 2 <= max(map(len, clusters)) <= longest


def test_a_new_question_joins_a_huge_earlier_cluster_unless_a_label_forbids_it():
    earlier = [(0, n, Link.EARLIER, 0) for n in range(1, 1000)]
    new = [(key, n, Link.SCORED, 0.95) for key, count in ((1000, 15), (1001, 15), (1002, 3)) for n in range(count)]
    assert grouped([*earlier, *new, (1001, 500, Link.DIFFERENT, 0)], 0.85) == [list(range(1001)), [1001], [1002]]


def test_one_certain_pair_does_not_join_two_groups():
    inside = [(*pair, Link.SCORED, 0.95) for start in (0, 5) for pair in combinations(range(start, start + 5), 2)]
    assert grouped([*inside, (0, 5, Link.SCORED, 0.9)], 0.3) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]


@pytest.mark.parametrize("seed", range(20))
def test_labels_hold_whatever_the_scores_and_the_earlier_clusters(seed):
    rng = np.random.default_rng(seed)
    truth, pairs = rng.integers(4, size=30), rng.permutation(list(combinations(range(30), 2)))
    labels = [(a, b, Link.SAME if truth[a] == truth[b] else Link.DIFFERENT, 0) for a, b in pairs[:25]]
    scored = [(a, b, Link.SCORED, rng.random()) for a, b in pairs[10:300]]
    clusters = grouped([*labels, *scored, *((a, b, Link.EARLIER, 0) for a, b in pairs[-15:])], 0.3)
    home = {key: place for place, members in enumerate(clusters) for key in members}
    assert [home[a] == home[b] for a, b, _, _ in labels] == [link == Link.SAME for _, _, link, _ in labels]


def test_the_order_of_the_pairs_makes_no_difference_even_with_ties():
    rng = np.random.default_rng(0)
    rows = [
        (a, b, Link.SCORED, rng.choice([0.25, 0.5, 1])) for a, b in combinations(range(40), 2) if rng.random() < 0.2
    ]
    assert grouped(rows, 0.4) == grouped(rows[::-1], 0.4)
