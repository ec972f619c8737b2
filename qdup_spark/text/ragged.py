"""Rows of integers of unequal length, and the set algebra that the families are written in."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])

# A row number and a value share one int64 for sorting, which leaves room for 8 million rows.
VALUE_BITS = 40
VALUE_MASK = (1 << VALUE_BITS) - 1
_CODE_POINTS = 0x110000
_MIXER = 0x2545F4914F6CDD1D


def compiled(function: Function) -> Function:
    """Compiles a kernel once per machine. Sums may be reordered for SIMD; NaN keeps its meaning."""
    # Unless a helper is inlined, a fresh compilation and the cache call copies of it that round differently.
    options = {"cache": True, "forceinline": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    return cast(Function, cast(Any, numba.njit)(**options)(function))


def offsets_of(sizes: NDArray[Any]) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


class Ragged(NamedTuple):
    """Row i is `values[offsets[i]:offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def of_characters(cls, texts: list[str]) -> "Ragged":
        points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32).astype(np.int64)
        return cls(points, offsets_of(np.fromiter(map(len, texts), np.int64, len(texts))))

    @property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Ints) -> "Ragged":
        offsets = offsets_of(self.sizes[rows])
        return Ragged(_gather(self, rows, offsets[-1]), offsets)

    def keep(self, mask: NDArray[np.bool_]) -> "Ragged":
        """Only the places where `mask`, which runs beside `values`, is true."""
        return Ragged(self.values[mask], offsets_of(mask)[self.offsets])

    def map(self, table: Ints) -> "Ragged":
        return Ragged(table[self.values], self.offsets)

    def expand(self, parts: "Ragged") -> "Ragged":
        """Each value replaced by that row of `parts`."""
        pieces = parts.take(self.values)
        return Ragged(pieces.values, pieces.offsets[self.offsets])

    def ngrams(self, n: int) -> "Ragged":
        """A hash of each run of n values."""
        offsets = offsets_of(np.maximum(self.sizes - n + 1, 0))
        return Ragged(_hash_runs(self, n, offsets), offsets)

    def sorted(self) -> "Ragged":
        keys = np.repeat(np.arange(len(self.offsets) - 1) << VALUE_BITS, self.sizes)
        keys |= self.values
        keys.sort()
        keys &= VALUE_MASK
        return Ragged(keys, self.offsets)

    def bags(self) -> "Bags":
        return Bags(*_count_runs(self.sorted()))

    def holders(self, size: int) -> Ints:
        """For each value below `size`, how many rows hold it."""
        return _count_holders(self, size)

    def beside(self, other: "Ragged") -> "Ragged":
        """Each row followed by the same row of `other`."""
        both = Ragged(
            np.append(self.values, other.values), np.append(self.offsets, other.offsets[1:] + self.offsets[-1])
        )
        rows = np.arange(len(both.offsets) - 1).reshape(2, -1).T.ravel()
        return Ragged(both.take(rows).values, self.offsets + other.offsets)

    def as_strings(self) -> list[str]:
        """Each value as one character, the form that RapidFuzz reads fastest."""
        text = (self.values % _CODE_POINTS).astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
        return [text[start:end] for start, end in pairwise(self.offsets.tolist())]


class Bags(NamedTuple):
    """Each row's different values in ascending order, with how often each occurs."""

    values: Ints
    counts: Ints
    offsets: Ints

    @property
    def members(self) -> Ragged:
        return Ragged(self.values, self.offsets)

    @property
    def sizes(self) -> Ints:
        return self.members.sizes

    def total(self, weights: NDArray[Any]) -> Floats:
        """Per row, the sum of `weights[value]` over its different values."""
        return _reduce(weights[self.values].astype(np.float64), self.offsets, False)

    def largest(self, weights: NDArray[Any]) -> Floats:
        """Per row, the largest `weights[value]`; NaN for an empty row."""
        return _reduce(weights[self.values].astype(np.float64), self.offsets, True)

    def overlap(self, left: Ints, right: Ints) -> "Overlap":
        return Overlap(*(Bags(*part) for part in _split(self, left, right)))

    def cosine(self, left: Ints, right: Ints, weights: Floats | None = None) -> Floats:
        """The cosine between two rows' counts, each times `weights[value]`."""
        scaled = self.counts.astype(np.float64) if weights is None else self.counts * weights[self.values]
        return _cosine(self, scaled, left, right)


class Overlap(NamedTuple):
    """Per pair: the values on both sides, and those on one side only."""

    shared: Bags
    left_only: Bags
    right_only: Bags

    def totals(self, weights: NDArray[Any] | None = None) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The sizes of the three parts, or their summed weights."""
        shared, left, right = (part.sizes if weights is None else part.total(weights) for part in self)
        return shared, left, right


@compiled
def _gather(source: Ragged, rows: Ints, size: int) -> Ints:
    values = np.empty(size, np.int64)
    filled = 0
    for row in rows:
        for place in range(source.offsets[row], source.offsets[row + 1]):
            values[filled] = source.values[place]
            filled += 1
    return values


@compiled
def _hash_runs(source: Ragged, n: int, offsets: Ints) -> Ints:
    hashes = np.empty(offsets[-1], np.int64)
    for row in range(len(offsets) - 1):
        for run in range(offsets[row + 1] - offsets[row]):
            state = n
            for step in range(n):
                state = (state ^ source.values[source.offsets[row] + run + step]) * _MIXER
                state ^= state >> 29
            hashes[offsets[row] + run] = state & VALUE_MASK
    return hashes


@compiled
def _count_runs(source: Ragged) -> tuple[Ints, Ints, Ints]:
    values = np.empty(len(source.values), np.int64)
    counts = np.zeros(len(source.values), np.int64)
    offsets = np.zeros(len(source.offsets), np.int64)
    filled = 0
    for row in range(len(offsets) - 1):
        previous = -1
        for place in range(source.offsets[row], source.offsets[row + 1]):
            filled += source.values[place] != previous
            previous = values[filled - 1] = source.values[place]
            counts[filled - 1] += 1
        offsets[row + 1] = filled
    return values[:filled], counts[:filled], offsets


@compiled
def _count_holders(source: Ragged, size: int) -> Ints:
    counts, last_row = np.zeros(size, np.int64), np.full(size, -1)
    for row in range(len(source.offsets) - 1):
        for place in range(source.offsets[row], source.offsets[row + 1]):
            value = source.values[place]
            counts[value] += last_row[value] != row
            last_row[value] = row
    return counts


@compiled
def _reduce(weights: Floats, offsets: Ints, largest: bool) -> Floats:
    result = np.empty(len(offsets) - 1)
    for row in range(len(result)):
        value = np.nan if largest else 0.0
        for place in range(offsets[row], offsets[row + 1]):
            if not largest:
                value += weights[place]
            elif not value >= weights[place]:
                value = weights[place]
        result[row] = value
    return result


@compiled
def _split(bags: Bags, left: Ints, right: Ints) -> list[tuple[Ints, Ints, Ints]]:
    room = 0
    for pair in range(len(left)):
        room += max(
            bags.offsets[left[pair] + 1] - bags.offsets[left[pair]],
            bags.offsets[right[pair] + 1] - bags.offsets[right[pair]],
        )
    values, counts = np.empty((3, room), np.int64), np.empty((3, room), np.int64)
    offsets = np.zeros((3, len(left) + 1), np.int64)
    for pair in range(len(left)):
        for part in range(3):
            offsets[part, pair + 1] = offsets[part, pair]
        a, a_end = bags.offsets[left[pair]], bags.offsets[left[pair] + 1]
        b, b_end = bags.offsets[right[pair]], bags.offsets[right[pair] + 1]
        while a < a_end or b < b_end:
            if b == b_end or (a < a_end and bags.values[a] < bags.values[b]):
                part, value, count = 1, bags.values[a], bags.counts[a]
            elif a == a_end or bags.values[b] < bags.values[a]:
                part, value, count = 2, bags.values[b], bags.counts[b]
            else:
                part, value, count = 0, bags.values[a], min(bags.counts[a], bags.counts[b])
            a += part != 2
            b += part != 1
            values[part, offsets[part, pair + 1]] = value
            counts[part, offsets[part, pair + 1]] = count
            offsets[part, pair + 1] += 1
    return [(values[k, : offsets[k, -1]], counts[k, : offsets[k, -1]], offsets[k]) for k in range(3)]


@compiled
def _cosine(bags: Bags, weights: Floats, left: Ints, right: Ints) -> Floats:
    squares = np.zeros(len(bags.offsets) - 1)
    for row in range(len(squares)):
        for place in range(bags.offsets[row], bags.offsets[row + 1]):
            squares[row] += weights[place] * weights[place]
    result = np.empty(len(left))
    for pair in range(len(left)):
        a, a_end = bags.offsets[left[pair]], bags.offsets[left[pair] + 1]
        b, b_end = bags.offsets[right[pair]], bags.offsets[right[pair] + 1]
        dot = 0.0
        while a < a_end and b < b_end:
            x, y = bags.values[a], bags.values[b]
            dot += (x == y) * weights[a] * weights[b]
            a += x <= y
            b += y <= x
        result[pair] = dot / np.sqrt(squares[left[pair]] * squares[right[pair]])
    return result
