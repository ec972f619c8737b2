"""Seeded graphs of many shapes, as the pairs that a user's file would hold."""

import random

import networkx as nx


def compact_shapes(seed):
    rng = random.Random(seed)
    for _ in range(12):
        size = rng.randint(4, 40)
        yield nx.gnm_random_graph(size, rng.randint(size // 2, 4 * size), seed=rng)
        yield nx.random_labeled_tree(size, seed=rng)
        yield nx.powerlaw_cluster_graph(size, rng.randint(1, 3), 0.5, seed=rng)
        yield nx.complete_bipartite_graph(rng.randint(1, 3), size)
        yield nx.lollipop_graph(size, rng.randint(0, 5))
        yield nx.path_graph(rng.randint(2, 6))
    yield nx.wheel_graph(200)
    yield nx.balanced_tree(5, 4)


def long_shapes():
    """Their core numbers and labels would need a round per hop."""
    yield nx.path_graph(1000)
    yield nx.lollipop_graph(6, 200)
    yield nx.barbell_graph(5, 150)
    yield nx.cycle_graph(300)
    yield nx.ladder_graph(100)
    yield nx.power(nx.path_graph(200), 2)
    yield nx.grid_2d_graph(40, 40)


def as_pairs(shapes, seed):
    """With hashes from the whole range of a long, and repeated, swapped, blank and identical questions."""
    rng = random.Random(seed)

    def new_hash():
        return rng.randrange(-(2**63), 2**63)

    pairs = []
    for shape in shapes:
        hashes = {node: new_hash() for node in shape}
        pairs += [(hashes[one], hashes[other]) for one, other in shape.edges]
    for one, other in rng.sample(pairs, len(pairs) // 20):
        alone = new_hash()
        pairs += [(one, other), (other, one), rng.choice([(one, one), (None, other), (alone, alone), (alone, None)])]
    pairs += [(None, None)] * 2
    rng.shuffle(pairs)
    return pairs
