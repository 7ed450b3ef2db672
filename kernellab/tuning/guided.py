"""The search for spaces that are too large to sweep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from kernellab.tuning.model import Floats, Model, is_power_of_two
from kernellab.tuning.space import Point, Points, Space

START = 4  # points at random, before there is a model
LEADERS = 4  # the best points so far, whose neighbours are candidates
CANDIDATES = 1000  # of each kind: one change, two changes, and anywhere
DARING = 3.0  # standard deviations
# GPUs favour powers of two. Each other value divides a point's odds as a start, and trims its daring.
ODDS, CAUTION = 20, 0.2
MAX_FITTED, MAX_MODELLED = 96, 256


class Guided:
    """Batches of the points that a model of the costs so far finds most promising."""

    def __init__(self, space: Space, seed: int, batch: int) -> None:
        self._space = space
        self._batch = batch
        self._rng = np.random.default_rng(seed)
        self._model = Model(space)
        self._costs: dict[Point, float] = {}  # in the order asked; a failure is infinite
        self._awaited: set[Point] = set()
        self._ranking: Iterator[Point] = iter(())
        self._sparse = False
        self._odd = [np.array([not is_power_of_two(v) for v in values]) for values in space.values.values()]

    def ask(self, count: int) -> list[Point]:
        if self._awaited or not count:
            return []
        with _blas().limit(limits=1):  # on matrices this small, threads only wait for each other
            self._ranking = self._rank()
            points = list(itertools.islice(self._ranking, min(count, self._batch)))
        self._awaited.update(points)
        self._costs.update(dict.fromkeys(points, math.inf))
        return points

    def tell(self, point: Point, cost: float | None) -> None:
        self._awaited.remove(point)
        self._costs[point] = math.inf if cost is None else cost

    def runners_up(self, count: int) -> list[Point]:
        with _blas().limit(limits=1):
            return list(itertools.islice(self._ranking, count))

    def _rank(self) -> Iterator[Point]:
        costs = np.array(list(self._costs.values()))
        if len(costs) < START or len(set(costs)) < 2:  # nothing to learn from yet
            return iter(self._wander() or self._explore())
        points, scores = np.array(list(self._costs), np.int32), _scores(costs)
        order = np.argsort(costs, kind="stable")
        candidates = self._candidates(points[order[:LEADERS]]) or self._explore()
        if not candidates:
            return iter(())
        fitted, modelled = self._subset(order, MAX_FITTED), self._subset(order, MAX_MODELLED)
        self._model.fit(points[fitted], scores[fitted])
        untried = np.array(candidates, np.int32)
        odd = self._count_odd(untried)
        daring = DARING - CAUTION * (odd - odd.min()).clip(max=5)
        picks = self._model.rank(points[modelled], scores[modelled], untried, daring)
        return (candidates[pick] for pick in picks)

    def _explore(self) -> list[Point]:
        """Untried points at random, leaning to powers of two."""
        points = self._space.find(CANDIDATES, self._rng)
        self._sparse = self._space.size is None and len(points) < CANDIDATES
        luck = self._rng.gumbel(size=len(points)) - math.log(ODDS) * self._count_odd(points)
        return self._untried(points[np.argsort(-luck)]) or [
            point for point in self._space.everything() or () if point not in self._costs
        ]

    def _wander(self) -> list[Point]:
        """Where chance finds few legal points, the neighbours of known ones come far cheaper."""
        if not (self._sparse and self._costs):
            return []
        near = self._candidates(self._rng.choice(np.array(list(self._costs), np.int32), LEADERS))
        return [near[at] for at in self._rng.permutation(len(near))]

    def _count_odd(self, points: Points) -> Floats:
        flags = [odd[column] for odd, column in zip(self._odd, points.T, strict=True)]
        return sum(flags, np.zeros(len(points)))

    def _candidates(self, leaders: Points) -> list[Point]:
        near = [self._one_change(leaders), self._two_changes(leaders)]
        anywhere = self._space.sample(CANDIDATES, self._rng)
        return self._untried(np.concatenate([self._space.legal(np.concatenate(near)), anywhere]))

    def _one_change(self, leaders: Points) -> Points:
        share = CANDIDATES // (len(leaders) * len(self._space.shape)) + 2
        changed = []
        for column, size in enumerate(self._space.shape):
            values = self._rng.choice(size, min(size, share), replace=False)
            points = np.repeat(leaders, len(values), axis=0)
            points[:, column] = np.tile(values, len(leaders))
            changed.append(points)
        return np.concatenate(changed)

    def _two_changes(self, leaders: Points) -> Points:
        shape = np.array(self._space.shape)
        points = leaders[self._rng.integers(len(leaders), size=CANDIDATES)]
        for columns in self._rng.choice(np.flatnonzero(shape > 1), (2, CANDIDATES)):
            points[np.arange(CANDIDATES), columns] = self._rng.integers(shape[columns])
        return points

    def _untried(self, points: Points) -> list[Point]:
        return [point for point in dict.fromkeys(map(tuple, points.tolist())) if point not in self._costs]

    def _subset(self, order: NDArray[np.intp], most: int) -> NDArray[np.intp]:
        """Bounds the model's work: half are the best points, and half are drawn from the rest."""
        if len(order) <= most:
            return order
        return np.concatenate([order[: most // 2], self._rng.permutation(order[most // 2 :])[: most // 2]])


def _scores(costs: Floats) -> Floats:
    """Speeds, standardised. Unlike times, they spend their range on the good configurations."""
    worked = np.isfinite(costs)
    speeds = (costs.min() + 1e-12) / (costs + 1e-12)
    if np.ptp(speeds[worked]):  # a failure often lies next to the best, so it counts as merely slow
        speeds[~worked] = np.quantile(speeds[worked], 0.25)
    standardised: Floats = (speeds - speeds.mean()) / (speeds.std() or 1)
    return standardised


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
