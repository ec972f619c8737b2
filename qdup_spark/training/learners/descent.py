"""Trains the net of `serving.predictors.net` inside one task, with NumPy."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qdup_spark.config.training import NetSettings
from qdup_spark.serving.examples import Matrix
from qdup_spark.serving.predictors.base import Arrays
from qdup_spark.serving.predictors.net import TERM_BUCKETS, Activations, NetRows, forward
from qdup_spark.serving.predictors.scaling import fit_scaling, moments, standardise
from qdup_spark.text.ragged import Ints, compiled

_SIDE_UNITS, _TERM_UNITS, _TOP_UNITS = 384, 12, 64
_DROPOUT = {"embeddings": 0.15, "merged": 0.15, "hidden": 0.1, "terms": 0.65}
_RATE, _TERM_RATE, _DECAY, _WARM_UP = 2e-3, 0.15, 0.3, 0.05
_BATCH_ROWS, _FEWEST_BATCHES = 512, 40


def train_net(
    rows: NetRows, order: Ints, labels: Matrix, row_weights: Matrix, settings: NetSettings, seed: int
) -> Arrays:
    """Batches are drawn from `order`. The rate falls to zero on a schedule, so no row is spent on stopping early."""
    rng = np.random.default_rng(seed)
    starts = range(0, len(labels), 50_000)
    scaling = fit_scaling(np.sum([moments(rows.dense[order[start : start + 50_000]]) for start in starts], axis=0))
    weights = initial_weights(rows, settings.hidden, rng)
    averages = {name: np.zeros((2, array.size), np.float32) for name, array in weights.items() if name != "terms"}
    term_squares = np.zeros(TERM_BUCKETS, np.float32)
    dropout = Dropout(_DROPOUT, rng)
    batches = min(len(labels), max(_FEWEST_BATCHES, len(labels) // _BATCH_ROWS))
    steps, step = settings.epochs * batches, 0
    for _ in range(settings.epochs):
        for chosen in np.array_split(rng.permutation(order), batches):
            step += 1
            pace = min(step / (_WARM_UP * steps), (steps - step + 1) / ((1 - _WARM_UP) * steps))
            batch = rows.take(chosen)
            batch = batch._replace(dense=standardise(batch.dense, scaling))
            dropout("terms", batch.terms.data[None])
            passed = forward(weights, batch, dropout)
            errors = (expit(passed.margins) - labels[chosen]) * row_weights[chosen] / np.float32(len(chosen))
            slopes = gradients(weights, passed, errors, dropout.masks)
            terms = batch.terms
            _adagrad(weights["terms"], term_squares, terms.indptr, terms.indices, terms.data, slopes.pop("bag"), pace)
            for name, slope in slopes.items():
                _adam(weights[name].reshape(-1), slope.reshape(-1), averages[name], _RATE * pace, step)
    touched = np.flatnonzero(term_squares).astype(np.int32)
    weights["terms"] = weights["terms"][touched]
    return {name: array.astype(np.float16) for name, array in weights.items()} | scaling | {"term_rows": touched}


def initial_weights(rows: NetRows, hidden: int, rng: np.random.Generator) -> Arrays:
    dimension = rows.first.shape[1]
    side = _SIDE_UNITS if dimension else 0
    merged = 2 * side + _TERM_UNITS + dimension + rows.vectors.shape[1] + rows.dense.shape[1]
    shapes = {
        "side": (dimension, side),
        "hidden": (merged, hidden),
        "top": (hidden, _TOP_UNITS),
        "out": (_TOP_UNITS, 1),
    }
    weights: Arrays = {"terms": np.zeros((TERM_BUCKETS, _TERM_UNITS), np.float32)}
    for name, (inputs, outputs) in shapes.items():
        weights[name] = (rng.uniform(-1, 1, (inputs, outputs)) / np.sqrt(max(inputs, 1))).astype(np.float32)
        weights[f"{name}_bias"] = np.zeros(outputs, np.float32)
    return weights


class Dropout:
    """Cuts each mask from a pool at a random place, as drawing it anew would cost as much as the layer."""

    def __init__(self, rates: dict[str, float], rng: np.random.Generator) -> None:
        self.rates, self.rng = rates, rng
        self.pools: Arrays = {}
        self.masks: Arrays = {}

    def __call__(self, name: str, values: Matrix) -> None:
        shape, rate = values.shape[-2:], self.rates[name]  # Both questions' embeddings get one mask.
        size = shape[0] * shape[1]
        if len(self.pools.get(name, ())) <= size:
            self.pools[name] = (self.rng.random(2 * size + 1) >= rate) / np.float32(1 - rate)
        start = self.rng.integers(len(self.pools[name]) - size)
        self.masks[name] = self.pools[name][start : start + size].reshape(shape)
        values *= self.masks[name]


def gradients(weights: Arrays, passed: Activations, errors: Matrix, masks: Arrays) -> Arrays:
    """The slope of the loss in each dense array, and as `bag` in each row's summed term vectors."""
    count, side = len(errors), passed.sides.shape[1]
    top = errors[:, None] * weights["out"].T * (passed.top > 0)
    hidden = top @ weights["top"].T * masks["hidden"] * (passed.hidden > 0)
    learnt = hidden @ weights["hidden"][: 2 * side + _TERM_UNITS].T
    learnt *= masks["merged"][:, : learnt.shape[1]]
    first, second = passed.sides[:count], passed.sides[count:]
    gap, product = 2 * np.sign(first - second) * learnt[:, :side], learnt[:, side : 2 * side]
    sides = np.vstack([product * second + gap, product * first - gap])
    sides *= passed.sides > 0
    layers = {
        "side": (passed.embeddings.reshape(2 * count, passed.embeddings.shape[2]), sides),
        "hidden": (passed.merged, hidden),
        "top": (passed.hidden, top),
        "out": (passed.top, errors[:, None]),
    }
    slopes = {"bag": np.ascontiguousarray(learnt[:, 2 * side :])}
    for name, (inputs, outputs) in layers.items():
        slopes |= {name: inputs.T @ outputs, f"{name}_bias": outputs.sum(axis=0)}
    return slopes


@compiled
def _adam(weights: Matrix, slopes: Matrix, averages: Matrix, rate: float, step: int) -> None:
    size = np.float32(rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step))
    kept, means, squares = np.float32(1 - rate * _DECAY), averages[0], averages[1]
    for i in range(len(weights)):
        slope = slopes[i] + np.float32(1e-15)  # A dead unit's averages would sink into slow denormals.
        means[i] += np.float32(0.1) * (slope - means[i])
        squares[i] += np.float32(0.001) * (slope * slope - squares[i])
        weights[i] = weights[i] * kept - size * means[i] / (np.sqrt(squares[i]) + np.float32(1e-8))


@compiled
def _adagrad(
    table: Matrix,
    squares: Matrix,
    offsets: NDArray[np.int32],
    terms: NDArray[np.int32],
    values: Matrix,
    slopes: Matrix,
    pace: float,
) -> None:
    for row in range(len(slopes)):
        mean_square = 0.0
        for k in range(_TERM_UNITS):
            mean_square += slopes[row, k] ** 2 / _TERM_UNITS
        for place in range(offsets[row], offsets[row + 1]):
            if values[place] != 0:
                term = terms[place]
                squares[term] += values[place] ** 2 * mean_square
                size = _TERM_RATE * pace * values[place] / np.sqrt(squares[term] + 1e-10)
                for k in range(_TERM_UNITS):
                    table[term, k] -= size * slopes[row, k]
