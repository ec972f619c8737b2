"""Exact word mover's distance: the cheapest way to move one question's words onto the other's."""

import numpy as np
from numpy.typing import NDArray

from qdup_spark.features.batch import PairBatch
from qdup_spark.features.family import Columns, Family
from qdup_spark.text.ragged import Bags, Floats, Ints, compiled
from qdup_spark.text.vectors import VECTORS

Vectors = NDArray[np.float32]


def compute(batch: PairBatch) -> Columns:
    words, is_known = batch.tokenized.prefix_words, batch.vector_norms > 0
    bags = words.keep(is_known[words.values]).bags()
    unit_scale = np.reciprocal(np.where(is_known, batch.vector_norms, np.float32(1)))
    distances = _distances(bags, batch.left, batch.right, batch.vectors, unit_scale)
    distances[:, ~batch.has_vectors] = np.nan
    return dict(zip(FAMILY.columns, distances, strict=True))


@compiled
def _distances(bags: Bags, left: Ints, right: Ints, vectors: Vectors, unit_scale: Vectors) -> Floats:
    result = np.full((3, len(left)), np.nan)
    most = np.max(bags.offsets[1:] - bags.offsets[:-1])
    # The first index is the side: words with mass to give, or words that need it.
    words, mass, distinct_mass = (
        np.empty((2, most), np.int64),
        np.empty((2, most), np.int64),
        np.empty((2, most), np.int64),
    )
    raw_cost, unit_cost = np.empty((most, most)), np.empty((most, most))
    flow, integers, reals = np.empty((most, most), np.int64), np.empty((6, most), np.int64), np.empty((4, most))
    for pair in range(len(left)):
        a, a_end = bags.offsets[left[pair]], bags.offsets[left[pair] + 1]
        b, b_end = bags.offsets[right[pair]], bags.offsets[right[pair] + 1]
        a_total, b_total = bags.counts[a:a_end].sum(), bags.counts[b:b_end].sum()
        if a_total == 0 or b_total == 0:
            continue
        # Masses are scaled to integers. What a word has on both sides stays put, as distances are a metric.
        givers = takers = a_distinct = b_distinct = 0
        while a < a_end or b < b_end:
            in_a = a < a_end and (b == b_end or bags.values[a] <= bags.values[b])
            in_b = b < b_end and (a == a_end or bags.values[b] <= bags.values[a])
            a_count, b_count = bags.counts[a] if in_a else 0, bags.counts[b] if in_b else 0
            surplus = a_count * b_total - b_count * a_total
            if surplus > 0:
                words[0, givers], mass[0, givers] = bags.values[a], surplus
                distinct_mass[0, givers] = 0 if in_b else a_count
                a_distinct += distinct_mass[0, givers]
                givers += 1
            elif surplus < 0:
                words[1, takers], mass[1, takers] = bags.values[b], -surplus
                distinct_mass[1, takers] = 0 if in_a else b_count
                b_distinct += distinct_mass[1, takers]
                takers += 1
            a += in_a
            b += in_b
        for i in range(givers):
            distinct_mass[0, i] *= b_distinct
            for j in range(takers):
                raw_cost[i, j], unit_cost[i, j] = _gaps(vectors, unit_scale, words[0, i], words[1, j])
        for j in range(takers):
            distinct_mass[1, j] *= a_distinct
        result[0, pair] = _transport(raw_cost, mass, givers, takers, flow, integers, reals) / (a_total * b_total)
        result[1, pair] = _transport(unit_cost, mass, givers, takers, flow, integers, reals) / (a_total * b_total)
        moved = _transport(unit_cost, distinct_mass, givers, takers, flow, integers, reals)
        result[2, pair] = moved / (a_distinct * b_distinct)
    return result


@compiled
def _gaps(vectors: Vectors, unit_scale: Vectors, one: int, other: int) -> tuple[float, float]:
    """The distance between two words' vectors, raw and scaled to unit length."""
    raw = unit = np.float32(0)
    one_scale, other_scale = unit_scale[one], unit_scale[other]
    for k in range(vectors.shape[1]):
        x, y = vectors[one, k], vectors[other, k]
        raw += (x - y) * (x - y)
        unit += (x * one_scale - y * other_scale) * (x * one_scale - y * other_scale)
    return np.sqrt(raw), np.sqrt(unit)


@compiled
def _transport(cost: Floats, mass: Ints, givers: int, takers: int, flow: Ints, integers: Ints, reals: Floats) -> float:
    """The least total cost, by successive shortest paths. The last three arguments are working space."""
    need, settled, came_from, reached, reached_through, queue = (
        integers[0], integers[1], integers[2], integers[3], integers[4], integers[5]
    )  # fmt: skip
    giver_price, taker_price, giver_distance, distance = reals[0], reals[1], reals[2], reals[3]
    for j in range(takers):
        need[j], taker_price[j] = mass[1, j], 0
    for i in range(givers):
        giver_price[i] = reached[i] = 0
        for j in range(takers):
            flow[i, j] = 0
    for start in range(givers):
        supply = mass[0, start]
        while supply > 0:
            # Dijkstra's search from this giver to the nearest taker in need; a full taker leads to its suppliers.
            for j in range(takers):
                distance[j], settled[j] = np.inf, 0
            queue[0], reached[start], giver_distance[start] = start, 1, 0
            scanned, queued = 0, 1
            while True:
                while scanned < queued:
                    i = queue[scanned]
                    scanned += 1
                    for j in range(takers):
                        through = giver_distance[i] + cost[i, j] - giver_price[i] - taker_price[j]
                        if through < distance[j] and not settled[j]:
                            distance[j], came_from[j] = through, i
                end = -1
                for j in range(takers):
                    if not settled[j] and (end < 0 or distance[j] < distance[end]):
                        end = j
                settled[end] = 1
                if need[end] > 0:
                    break
                for i in range(start + 1):
                    if flow[i, end] > 0 and not reached[i]:
                        reached[i], reached_through[i], giver_distance[i], queue[queued] = 1, end, distance[end], i
                        queued += 1
            for k in range(queued):
                giver_price[queue[k]] += distance[end] - giver_distance[queue[k]]
                reached[queue[k]] = 0
            for j in range(takers):
                if settled[j]:
                    taker_price[j] -= distance[end] - distance[j]
            amount, i = min(supply, need[end]), came_from[end]
            while i != start:
                amount = min(amount, flow[i, reached_through[i]])
                i = came_from[reached_through[i]]
            supply -= amount
            need[end] -= amount
            i = came_from[end]
            flow[i, end] += amount
            while i != start:
                j = reached_through[i]
                flow[i, j] -= amount
                i = came_from[j]
                flow[i, j] += amount
    total = 0.0
    for i in range(givers):
        for j in range(takers):
            total += flow[i, j] * cost[i, j]
    return total


FAMILY = Family(
    "wmd",
    {
        "wmd": "Word mover's distance between the words, with raw vectors",
        "wmd_unit": "Word mover's distance between the words, with unit vectors",
        "wmd_distinct": "Word mover's distance between the distinct words, with unit vectors",
    },
    compute,
    needs=(VECTORS,),
)
