"""One run of a grid. Python feeds blocks to the native scheduler, and deals with whatever stops it."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kernellab.devices.contract import Mode
from kernellab.devices.cpu import faults
from kernellab.devices.cpu.heat import fuse_hottest
from kernellab.devices.cpu.memory import host_address
from kernellab.devices.cpu.native import scheduler
from kernellab.devices.cpu.native.jit import linker
from kernellab.devices.cpu.native.state import Stop
from kernellab.devices.cpu.scene import Scene
from kernellab.devices.cpu.services import Services
from kernellab.devices.cpu.workspace import Seat

FUEL = 1 << 20  # warp instructions between looks at the clock
BATCH = 4096
LATEST_CLOCK = 2**32 - 2**26  # the race detector's stamps have 32 bits for it


@cache
def native_run() -> Callable[[int], int]:
    address = linker().addresses([scheduler.run.name])[scheduler.run.name]
    return ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64)(address)


class BlockOrder:
    """Which block runs when. Only blocks that a GPU could hold at once change places."""

    def __init__(self, grid: tuple[int, int, int], count: int, resident: int, order: int) -> None:
        self._grid, self.count, self._resident, self._order = grid, count, resident, order

    def indices(self, start: int, stop: int) -> NDArray[np.uint32]:
        x, y, z = self._grid
        if start == 0 and min(stop, self.count) == 1:
            return (
                np.zeros((1, 3), np.uint32) if self.count == 1 or not self._order else self.indices(0, 2)[:1]
            )
        turn = np.arange(start, min(stop, self.count))
        if self._order:
            first = turn - turn % self._resident
            length = np.minimum(self._resident, self.count - first)
            within = (turn - first + self._order // 2 * (length // 3 + 1)) % length
            turn = first + (length - 1 - within if self._order % 2 else within)
        if self.count < x * y * z:
            turn = self._sample(turn, x * y * z)
        return np.stack([turn % x, turn // x % y, turn // (x * y)], axis=1).astype(np.uint32)

    def _sample(self, turn: NDArray[np.int64], total: int) -> NDArray[np.int64]:
        """A block from each equal share of the grid. Even steps could all fall in one column."""
        share, extra = divmod(total, self.count)
        start = turn * share + turn * extra // self.count
        jitter = (turn * 0.6180339887498949 % 1 * share).astype(np.int64)
        return np.where(turn == self.count - 1, total - 1, start + jitter)


class _Stalled:
    """Waiting blocks get their turns there and back, so that a chain of them clears in either direction."""

    def __init__(self) -> None:
        self._ahead: list[Seat] = []
        self._behind: list[Seat] = []

    def __len__(self) -> int:
        return len(self._ahead) + len(self._behind)

    def add(self, seat: Seat) -> None:
        self._behind.append(seat)

    def take(self) -> Seat:
        if not self._ahead:
            self._ahead, self._behind = self._behind, []
        return self._ahead.pop()


def run(scene: Scene, order: BlockOrder, resident: int, mode: Mode) -> None:
    """Blocks run one after another. While one waits for others, more become resident, up to a GPU's limit."""
    workspace, machine = scene.workspace, scene.workspace.machine
    services, step, address = Services(scene), native_run(), ctypes.addressof(machine)
    deadline = time.monotonic() + mode.timeout
    stalled = _Stalled()
    queued = machine.queue = machine.queue_end = 0
    machine.fuel = FUEL
    try:
        while True:
            if machine.queue == machine.queue_end and queued < order.count:
                batch = order.indices(queued, queued + BATCH)
                machine.queue = host_address(batch)
                machine.queue_end, queued = machine.queue + batch.nbytes, queued + len(batch)
            machine.block = ctypes.addressof(scene.seat.block)
            stop = step(address)
            more = machine.queue != machine.queue_end or queued < order.count
            if stop == Stop.IDLE:
                if not more and not stalled:
                    return
                scene.seat = scene.seat if more else stalled.take()
                continue
            if stop == Stop.TICK:
                machine.fuel = FUEL
                fuse_hottest(workspace)
                machine.checking &= machine.clock < LATEST_CLOCK
            elif stop == Stop.SERVICE:
                services.serve()
            elif stop != Stop.STALLED:
                raise faults.explain(scene, Stop(stop))
            if time.monotonic() > deadline:
                raise faults.timeout(scene, mode.timeout, order.count, crowded=bool(stalled) and more)
            if stop == Stop.STALLED:
                stalled.add(scene.seat)
                scene.seat = (
                    scene.add_seat(Seat(workspace)) if more and len(stalled) < resident else stalled.take()
                )
    finally:
        services.flush()
