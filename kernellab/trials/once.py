"""One isolated run, whose results reach the caller's arrays whole or not at all."""

from __future__ import annotations

import contextlib
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from kernellab.devices import memory
from kernellab.devices.contract import Mode, Report
from kernellab.errors import KernelFault, LaunchError, RaceWarning, SourceError, UnsupportedError
from kernellab.trials.jobs import Ran
from kernellab.trials.launch import Launch
from kernellab.trials.runner import Runner
from kernellab.trials.series import Series
from kernellab.trials.tracing import trace_fault
from kernellab.trials.values import POINTERS_CANNOT_CROSS


@contextlib.contextmanager
def explained(runner: Runner, launch: Launch) -> Iterator[None]:
    """Give a device's errors the kernel's name and source line."""
    try:
        yield
    except SourceError as error:
        if isinstance(error, KernelFault) and runner.device.kind == "cuda":
            error = trace_fault(runner.device, launch, error)
        raise type(error)(launch.locate(str(error), error.line), error.line) from None
    except LaunchError as error:
        raise LaunchError(launch.locate(str(error), None)) from error.__cause__


def run_once(
    runner: Runner, launch: Launch, timeout: float, keep: Callable[[Mapping[str, bytes]], None]
) -> None:
    """`keep` is given the variables that changed, by symbol, along with the arrays."""
    with explained(runner, launch), runner.series(launch) as series:
        ran = _run_aloud(series, Mode(timeout=timeout, cooperative=launch.cooperative))
        for race in ran.report.races:  # first, since a warning may be set to raise
            warnings.warn(launch.locate(race.message, race.line), RaceWarning, stacklevel=4)
        _check_results_can_return(launch, series, ran)
        with _uninterrupted():
            for slot, array in launch.arguments.arrays.values():
                if slot.region in ran.changed and array.writable:
                    memory.copy(array.data, series.staged(slot))
                    array.mark_changed()
            keep(ran.variables)


def run_for_report(runner: Runner, launch: Launch, mode: Mode) -> Report:
    """Run on private copies, for the device's report alone."""
    with explained(runner, launch), runner.series(launch) as series:
        return series.run(mode).report


def _run_aloud(series: Series, mode: Mode) -> Ran:
    try:
        return series.run(mode)
    finally:
        if series.printed:
            print(series.printed, end="", flush=True)


def _check_results_can_return(launch: Launch, series: Series, ran: Ran) -> None:
    arrays = launch.arguments.arrays
    writable = {slot.region for slot, array in arrays.values() if array.writable}
    for name, (slot, array) in arrays.items():
        if slot.region in ran.changed - writable and not np.array_equal(array.data, series.staged(slot)):
            raise KernelFault(f"cast away const and wrote to {name}, which is read-only. Pass a .copy().")
    for variable in launch.binary.variables.values() if ran.variables else ():
        if variable.symbol in ran.variables and (variable.type.pointee or variable.type.holds_pointer):
            raise UnsupportedError(
                f"left a pointer in `{variable.name}` for a later launch, {POINTERS_CANNOT_CROSS}"
            )


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold an interrupt back until the block has ended."""
    if threading.current_thread() is not threading.main_thread():  # only the main thread is interrupted
        yield
        return
    held = []
    previous = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if held:
            signal.raise_signal(signal.SIGINT)
