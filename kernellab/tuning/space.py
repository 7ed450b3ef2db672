"""The configurations that a search may try. A point holds one index into each tunable's values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kernellab.errors import ArgumentError
from kernellab.kernel.requests import spell
from kernellab.tuning.rows import Config, Value, check_names

Point = tuple[int, ...]
Points = NDArray[np.int32]

MAX_VALUES = 100_000
MAX_LISTED = 1 << 20  # combinations held in memory; past this, a space is sampled
DRAWS = 1 << 13


@dataclass(frozen=True)
class Restriction:
    """`allows` takes the values of the tunables in `names`, in that order."""

    names: tuple[str, ...]
    allows: Callable[..., object]
    label: str


class Space:
    """Tunables and restrictions, without ever listing more than `MAX_LISTED` combinations.

    Tunables are multiplied out one at a time, restricted ones first, and each restriction prunes as soon as
    its tunables are in. What is left of a huge space is drawn at random, and checked as it is drawn.
    """

    def __init__(self, tunables: Mapping[str, Iterable[Value]], where: Sequence[Restriction] = ()) -> None:
        self.values, _ = read_tunables(tunables)
        self.names = tuple(self.values)
        self.shape = tuple(map(len, self.values.values()))
        self._where = where
        self._unapplied = list(where)
        self._unlisted = list(dict.fromkeys([*(name for rule in where for name in rule.names), *self.names]))
        self._listed: Points = np.zeros((1, len(self.names)), np.int32)
        self._multiply_out()

    @property
    def size(self) -> int | None:
        """The number of legal configurations, or `None` where there are too many to count."""
        if self._unapplied:
            return None
        return len(self._listed) * math.prod(len(self.values[name]) for name in self._unlisted)

    def config(self, point: Point) -> Config:
        return {name: self.values[name][index] for name, index in zip(self.names, point, strict=True)}

    def everything(self) -> list[Point] | None:
        """Every legal point, with the last tunable changing fastest; `None` if they were not listed."""
        return None if self._unlisted else sorted(map(tuple, self._listed.tolist()))

    def legal(self, points: Points) -> Points:
        return self._keep(points, self._where)

    def allows(self, config: Config) -> bool:
        return all(rule.allows(*(config[name] for name in rule.names)) for rule in self._where)

    def sample(self, count: int, rng: np.random.Generator) -> Points:
        """Up to `count` legal points. They may repeat, and a tight restriction may leave few or none."""
        if not self._unlisted and len(self._listed) <= count:
            return rng.permutation(self._listed)
        points = self._listed[rng.integers(len(self._listed), size=count)]
        for name in self._unlisted:
            points[:, self.names.index(name)] = rng.integers(len(self.values[name]), size=count)
        return self._keep(points, self._unapplied)

    def find(self, count: int, rng: np.random.Generator) -> Points:
        """About `count` legal points, even under a tight restriction; fewer after `MAX_LISTED` draws."""
        found = self.sample(count, rng)
        for _ in range(MAX_LISTED // DRAWS if self._unapplied else 0):
            if len(found) >= count:
                break
            found = np.concatenate([found, self.sample(DRAWS, rng)])
        return found

    def _multiply_out(self) -> None:
        while self._unlisted and len(self._listed) * len(self.values[self._unlisted[0]]) <= MAX_LISTED:
            column = self.names.index(self._unlisted.pop(0))
            count = self.shape[column]
            self._listed = np.repeat(self._listed, count, axis=0)
            self._listed[:, column] = np.arange(len(self._listed)) % count
            for rule in [rule for rule in self._unapplied if set(rule.names).isdisjoint(self._unlisted)]:
                self._apply(rule)
        if self._unapplied and not len(self.find(1, np.random.default_rng(0))):
            labels = " and ".join(rule.label for rule in self._unapplied)
            raise ArgumentError(
                f"{labels} allowed none of {MAX_LISTED:,} configurations drawn at random. Loosen it, or give "
                "where= a list of functions that each name a few tunables."
            )

    def _apply(self, rule: Restriction) -> None:
        self._unapplied.remove(rule)
        self._listed = self._keep(self._listed, [rule])
        if not len(self._listed):
            others = len(self._where) - len(self._unapplied) > 1
            raise ArgumentError(
                f"{rule.label} allows no configuration{' that the others allow' if others else ''}. "
                f"Loosen it, or add values to {' or '.join(rule.names) or 'the space'}."
            )

    def _keep(self, points: Points, rules: Sequence[Restriction]) -> Points:
        for rule in rules:
            columns = [
                np.array(self.values[name], dtype=object)[points[:, self.names.index(name)]]
                for name in rule.names
            ]
            verdicts = map(rule.allows, *columns) if columns else itertools.repeat(rule.allows())
            points = points[np.fromiter(verdicts, bool, len(points))]
        return points


class RecordedSpace(Space):
    """Exactly the given configurations, however sparse they are in the product of their values."""

    def __init__(self, configs: Sequence[Config]) -> None:
        names = tuple(configs[0])
        self.values = {name: _in_order({config[name] for config in configs}) for name in names}
        self.names = names
        self.shape = tuple(map(len, self.values.values()))
        indices = {name: {value: i for i, value in enumerate(self.values[name])} for name in names}
        self.points = [tuple(indices[name][config[name]] for name in names) for config in configs]
        self._members = set(self.points)
        self._listed = np.array(sorted(self._members), np.int32)
        self._unlisted, self._unapplied = [], []

    def legal(self, points: Points) -> Points:
        return points[[tuple(point) in self._members for point in points.tolist()]]


def _in_order(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def read_tunables(
    tunables: Mapping[str, Iterable[Value]],
) -> tuple[dict[str, tuple[Value, ...]], dict[str, dict[Value, object]]]:
    """The user's `space`, checked, with plain values and no repeats; and the dtypes behind those values."""
    if not isinstance(tunables, Mapping):
        raise ArgumentError('The space must map names to values, such as {"TILE": [8, 16, 32]}.')
    if not tunables:
        raise ArgumentError('The space is empty. Name a tunable and its values: {"TILE": [8, 16, 32]}.')
    for name in tunables:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ArgumentError(f"{name!r} cannot name a tunable. Use the name as the source spells it.")
    check_names(tunables)
    types: dict[str, dict[Value, object]] = {name: {} for name in tunables}
    return {name: _read_values(name, values, types[name]) for name, values in tunables.items()}, types


