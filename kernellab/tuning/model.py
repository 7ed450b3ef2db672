"""A Gaussian process over a space's points, which learns how much each tunable matters, and in what way."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize
from scipy.sparse import csr_array

from kernellab.tuning.rows import Value
from kernellab.tuning.space import Points, Space

Floats = NDArray[np.float64]

# What each way of differing is expected to weigh. Fitting moves a weight by a factor of about e.
CHOICE, SIZE, POWER_OF_TWO, ANY_CHANGE, PRODUCT = 0.6, 1.0, 0.15, 0.02, 1.5
NOISE = 0.003
# The doubt about the overall level. A search samples good regions most, so its mean is no guide to the rest.
LEVEL = 3.0
FIT_STEPS = 10


def is_power_of_two(value: Value) -> bool:
    return not isinstance(value, str) and math.frexp(value)[0] in (0, 0.5)


class Way(NamedTuple):
    """A way in which points differ: in the sum of these columns' coordinates, or with none, at all."""

    prior: float
    coordinates: dict[int, Floats | None]

    def place(self, points: Points) -> Floats:
        parts = (points[:, at] if c is None else c[points[:, at]] for at, c in self.coordinates.items())
        total: Floats = np.sum(list(parts), axis=0, dtype=float)
        return total

    def gaps(self, these: Floats, those: Floats) -> Floats:
        """Squared distances between places, which are about 1 from end to end."""
        if any(coordinate is None for coordinate in self.coordinates.values()):
            return np.not_equal.outer(these, those).astype(float)
        return np.subtract.outer(these, those) ** 2


def ways(tunables: Sequence[Sequence[Value]]) -> Iterator[Way]:
    logs: dict[int, Floats] = {}
    for at, values in enumerate(tunables):
        if len(values) <= 2 or any(isinstance(value, str) for value in values):
            yield Way(CHOICE, {at: None})
            continue
        numbers = np.array(values, float)
        size = np.log2(numbers) if numbers.min() > 0 else np.arcsinh(numbers)
        if numbers.min() > 0:
            logs[at] = size
        yield Way(ANY_CHANGE, {at: None})
        yield Way(SIZE, {at: size / (np.ptp(size) or 1)})
        if np.ptp(powers := np.array(list(map(is_power_of_two, values)), float)):
            yield Way(POWER_OF_TWO, {at: powers})
    if len(logs) > 1:  # sizes multiply, into threads, registers and shared memory
        span = np.linalg.norm([np.ptp(size) for size in logs.values()]) or 1
        yield Way(PRODUCT, {at: size / span for at, size in logs.items()})


class Model:
    """Scores given to it must have mean 0 and variance 1."""

    def __init__(self, space: Space) -> None:
        self._ways = list(ways(list(space.values.values())))
        self._prior = np.log([*(way.prior for way in self._ways), NOISE])
        self._logs = self._prior  # of the weights, then of the noise

    def fit(self, points: Points, scores: Floats) -> None:
        """Move the weights towards the most probable ones. Each call goes on from the last."""
        gaps = np.array([way.gaps(place := way.place(points), place).ravel() for way in self._ways])
        self._logs = minimize(
            self._surprise,
            self._logs,
            (gaps, scores),
            method="L-BFGS-B",
            jac=True,
            bounds=[(prior - 5, prior + 5) for prior in self._prior],
            options={"maxfun": FIT_STEPS, "ftol": 1e-3},
        ).x

    def rank(self, points: Points, scores: Floats, candidates: Points, daring: Floats) -> Iterator[int]:
        """Candidates' positions, by mean plus `daring` deviations, each as if those before it were known."""
        noise = np.exp(self._logs[-1])
        known, unknown = ([way.place(some) for way in self._ways] for some in (points, candidates))
        factor = cholesky(self._covariance(known, known) + noise * np.eye(len(points)), lower=True)
        explained = solve_triangular(
            factor, self._covariance(unknown, known).T, lower=True, check_finite=False
        )
        mean = solve_triangular(factor, scores, lower=True) @ explained
        variance = 1 + LEVEL - np.einsum("ij,ij->j", explained, explained)
        updates: list[Floats] = []
        for _ in candidates:
            pick = int(np.argmax(mean + daring * np.sqrt(variance.clip(0))))
            yield pick
            shared = self._covariance([place[[pick]] for place in unknown], unknown)[0]
            shared -= explained[:, pick] @ explained + sum(update[pick] * update for update in updates)
            updates.append(shared / np.sqrt(max(variance[pick], 0) + noise))
            variance -= updates[-1] ** 2
            mean[pick] = -np.inf

    def _covariance(self, these: list[Floats], those: list[Floats]) -> Floats:
        """A tunable has few values, so each way is a small table, and one product adds them all up."""
        choices = []
        tables: list[Floats] = []
        for way, weight, ours, theirs in zip(self._ways, np.exp(self._logs[:-1]), these, those, strict=True):
            levels, positions = np.unique(ours, return_inverse=True)
            choices.append(positions + sum(len(table) for table in tables))
            tables.append(weight * way.gaps(levels, theirs))
        columns = np.column_stack(choices)
        chosen = csr_array(
            (np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, len(tables)))
        )
        covariance: Floats = LEVEL + np.exp(-(chosen @ np.concatenate(tables)))
        return covariance

    def _surprise(self, logs: Floats, gaps: Floats, scores: Floats) -> tuple[float, Floats]:
        """The negative log posterior of the weights, and its gradient."""
        count, weights, noise = len(scores), np.exp(logs[:-1]), np.exp(logs[-1])
        decay = np.exp(-(weights @ gaps)).reshape(count, count)
        factor = cholesky(LEVEL + decay + noise * np.eye(count), lower=True, check_finite=False)
        solved = cho_solve((factor, True), scores, check_finite=False)
        inverse = lapack.dpotri(factor, lower=True)[0]
        sensitivity = (inverse + np.tril(inverse, -1).T - np.outer(solved, solved)) / 2
        gradient = np.append(-weights * (gaps @ (sensitivity * decay).ravel()), noise * sensitivity.trace())
        stray = logs - self._prior
        return scores @ solved / 2 + np.log(factor.diagonal()).sum() + stray @ stray / 2, gradient + stray
