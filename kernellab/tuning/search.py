"""Which configurations to try next. A search proposes; it neither compiles nor measures."""

from __future__ import annotations

import itertools
from numbers import Integral
from typing import Protocol

from kernellab.errors import ArgumentError
from kernellab.tuning.space import Point, Space

DEFAULT_BUDGET = 256
BATCH = 4  # proposed together, so that their compiles share the cores


class Search(Protocol):
    """The same answers, in whatever order they are told, give the same proposals."""

    def ask(self, count: int) -> list[Point]:
        """Up to `count` new points; none while it waits to be told, or when the space is used up."""

    def tell(self, point: Point, cost: float | None) -> None:
        """`None` is a failure."""

    def runners_up(self, count: int) -> list[Point]:
        """Points that are likely to be asked for later, and so worth compiling on idle cores."""


class Sweep:
    def __init__(self, points: list[Point]) -> None:
        self._points = iter(points)

    def ask(self, count: int) -> list[Point]:
        return list(itertools.islice(self._points, count))

    def tell(self, point: Point, cost: float | None) -> None:
        pass

    def runners_up(self, count: int) -> list[Point]:
        return []


def read_count(name: str, value: object, default: int, least: int) -> int:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ArgumentError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def choose_search(space: Space, budget: int, seed: int, batch: int = BATCH) -> Search:
    if space.size is not None and space.size <= budget and (points := space.everything()):
        return Sweep(points)
    from kernellab.tuning.guided import Guided  # loads SciPy

    return Guided(space, seed, batch)
