"""Whether an array is the one expected, and if not, how it differs."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Room for sums taken in another order. Narrower types get a few units in the last place.
RELATIVE = {"float64": 1e-10, "float32": 1e-4}
NARROW_ULPS = 4


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_exact(dtype: np.dtype[Any]) -> bool:
    return "float" not in dtype.name and dtype.kind != "c"


class Reference:
    """An expected array. An element passes within `atol + rtol * |expected|`.

    By default `rtol` follows the actual array's dtype, and `atol` is `rtol` times the typical magnitude.
    Integers are exact, and NaN and infinity pass only where they are expected.
    """

    def __init__(self, expected: NDArray[Any], rtol: float | None = None, atol: float | None = None) -> None:
        self.expected, self._rtol, self._atol = expected, rtol, atol

    @cached_property
    def scale(self) -> float:
        """The root mean square, unless a few huge values would let it excuse errors in all the rest."""
        sizes = np.abs(_widened(self.expected)).ravel()
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if not sizes.size:
            return 0.0
        typical = np.quantile(sizes, 0.9, method="lower")
        with np.errstate(over="ignore"):
            return float(typical * min(1, np.sqrt(np.mean(np.square(sizes / typical)))))

    def difference(self, name: str, actual: NDArray[Any]) -> str | None:
        """How `actual` differs, or None if it passes."""
        if actual.dtype.names:
            fields = ((f, Reference(self.expected[f], self._rtol, self._atol)) for f in actual.dtype.names)
            return next(filter(None, (part.difference(f"{name}.{f}", actual[f]) for f, part in fields)), None)
        expected = self.expected.reshape(actual.shape) if self.expected.size == actual.size else self.expected
        expected = np.broadcast_to(expected, actual.shape)
        unequal = np.flatnonzero(actual != expected)
        if not unequal.size:
            return None
        got, wanted = actual.reshape(-1)[unequal], expected.reshape(-1)[unequal]
        rtol, atol = self._tolerances(actual.dtype)
        errors, fails = _errors(got, wanted, rtol, atol)
        if not fails.any():
            return None
        first = int(np.argmax(fails))
        index = ", ".join(map(str, np.unravel_index(unequal[first], actual.shape or (1,))))
        allowed = f"; allowed: rtol={rtol:.2g}, atol={atol:.2g}" if rtol or atol else ""
        return (
            f"{np.count_nonzero(fails):,} of {actual.size:,} elements of {name} differ. The first is "
            f"{name}[{index}]: {got[first]!s}, not {wanted[first]!s}. "
            f"The largest error is {errors[fails].max():.3g}{allowed}."
        )

    def _tolerances(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        if is_exact(dtype):
            return self._rtol or 0.0, self._atol or 0.0
        import ml_dtypes

        limits = ml_dtypes.finfo(dtype)
        rtol = RELATIVE.get(limits.dtype.name, NARROW_ULPS * float(limits.eps))
        rtol = rtol if self._rtol is None else self._rtol
        if self._atol is not None:
            return rtol, self._atol
        # Kernels are compiled to flush float32's subnormals to zero.
        floor = limits.smallest_normal if limits.dtype == np.float32 else limits.smallest_subnormal
        return rtol, max(rtol * self.scale, float(floor)) if rtol else 0.0


def _errors(
    got: NDArray[Any], wanted: NDArray[Any], rtol: float, atol: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For elements known to be unequal: by how much, and whether that is too much."""
    exact = is_exact(got.dtype)
    got, wanted = _widened(got), _widened(wanted)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.abs(got - wanted)
        if exact and not (rtol or atol):  # widening can hide a difference between 64-bit integers
            return np.where(errors == 0, 1, errors), np.ones(got.shape, bool)
        close = np.isfinite(wanted) & (errors <= atol + rtol * np.abs(wanted))
    return errors, ~(close | (np.isnan(got) & np.isnan(wanted)))


def poisoned(array: NDArray[Any]) -> NDArray[Any]:
    """An array like this one that is wrong in every element."""
    if array.dtype.names:
        spoilt = array.copy()
        for field in array.dtype.names:
            spoilt[field] = poisoned(array[field])
        return spoilt
    if is_exact(array.dtype):
        return np.asarray(~array)
    return np.where(np.isnan(array), 1, np.nan).astype(array.dtype)
