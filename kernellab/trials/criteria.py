"""What a trial's outputs must satisfy."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from kernellab.errors import ArgumentError, NoSuchName
from kernellab.trials.arrays import Array, to_numpy
from kernellab.trials.comparing import Reference
from kernellab.trials.values import describe

Outputs = Mapping[str, NDArray[Any]]
Check = Callable[[Outputs], object]


class Watched(Outputs):
    """Outputs that note which of them a `check` looks at."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self.seen: set[str] = set()

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._outputs:
            raise NoSuchName(f"check asks for {name!r}. The arrays are: {', '.join(self) or 'none'}.")
        self.seen.add(name)
        return self._outputs[name].copy()  # a check may sort it in place

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)


class Criteria:
    """`expect` maps parameter names to arrays. `check` fails by returning false or by a failed assert."""

    def __init__(
        self,
        expect: Mapping[str, object] | None = None,
        check: Check | None = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> None:
        if not isinstance(expect, Mapping | None):
            raise ArgumentError('expect maps parameter names to arrays, as in expect={"c": a @ b}.')
        if check is not None and not callable(check):
            raise ArgumentError(
                'check is a function of the outputs, as in check=lambda out: out["y"].min() > 0.'
            )
        for name, tolerance in (("rtol", rtol), ("atol", atol)):
            if tolerance is not None and not (isinstance(tolerance, numbers.Real) and float(tolerance) >= 0):
                raise ArgumentError(f"{name} is {tolerance!r}. Give a number, zero or more.")
        self.check, self.rtol, self.atol = check, rtol, atol
        self.references = {
            name: Reference(_expected(name, v), rtol, atol) for name, v in (expect or {}).items()
        }

    def __bool__(self) -> bool:
        return bool(self.references or self.check)

    @cached_property
    def digest(self) -> str:
        """Of all but `check`, whose verdict cannot be reused."""
        arrays = sorted(
            (name, Array(reference.expected).digest) for name, reference in self.references.items()
        )
        return hashlib.sha256(repr((arrays, self.rtol, self.atol)).encode()).hexdigest()

    def validate(self, outputs: Outputs) -> None:
        """Refuse an `expect` that cannot be compared with these arrays."""
        for name, reference in self.references.items():
            if name not in outputs:
                known = ", ".join(outputs) or "none"
                raise ArgumentError(
                    f"expect names {name!r}, which is not an array argument. They are: {known}."
                )
            expected, actual = reference.expected, outputs[name]
            flat = min(expected.squeeze().ndim, actual.squeeze().ndim) <= 1 and expected.size == actual.size
            if not (expected.ndim == 0 or flat or expected.squeeze().shape == actual.squeeze().shape):
                raise ArgumentError(
                    f"expect[{name!r}] has shape {expected.shape}, but {name} has {actual.shape}."
                )
            if expected.dtype.names != actual.dtype.names:
                raise ArgumentError(
                    f"expect[{name!r}] holds {expected.dtype}, but {name} holds {actual.dtype}."
                )

    def complaint(self, outputs: Outputs) -> str | None:
        differences = (
            reference.difference(name, outputs[name]) for name, reference in self.references.items()
        )
        return next(filter(None, differences), None) or self.check_complaint(Watched(outputs))

    def check_complaint(self, outputs: Watched) -> str | None:
        try:
            verdict = self.check(outputs) if self.check else None
        except AssertionError as failure:
            return f"check failed: {str(failure).strip() or 'an assert did not hold.'}"
        if verdict is None:
            return None
        if (truths := to_numpy(verdict)).dtype != bool:  # an error of 1e9 would count as true
            raise ArgumentError(
                f"check returned {describe(verdict)}. Return True or False, as in error < 1e-3, or assert."
            )
        return None if truths.all() else "check returned False."


def _expected(name: str, value: object) -> NDArray[Any]:
    try:
        array = to_numpy(value)
    except ArgumentError as error:
        raise ArgumentError(f"expect[{name!r}] {error}") from None
    if array.dtype.kind in "OSU":
        raise ArgumentError(f"expect[{name!r}] is a {type(value).__name__}. Give an array of numbers.")
    return array.copy()
