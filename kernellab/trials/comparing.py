"""Whether an array is the one expected, and if not, how it differs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernellab.trials.arrays import float_limits

# Room for sums taken in another order. Narrower types get a few units in the last place.
RELATIVE = {"float64": 1e-10, "float32": 1e-4}
NARROW_ULPS = 4
SENTINELS, APART = 3, 30  # the most that are looked for, and how many times the next size one must be
PIECE = 1 << 16  # elements compared at a time, so that temporaries stay in the processor's cache
SAMPLED = 1 << 16  # non-zero elements that the scale is taken from


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def is_exact(dtype: np.dtype[Any]) -> bool:
    return "float" not in dtype.name and dtype.kind != "c"


class _Piece(NamedTuple):
    """Some elements that are not plainly right."""

    places: NDArray[np.intp]
    errors: NDArray[Any]
    fails: NDArray[np.bool]
    lost: NDArray[np.bool]  # off by half their own size or more


@dataclass
class _Tally:
    count: int = 0
    first: int = 0
    largest: float = 0

    def add(self, piece: _Piece, chosen: NDArray[np.bool]) -> None:
        if count := int(np.count_nonzero(chosen)):
            self.first = self.first if self.count else int(piece.places[np.argmax(chosen)])
            self.largest = np.maximum(self.largest, piece.errors[chosen].max())
            self.count += count


class Reference:
    """An expected array. An element passes within `atol + rtol * |expected|`.

    By default `rtol` follows the actual array's dtype, and `atol` is `rtol` times the typical magnitude.
    That `atol` is meant for sums that happen to cancel, so it excuses only a few elements from being right
    in any digit. Integers are exact, and NaN and infinity pass only where they are expected.
    """

    def __init__(self, expected: NDArray[Any], rtol: float | None = None, atol: float | None = None) -> None:
        self.expected, self._rtol, self._atol = expected, rtol, atol

    @cached_property
    def scale(self) -> float:
        """The root mean square, unless a few huge values would let it excuse errors in all the rest."""
        values = self.expected.reshape(-1)
        values = values[:: np.count_nonzero(values) // SAMPLED | 1]  # an odd step meets every column
        sizes = np.abs(_widened(values))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        if not sizes.size:
            return 0.0
        sizes = _without_sentinels(sizes)
        typical = np.quantile(sizes, 0.9, method="lower")
        with np.errstate(over="ignore"):
            return float(typical * min(1, np.sqrt(np.mean(np.square(sizes / typical)))))

    def passes(self, actual: NDArray[Any]) -> bool:
        """As `difference`, but it stops at the first element that fails."""
        if not actual.dtype.names and any(piece.fails.any() for piece in self._pieces(actual)):
            return False
        return not self.difference("", actual)

    def difference(self, name: str, actual: NDArray[Any]) -> str | None:
        """How `actual` differs, or None if it passes."""
        if actual.dtype.names:
            fields = ((f, Reference(self.expected[f], self._rtol, self._atol)) for f in actual.dtype.names)
            return next(filter(None, (part.difference(f"{name}.{f}", actual[f]) for f, part in fields)), None)
        failed, lost = _Tally(), _Tally()
        for piece in self._pieces(actual):
            failed.add(piece, piece.fails)
            if piece.lost.any():
                lost.add(piece, piece.lost & (piece.errors > self._rounding(actual.dtype)))
        if failed.count:
            rtol, atol = self._tolerances(actual.dtype)
            allowed = f"; allowed: rtol={rtol:.2g}, atol={atol:.2g}" if rtol or atol else ""
            slight = (
                self._atol is None and atol and failed.largest <= min(1, np.abs(self.expected).max()) / 100
            )
            hint = " If that is only rounding, give a larger atol=." if slight else ""
            return f"{self._describe(name, actual, failed)}{allowed}.{hint}"
        if self.exceeds_chance(lost.count, actual):
            return (
                f"{self._describe(name, actual, lost)}. That is small beside the rest of {name}, but they "
                "are not right in any digit. If they are only rounding noise, give atol=."
            )
        return None

    def lost(self, actual: NDArray[Any]) -> NDArray[np.intp]:
        """The places of the elements that owe their pass to the default `atol` alone."""
        pieces = () if actual.dtype.names else self._pieces(actual)
        return np.concatenate([np.empty(0, np.intp), *(piece.places[piece.lost] for piece in pieces)])

    def exceeds_chance(self, count: int, actual: NDArray[Any]) -> bool:
        """Of random sums, a share of about `rtol` cancels to within `atol`."""
        return count > 2 and count > 10 * self._rtol_for(actual.dtype) * actual.size

    def place(self, name: str, actual: NDArray[Any], at: int) -> str:
        index = ", ".join(map(str, np.unravel_index(at, actual.shape or (1,))))
        return f"{name}[{index}]: {actual.flat[at]!s}, not {self._like(actual).flat[at]!s}"

    def _describe(self, name: str, actual: NDArray[Any], tally: _Tally) -> str:
        return (
            f"{tally.count:,} of {actual.size:,} elements of {name} differ. The first is "
            f"{self.place(name, actual, tally.first)}. The largest error is {tally.largest:.3g}"
        )

    def _like(self, actual: NDArray[Any]) -> NDArray[Any]:
        expected = self.expected.reshape(actual.shape) if self.expected.size == actual.size else self.expected
        return np.broadcast_to(expected, actual.shape)

    def _pieces(self, actual: NDArray[Any]) -> Iterator[_Piece]:
        all_got, all_wanted = actual.reshape(-1), self._like(actual).reshape(-1)
        for start in range(0, actual.size, PIECE):
            got, wanted = all_got[start : start + PIECE], all_wanted[start : start + PIECE]
            doubtful = got != wanted
            if got.dtype.kind == wanted.dtype.kind == "f" and doubtful.any():  # most pass with room to spare
                with np.errstate(all="ignore"):
                    doubtful &= ~(np.abs(got - wanted) < self._rtol_for(got.dtype) / 2 * np.abs(wanted))
            if (unequal := np.flatnonzero(doubtful)).size:
                yield self._compare(start + unequal, got[unequal], wanted[unequal])

    def _compare(self, places: NDArray[np.intp], got: NDArray[Any], wanted: NDArray[Any]) -> _Piece:
        exact, (rtol, atol) = is_exact(got.dtype), self._tolerances(got.dtype)
        floor = np.inf if exact or self._atol is not None else _floor(got.dtype)
        got, wanted = _widened(got), _widened(wanted)
        with np.errstate(invalid="ignore", over="ignore"):
            errors, sizes = np.abs(got - wanted), np.abs(wanted)
            close = np.isfinite(wanted) & (errors <= atol + rtol * sizes)
        if exact and not (rtol or atol):  # widening can hide a difference between 64-bit integers
            errors, close = np.maximum(errors, 1), np.zeros_like(close)
        fails = ~(close | (np.isnan(got) & np.isnan(wanted)))
        return _Piece(places, errors, fails, close & (errors >= sizes / 2) & (errors > floor))

    def _rounding(self, dtype: np.dtype[Any]) -> float:
        """What is left of a typical value that cancels, as 1 + tanh(x) does for every negative x."""
        return 2 * float(float_limits(dtype).eps) * self.scale

    def _rtol_for(self, dtype: np.dtype[Any]) -> float:
        if self._rtol is not None or is_exact(dtype):
            return self._rtol or 0.0
        limits = float_limits(dtype)
        return RELATIVE.get(limits.dtype.name, NARROW_ULPS * float(limits.eps))

    def _tolerances(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        rtol = self._rtol_for(dtype)
        if self._atol is not None or is_exact(dtype):
            return rtol, self._atol or 0.0
        return rtol, max(rtol * self.scale, _floor(dtype)) if rtol else 0.0


def _without_sentinels(sizes: NDArray[Any]) -> NDArray[Any]:
    """A mask such as -1e9 may fill half an array, but it is one size, far above all the others."""
    for _ in range(SENTINELS):
        rest = sizes[sizes < 0.9 * sizes.max()]
        if not rest.size or rest.max() > sizes.max() / APART:
            break
        sizes = rest
    return sizes


def _floor(dtype: np.dtype[Any]) -> float:
    """Kernels are compiled to flush float32's subnormals to zero, and bfloat16 is computed in float32."""
    limits = float_limits(dtype)
    return float(limits.smallest_normal if limits.minexp == -126 else limits.smallest_subnormal)
