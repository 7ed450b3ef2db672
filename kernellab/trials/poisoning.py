"""An output that already holds the answer would pass a kernel that does nothing, so it is spoilt first."""

from __future__ import annotations

import contextlib

import numpy as np

from kernellab.devices import memory
from kernellab.devices.contract import Mode
from kernellab.errors import SourceError
from kernellab.trials.arrays import Array
from kernellab.trials.comparing import poisoned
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
        if name in outputs and not reference.difference(name, inputs[name])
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