def _read_values(name: str, values: Iterable[Value], types: dict[Value, object]) -> tuple[Value, ...]:
    if isinstance(values, str | bytes) or not np.iterable(values):
        raise ArgumentError(f"The tunable {name} needs a list of values. Write {name!r}: [{values!r}].")
    plain = [_read_value(name, value, types) for value in itertools.islice(values, MAX_VALUES + 1)]
    if not plain:
        raise ArgumentError(f"The tunable {name} has no values, so the space is empty. Give it at least one.")
    if len(plain) > MAX_VALUES:
        raise ArgumentError(f"The tunable {name} has over {MAX_VALUES:,} values. Use a coarser step.")
    # A set of strings comes in another order in each process, which would derail a resumed search.
    return _in_order(plain) if isinstance(values, set | frozenset) else tuple(dict.fromkeys(plain))


def _read_value(name: str, value: object, types: dict[Value, object]) -> Value:
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, type | np.dtype) or type(plain).__name__ == "dtype":  # torch's too
        types[spell(plain)] = plain
        return spell(plain)
    if isinstance(plain, int | str) or (isinstance(plain, float) and math.isfinite(plain)):
        return plain
    raise ArgumentError(
        f'The tunable {name} has the value {value!r}. Use finite numbers, booleans, or text such as "float".'
    )
