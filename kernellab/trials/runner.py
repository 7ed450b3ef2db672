"""The notebook's side of a device: stages arrays, sends jobs, and replaces the workers that they kill."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, TypeVar

from kernellab.compiler.binary import Binary
from kernellab.devices import memory
from kernellab.devices.discovery import OR_USE_THE_CPU, DeviceInfo
from kernellab.errors import LaunchError
from kernellab.hardware.gpus import round_up
from kernellab.trials import staging
from kernellab.trials.jobs import Attach, Load, Setup
from kernellab.trials.launch import Launch, admit
from kernellab.trials.series import NeverStarted, Series, call
from kernellab.workers import Pool, Recipe, Worker

T = TypeVar("T")
Places = tuple[staging.Place, ...]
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
        self._taken = False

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
        with self._turn() as runner:
            return runner._with_a_live_worker(lambda worker: call(worker, job))

    def initial_variables(self, binary: Binary) -> Mapping[str, bytes]:
        return self.ask(Load(binary))  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def series(self, launch: Launch, *, repeats: bool = False) -> Iterator[Series]:
        """Stage `launch`'s arguments, and keep the device for runs on them."""
        admit(self.device.limits_for(launch.binary.arch), launch.entry, launch.geometry, launch.cooperative)
        with self._turn() as runner:
            yield runner._stage(launch, repeats)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Runner]:
        with self._lock:
            if self._taken:  # by this thread: a trial's `check` is launching a kernel of its own
                with self._understudy._turn() as runner:
                    yield runner
                return
            self._taken = True
            try:
                if len((worker := self._pool.warm()).known) > MODULES_PER_WORKER:
                    worker.kill()
                yield self
            finally:
                self._taken = False
                self._pool.restock()

    @cached_property
    def _understudy(self) -> Runner:
        return Runner(self.device, spare=False)

    def _stage(self, launch: Launch, repeats: bool) -> Series:
        def equip() -> tuple[Worker, Places]:
            return self._with_a_live_worker(lambda worker: self._equip(worker, launch))

        worker, places = equip()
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
        series = Series(worker, lambda: equip()[0], setup, staging.views(places, self._host.data, self._gpu))
        for slot, array in launch.arguments.arrays.values():
            memory.copy(series.staged(slot), array.data)
        return series

    def _with_a_live_worker(self, work: Callable[[Worker], T]) -> T:
        for _ in ("the worker on duty", "its spare"):
            with contextlib.suppress(NeverStarted):
                return work(self._started())
        return work(self._started())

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

    def _equip(self, worker: Worker, launch: Launch) -> tuple[Worker, Places]:
        """A worker that has the launch's binary, and room for its arrays."""
        regions = launch.arguments.regions
        places, host_size, gpu_size = staging.lay_out(regions, use_gpu=self._can_share)
        if gpu_size:
            worker = self._share(worker, gpu_size)
            places, host_size, _ = staging.lay_out(regions, use_gpu=self._can_share)
        self._host.reserve(host_size)
        if launch.binary.key not in worker.known:
            call(worker, Load(launch.binary))
            worker.known.add(launch.binary.key)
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


@cache
def runner_for(device: DeviceInfo) -> Runner:
    """The runner that launches and trials on `device` share."""
    return Runner(device)


os.register_at_fork(after_in_child=runner_for.cache_clear)  # a fork must not share its parent's staging area
