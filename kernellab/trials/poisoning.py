"""An output that already holds the answer would pass a kernel that does nothing, so it is spoilt first."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.devices import memory
from kernellab.devices.contract import Mode
from kernellab.errors import SourceError
from kernellab.trials.arrays import Array
from kernellab.trials.comparing import is_exact
from kernellab.trials.criteria import Criteria, Outputs, Watched
from kernellab.trials.launch import Launch
from kernellab.trials.runner import Runner
from kernellab.trials.series import Series


def choose(runner: Runner, launch: Launch, criteria: Criteria, inputs: Outputs, mode: Mode) -> Outputs:
    """The arrays to replace, by parameter name."""
    pointees = {parameter.name: parameter.type.pointee for parameter in launch.entry.signature.parameters}
    outputs = [
        name for name, array in inputs.items() if array.size and not getattr(pointees[name], "const", 0)
    ]
    names = [
        name
        for name, reference in criteria.references.items()
        if name in outputs and reference.passes(inputs[name])
    ]
    if criteria.check and _passes(criteria, watched := Watched(inputs)):
        seen = [name for name in outputs if name in watched.seen]
        telling = [
            name for name in seen if not _passes(criteria, Watched({**inputs, name: poisoned(inputs[name])}))
        ]
        # A check may read the inputs too, and those must stay whole.
        written = [n for n in telling if len(telling) > 1 and _is_written(runner, launch, n, inputs, mode)]
        names += written or telling
    return {name: poisoned(inputs[name]) for name in names}


def apply(series: Series, launch: Launch, poison: Outputs) -> None:
    for name, values in poison.items():
        memory.copy(series.staged(launch.arguments.arrays[name][0]), Array(values).data)


def unwritten(
    runner: Runner, launch: Launch, criteria: Criteria, inputs: Outputs, outputs: Outputs, mode: Mode
) -> str | None:
    """Small elements pass beside large ones even if the kernel skips them. A marked run tells."""
    for name, reference in criteria.references.items():
        start, result = inputs[name], outputs[name]
        if start.dtype.kind == "c" or is_exact(start.dtype) or start.dtype.names:
            continue
        places = reference.lost(result)
        places = places[_bits(result)[places] == _bits(start)[places]]
        if not reference.exceeds_chance(len(places), result):
            continue
        # A signalling NaN, which even `+= 0` changes.
        mark = _bits(np.array(np.inf, start.dtype)) | 1
        _bits(marked := start.copy())[places] = mark
        with contextlib.suppress(SourceError), runner.series(launch) as series:
            apply(series, launch, {name: marked})
            series.run(mode)
            after = memory.to_host(series.staged(launch.arguments.arrays[name][0])).view(mark.dtype)
            if reference.exceeds_chance(len(places := places[after[places] == mark]), result):
                return (
                    f"{len(places):,} of {result.size:,} elements of {name} were never written. The first is "
                    f"{reference.place(name, result, places[0])}. If they need not be, give atol=."
                )
    return None


def poisoned(array: NDArray[Any]) -> NDArray[Any]:
    """An array like this one that is wrong in every element."""
    if array.dtype.names:
        spoilt = array.copy()
        for field in array.dtype.names:
            spoilt[field] = poisoned(array[field])
        return spoilt
    if is_exact(array.dtype):
        return np.asarray(~array)
    return np.where(np.isnan(array), np.array(1, array.dtype), np.array(np.nan, array.dtype))


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(-1).view(f"u{array.itemsize}")


def _passes(criteria: Criteria, arrays: Watched) -> bool:
    # The check was written for results. Whatever it makes of other arrays, it did not pass them.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return not criteria.check_complaint(arrays)
    return False


def _is_written(runner: Runner, launch: Launch, name: str, inputs: Outputs, mode: Mode) -> bool:
    with contextlib.suppress(SourceError), runner.series(launch) as series:
        apply(series, launch, {name: poisoned(inputs[name])})
        return launch.arguments.arrays[name][0].region in series.run(mode).changed
    return False
