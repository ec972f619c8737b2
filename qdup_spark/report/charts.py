"""Lays out line charts. The `chart` macro draws them as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

_RIGHT, _TOP = 14, 10


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""
    percent: bool = False
    whole: bool = False
    """Whether only whole numbers are ticks."""

    @property
    def ticks(self) -> dict[float, str]:
        """A few round values, each with its label."""
        rough = max((self.high - self.low) / 5.5, 1 if self.whole else 0)
        power = 10 ** floor(log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        values = (index * step for index in range(ceil(self.low / step - 1e-9), floor(self.high / step + 1e-9) + 1))
        return {value: f"{value:.0%}" if self.percent else f"{value:,g}" for value in values}


@dataclass(frozen=True)
class Series:
    colour: str
    """A class of the style sheet."""
    x: ArrayLike
    y: ArrayLike
    shape: Literal["line", "dashed", "dots", "area"] = "line"


@dataclass(frozen=True)
class Chart:
    label: str
    """For screen readers."""
    x: Axis
    y: Axis
    series: Sequence[Series]
    height: int = 260
    width: int = 340

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The plot's left, top, right and bottom. An axis without a title gets no room for one."""
        return 50 if self.y.title else _RIGHT, _TOP, self.width - _RIGHT, self.height - (40 if self.x.title else 22)

    def points(self, series: Series) -> list[tuple[float, float]]:
        return list(zip(self._across(series.x), self._down(series.y), strict=True))

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return _placed(self.x, self._across)

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return _placed(self.y, self._down) if self.y.title else []

    def _across(self, values: ArrayLike) -> list[float]:
        return _scaled(values, self.x, self.box[0], self.box[2])

    def _down(self, values: ArrayLike) -> list[float]:
        return _scaled(values, self.y, self.box[3], self.box[1])


def _scaled(values: ArrayLike, axis: Axis, start: int, end: int) -> list[float]:
    places: list[float] = np.interp(np.asarray(values, float), [axis.low, axis.high], [start, end]).round(1).tolist()
    return places


def _placed(axis: Axis, scale: Callable[[ArrayLike], list[float]]) -> list[tuple[float, str]]:
    return list(zip(scale(list(axis.ticks)), axis.ticks.values(), strict=True))
