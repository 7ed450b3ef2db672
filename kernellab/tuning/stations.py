"""Where trials run. A station is one device with its workers, and takes one trial at a time."""

from __future__ import annotations

import contextvars
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from kernellab.devices import discovery
from kernellab.devices.discovery import DeviceInfo
from kernellab.errors import ArgumentError
from kernellab.trials import Runner, runner_for
from kernellab.tuning.jobs import Job, Measured, measure

T = TypeVar("T")
POLL_SECONDS = 0.05


class Station(Protocol):
    def measure(self, job: Job) -> Measured: ...


class Stations(Protocol):
    """`count` stations, all of them like `device`."""

    device: DeviceInfo
    count: int

    def submit(self, work: Callable[[Station], T]) -> Future[T]:
        """Give `work` the next free station."""

    def close(self) -> None:
        """End the trials that are running. They have no outcome."""


def finished(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


class _Local:
    def __init__(self, runner: Runner, closed: threading.Event) -> None:
        self.runner, self._closed = runner, closed

    def measure(self, job: Job) -> Measured:
        measured = measure(self.runner, job)
        if self._closed.is_set():  # its worker was killed, which is no fault of the kernel's
            raise CancelledError
        return measured


class LocalStations:
    """This machine's devices. A single one runs in the caller's thread, and so does the user's `check`."""

    def __init__(self, names: Iterable[str] | None) -> None:
        devices = _choose(names)
        self.device, self.count = devices[0], len(devices)
        self._closed = threading.Event()
        # A device that is named again gets workers of its own.
        self._extra = [Runner(device) for at, device in enumerate(devices) if device in devices[:at]]
        self._runners = [*map(runner_for, dict.fromkeys(devices)), *self._extra]
        self._idle: queue.SimpleQueue[_Local] = queue.SimpleQueue()
        self._busy: set[Runner] = set()
        for runner in self._runners:
            runner.warm()
            self._idle.put(_Local(runner, self._closed))
        self._threads = ThreadPoolExecutor(self.count, "kernellab trials")

    def submit(self, work: Callable[[Station], T]) -> Future[T]:
        if self.count == 1:
            return finished(self._run(work))
        return self._threads.submit(contextvars.copy_context().run, self._run, work)

    def _run(self, work: Callable[[Station], T]) -> T:
        station = self._idle.get()
        self._busy.add(station.runner)
        try:
            if self._closed.is_set():
                raise CancelledError
            return work(station)
        finally:
            self._busy.discard(station.runner)
            self._idle.put(station)

    def close(self) -> None:
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        while busy := list(self._busy):  # a trial may start another worker before it notices
            for runner in busy:
                runner.close()
            time.sleep(POLL_SECONDS)
        for runner in self._extra:
            runner.close()


def _choose(names: Iterable[str] | None) -> Sequence[DeviceInfo]:
    current = discovery.device()
    if names is None:
        others = discovery.gpus() if current.kind == "cuda" else ()
        return [current, *(gpu for gpu in others if gpu.limits == current.limits and gpu != current)]
    devices = [discovery.find(name) for name in ([names] if isinstance(names, str) else names)]
    if len({(device.name, device.limits) for device in devices}) != 1:
        raise ArgumentError(f'devices is {names!r}. Name devices of one model, as in ["cuda:0", "cuda:1"].')
    # Two trials on one GPU would spoil each other's times.
    return devices if devices[0].kind == "cpu" else list(dict.fromkeys(devices))
