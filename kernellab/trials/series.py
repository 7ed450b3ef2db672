"""Jobs sent to a device's worker, and its failures as the lab's errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.devices import memory
from kernellab.devices.contract import Bytes, Mode
from kernellab.errors import KernelFault, KernelTimeout
from kernellab.trials.arguments import Arguments, Slot
from kernellab.trials.jobs import Failed, Ran, Run, Setup
from kernellab.workers import Worker, WorkerDied, WorkerTimeout, WorkerWasDead

# Devices keep to a timeout themselves. This much more covers loading and copying, before the kill.
GRACE_SECONDS = 20


class NeverStarted(KernelFault):
    """The worker died before it read the job, so another can take it."""


class Series:
    """Runs of one launch. `printed` is what the latest one printed, whether or not it failed."""

    def __init__(
        self, worker: Worker, replace: Callable[[], Worker], setup: Setup, staged: list[Bytes]
    ) -> None:
        self._worker, self._replace, self._staged = worker, replace, staged
        self._setup: Setup | None = setup
        self.printed = ""

    def staged(self, slot: Slot) -> Bytes:
        """An array's bytes: its input before the first run, and then the latest run's result."""
        return self._staged[slot.region][slot.offset : slot.offset + slot.nbytes]

    def outputs(self, arguments: Arguments) -> dict[str, NDArray[Any]]:
        """Copies of the latest run's arrays, by parameter name."""
        return {
            name: np.ndarray(array.values.shape, array.values.dtype, memory.to_host(self.staged(slot)).copy())
            for name, (slot, array) in arguments.arrays.items()
        }

    def run(self, mode: Mode) -> Ran:
        job, self._setup = Run(self._setup, mode), None
        try:
            return self._send(job)
        except NeverStarted:
            if not job.setup:  # the earlier runs' state has gone with it
                raise
            self._worker = self._replace()
            return self._send(job)

    def _send(self, job: Run) -> Ran:
        try:
            return call(self._worker, job, job.mode.timeout)  # type: ignore[no-any-return]
        finally:
            self.printed = self._worker.take_output()


def call(worker: Worker, job: object, timeout: float = 60) -> Any:
    try:
        answer = worker.call(job, timeout + GRACE_SECONDS)
    except WorkerTimeout:
        raise KernelTimeout(f"still running after {timeout:g} s. Look for a loop that never ends.") from None
    except WorkerDied as death:
        hint = " The system may have run out of memory." if "SIGKILL" in str(death) else ""
        kind = NeverStarted if isinstance(death, WorkerWasDead) else KernelFault
        raise kind(f"its worker {death}.{hint} Your arrays are untouched.") from None
    if isinstance(answer, Failed):
        if not answer.healthy:
            worker.kill()
        raise answer.error
    return answer
