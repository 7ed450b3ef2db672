"""A right result proves nothing about elements that were right from the start. Where that is so, one more
run, with those elements spoilt, shows whether the kernel writes them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.devices import memory
from kernellab.devices.contract import Mode
from kernellab.errors import ArgumentError, SourceError
from kernellab.trials.arrays import Array, float_limits
from kernellab.trials.comparing import Reference, is_exact
from kernellab.trials.criteria import Criteria, Outputs, Watched
from kernellab.trials.launch import Launch
from kernellab.trials.runner import Runner


@dataclass(frozen=True)
class Doubts:
    """About a run that turned `inputs` into `outputs`, and passed."""

    runner: Runner
    launch: Launch
    mode: Mode
    criteria: Criteria
    inputs: Outputs
    outputs: Outputs

    def complaint(self) -> str | None:
        stale = (self._hidden_by_the_answer(name) for name in self._right_from_the_start())
        small = (self._hidden_by_scale(*item) for item in self.criteria.references.items())
        with np.errstate(all="ignore"):
            return next(filter(None, stale), None) or next(filter(None, small), None)

    def _right_from_the_start(self) -> Iterator[str]:
        criteria, seen, asserts = self.criteria, Watched(self.outputs), False
        with contextlib.suppress(AssertionError):  # it has had its say; this is only to see what it reads
            asserts = criteria.check is not None and criteria.check(seen) is None
        for parameter in self.launch.entry.signature.parameters:
            start = self.inputs.get(name := parameter.name)
            if start is None or not start.size or getattr(parameter.type.pointee, "const", False):
                continue
            if name in criteria.references:
                if criteria.references[name].passes(start):
                    yield name
            elif name in seen.seen and self._passes({**self.outputs, name: start}):
                if asserts:
                    self._refuse_a_check_that_cannot_fail(seen.seen)
                yield name

    def _refuse_a_check_that_cannot_fail(self, seen: set[str]) -> None:
        for spoil in (poisoned, np.zeros_like, _marked):
            for name in seen:
                if not self._passes({**self.outputs, name: spoil(self.outputs[name])}):
                    return
        raise ArgumentError("check returned None, and passes any values. Return its verdict, or assert it.")

    def _hidden_by_the_answer(self, name: str) -> str | None:
        start, result = self.inputs[name], self.outputs[name]
        after = self._run_with(name, poison := poisoned(start))
        if not after or self._passes(after):
            return None
        mended = after[name].copy()
        for now, spoilt, first, real in zip(*map(_leaves, (mended, poison, start, result)), strict=True):
            skipped = _bits(now) == _bits(spoilt)
            if (skipped & (_bits(first) != _bits(real))).any():  # a small update, lost on a huge poison
                return None
            now[skipped] = real[skipped]
        if not self._passes({**after, name: mended}):  # the kernel reads it, so its values were an input
            return None
        return (
            f"{self.criteria.complaint(after)}\n{name} already held the answer, which proves nothing, so it "
            "was poisoned and run again. If the kernel may leave it alone, start it further from the answer."
        )

    def _hidden_by_scale(self, name: str, reference: Reference) -> str | None:
        """Small elements pass beside large ones even if the kernel skips them."""
        start, result = self.inputs[name], self.outputs[name]
        if start.dtype.kind == "c" or is_exact(start.dtype) or start.dtype.names:
            return None
        places = reference.lost(result)
        places = places[_bits(result).flat[places] == _bits(start).flat[places]]
        if not reference.exceeds_chance(len(places), result):
            return None
        marked = start.copy()
        _bits(marked).flat[places] = _bits(_marked(start.flat[places]))
        if not (after := self._run_with(name, marked)):
            return None
        places = places[_bits(after[name]).flat[places] == _bits(marked).flat[places]]
        if not reference.exceeds_chance(len(places), result):
            return None
        return (
            f"{len(places):,} of {result.size:,} elements of {name} were never written. The first is "
            f"{reference.place(name, result, places[0])}. If they need not be, give atol=."
        )

    def _run_with(self, name: str, values: NDArray[Any]) -> Outputs | None:
        """None if the kernel cannot take these values, as when they are indices."""
        with contextlib.suppress(SourceError), self.runner.series(self.launch) as series:
            memory.copy(series.staged(self.launch.arguments.arrays[name][0]), Array(values).data)
            series.run(self.mode)
            return series.outputs(self.launch.arguments)
        return None

    def _passes(self, arrays: Outputs) -> bool:
        # A check was written for results. Whatever it makes of other arrays, it did not pass them.
        with contextlib.suppress(Exception):
            references = self.criteria.references.items()
            expected = all(reference.passes(arrays[name]) for name, reference in references)
            return expected and not self.criteria.check_complaint(Watched(arrays))
        return False


def poisoned(array: NDArray[Any]) -> NDArray[Any]:
    """Wrong in every element, but finite: NaN would survive `0 * y`, and slip through `error > limit`."""
    spoilt = array.copy()
    for part in _leaves(spoilt):
        if is_exact(part.dtype):
            part[...] = ~part
        else:
            huge = float(float_limits(part.dtype).max) / 2
            part[...] = np.where(part > 0, -huge, huge)
    return spoilt


def _marked(array: NDArray[Any]) -> NDArray[Any]:
    """With a signalling NaN in each float, which even `+= 0` changes."""
    marked = array.copy()
    for part in _leaves(marked):
        if not is_exact(part.dtype):
            _bits(part)[...] = _bits(np.array(np.inf, part.dtype)) | 1
    return marked


def _leaves(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of its plain numbers: each field, and each half of a complex number."""
    if array.dtype.names:
        return [leaf for field in array.dtype.names for leaf in _leaves(array[field])]
    if array.dtype.kind == "S":
        return [np.atleast_1d(array).view(np.uint8)]
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
