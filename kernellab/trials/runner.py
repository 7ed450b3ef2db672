"""The notebook's side of a device: stages arrays, sends jobs, and replaces the workers that they kill."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from kernellab.compiler.binary import Binary
from kernellab.devices import memory
from kernellab.devices.contract import Bytes, Mode
from kernellab.devices.discovery import OR_USE_THE_CPU, DeviceInfo
from kernellab.errors import KernelFault, KernelTimeout, LaunchError
from kernellab.hardware.gpus import round_up
from kernellab.trials import staging
from kernellab.trials.arguments import Slot
from kernellab.trials.jobs import Attach, Failed, Load, Ran, Run, Setup
from kernellab.trials.launch import Launch, admit
from kernellab.workers import Pool, Recipe, Worker, WorkerDied, WorkerTimeout

# Devices keep to a timeout themselves. This much more covers loading and copying, before the kill.
GRACE_SECONDS = 20
MODULES_PER_WORKER = 200  # workers keep what they load, so they retire after this many


class Runner:
    """One device's pool. It runs one job at a time; other threads wait their turn."""

    def __init__(self, device: DeviceInfo, *, spare: bool = True, wrapper: tuple[str, ...] = ()) -> None:
        self.device = device
        self._host = staging.HostArea()
        self._gpu: Any = None
        self._gpu_handle = b""
        self._can_share = device.kind == "cuda"
        descriptor = self._host.descriptor
        factory = "kernellab.trials.server:Server"
        recipe = Recipe(device.id, factory, (device, descriptor), descriptors=(descriptor,), wrapper=wrapper)
        self._pool = Pool(recipe, spare=spare)
        self._lock = threading.RLock()

    def warm(self) -> None:
        if self._lock.acquire(blocking=False):  # if it is taken, a worker is running already
            try:
                self._pool.warm()
            finally:
                self._lock.release()

    def close(self) -> None:
        """End the workers, and with them any job. A later job starts new ones."""
        self._pool.close()

    def ask(self, job: object) -> Any:
        with self._turn() as worker:
            return call(worker, job)

    @contextlib.contextmanager
    def series(self, launch: Launch, *, repeats: bool = False) -> Iterator[Series]:
        """Stage `launch`'s arguments, and keep the device for runs on them."""
        admit(self.device.limits_for(launch.binary.arch), launch.entry, launch.geometry, launch.cooperative)
        with self._turn() as worker:
            worker, places = self._make_room(worker, launch)
            _load(worker, launch.binary)
            staged = staging.views(places, self._host.data, self._gpu)
            setup = Setup(
                launch.binary.key,
                launch.entry.name,
                launch.geometry,
                launch.arguments.items,
                places,
                self._host.data.size,
                launch.variables,
                repeats,
            )
            series = Series(worker, setup, staged)
            for slot, array in launch.arguments.arrays.values():
                memory.copy(series.staged(slot), array.data)
            yield series

    def initial_variables(self, binary: Binary) -> Mapping[str, bytes]:
        return self.ask(Load(binary))  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Worker]:
        with self._lock:
            worker = self._pool.warm()
            if len(worker.known) > MODULES_PER_WORKER:
                worker.kill()
            yield self._started()
            self._pool.restock()

    def _started(self) -> Worker:
        # A spare may have died while it waited, or found the GPU taken; a new process settles it.
        with contextlib.suppress(Exception):
            (worker := self._pool.warm()).wait_started()
            return worker
        try:
            (worker := self._pool.warm()).wait_started()
        except Exception as error:
            remedy = OR_USE_THE_CPU if self.device.kind == "cuda" else ""
            raise LaunchError(
                f"No worker could start on {self.device}: {error}. Run `python -m kernellab doctor`. {remedy}"
            ) from error
        return worker

    def _make_room(self, worker: Worker, launch: Launch) -> tuple[Worker, tuple[staging.Place, ...]]:
        regions = launch.arguments.regions
        places, host_size, gpu_size = staging.lay_out(regions, use_gpu=self._can_share)
        if gpu_size:
            worker = self._share(worker, gpu_size)
            places, host_size, _ = staging.lay_out(regions, use_gpu=self._can_share)
        self._host.reserve(host_size)
        return worker, places

    def _share(self, worker: Worker, size: int) -> Worker:
        """Give `worker` a GPU area of `size`, or learn that CUDA IPC does not work here."""
        from kernellab.devices.cuda.transfer import export

        if self._gpu is None or size > self._gpu.size:
            if self._gpu_handle.hex() in worker.known:  # memory must outlive whoever has it open
                worker.kill()
                worker = self._started()
            self._gpu = None
            shared = export(self.device.index, round_up(size, 64 * staging.MIB))
            self._gpu, self._gpu_handle = shared or (None, b"")
        if self._gpu_handle.hex() not in worker.known:
            self._can_share = self._gpu is not None and call(worker, Attach(self._gpu_handle, self._gpu.size))
            worker.known.add(self._gpu_handle.hex())
        if not self._can_share:
            self._gpu = None
        return worker


class Series:
    """Runs of one launch. `printed` is what the latest one printed, whether or not it failed."""

    def __init__(self, worker: Worker, setup: Setup, staged: list[Bytes]) -> None:
        self._worker, self._staged = worker, staged
        self._setup: Setup | None = setup
        self.printed = ""

    def staged(self, slot: Slot) -> Bytes:
        """An array's bytes: its input before the first run, and then the latest run's result."""
        return self._staged[slot.region][slot.offset : slot.offset + slot.nbytes]

    def run(self, mode: Mode) -> Ran:
        setup, self._setup = self._setup, None
        try:
            return call(self._worker, Run(setup, mode), mode.timeout)  # type: ignore[no-any-return]
        finally:
            self.printed = self._worker.take_output()


def call(worker: Worker, job: object, timeout: float = 60) -> Any:
    try:
        answer = worker.call(job, timeout + GRACE_SECONDS)
    except WorkerTimeout:
        raise KernelTimeout(f"still running after {timeout:g} s. Look for a loop that never ends.") from None
    except WorkerDied as death:
        hint = " The system may have run out of memory." if "SIGKILL" in str(death) else ""
        raise KernelFault(f"its worker {death}.{hint} Your arrays are untouched.") from None
    if isinstance(answer, Failed):
        if not answer.healthy:
            worker.kill()
        raise answer.error
    return answer


def _load(worker: Worker, binary: Binary) -> None:
    if binary.key not in worker.known:
        call(worker, Load(binary))
        worker.known.add(binary.key)


@cache
def runner_for(device: DeviceInfo) -> Runner:
    """The runner that launches and trials on `device` share."""
    return Runner(device)
