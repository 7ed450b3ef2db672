"""The memory in which one kernel runs with one geometry. It is kept for the next such launch."""

from __future__ import annotations

import ctypes

import numpy as np

from kernellab.devices.contract import Bytes
from kernellab.devices.cpu.memory import device_address, host_address, records, zeros
from kernellab.devices.cpu.native import state
from kernellab.devices.cpu.native.state import (
    Allocation,
    Block,
    Cell,
    Copy,
    DeferredRead,
    Hazard,
    Machine,
    Tally,
    Warp,
)
from kernellab.devices.cpu.ptx.layout import array_start
from kernellab.devices.cpu.ptx.program import Program
from kernellab.devices.cpu.ptx.syntax import unsupported
from kernellab.hardware.gpus import WARP, Geometry, Gpu, cdiv, round_up

MAX_CELLS = 1 << 25  # of one allocation: a gibibyte of shadow, for 128 MiB of floats


class Seat:
    """Room for one resident block: its warps, and its shared and local memory."""

    def __init__(self, workspace: Workspace) -> None:
        program, machine, layout = workspace.program, workspace.machine, workspace.program.layout
        self._warps = zeros(workspace.image.size)
        self._warps[:] = workspace.image.ravel()
        self._shared = zeros(machine.shared_bytes + 256)  # wide reads may pass the end
        stack = machine.depth_limit * WARP * machine.frame_bytes
        self._local = zeros(machine.warp_count * stack)
        queue = ctypes.sizeof(Copy) * state.COPIES_IN_FLIGHT * any(site.in_flight for site in program.sites)
        self._copies = zeros(machine.warp_count * queue)
        self.warps = [
            Warp.from_address(host_address(self._warps) + at * program.warp_bytes)
            for at in range(machine.warp_count)
        ]
        for at, warp in enumerate(self.warps):
            warp.local = host_address(self._local) + at * stack
            warp.copies = host_address(self._copies) + at * queue
            warp.present = (1 << min(WARP, workspace.geometry.threads - at * WARP)) - 1
        self.arrays = records(Allocation, len(layout.shared))
        for index, (_, offset, size) in enumerate(layout.shared):
            start = state.SHARED << state.NUMBER_SHIFT | array_start(index, offset)
            if index == 0:
                offset, size = round_up(layout.shared_bytes, 16), workspace.geometry.shared_mem
            self.arrays[index] = Allocation(
                start, host_address(self._shared) + offset, size, size, grain=31, shared=1
            )
        self.block = Block(
            host_address(self._warps), ctypes.addressof(self.arrays), host_address(self._shared)
        )


class Workspace:
    def __init__(self, program: Program, geometry: Geometry, gpu: Gpu) -> None:
        self.program, self.geometry, layout = program, geometry, program.layout
        [self.machine] = self._machines = records(Machine, 1)
        machine = self.machine
        self.tallies = records(Tally, len(program.blocks))
        self.hazards = records(Hazard, state.MAX_HAZARDS)
        self._journal = records(DeferredRead, state.JOURNAL_LENGTH)
        self.locals = records(Allocation, len(layout.local))
        for index, (_, offset, size) in enumerate(layout.local):
            start = state.LOCAL << state.NUMBER_SHIFT | array_start(index, offset)
            offset, size = (offset + layout.call_bytes, size) if index else (0, layout.call_bytes)
            self.locals[index] = Allocation(start, offset, size, size)
        self._refine = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint32)(
            shadows := Shadows()
        )
        self.shadows = shadows

        machine.code, machine.tags, machine.entry = (
            host_address(program.code),
            host_address(program.tags),
            program.entry,
        )
        machine.tallies, machine.hazards = ctypes.addressof(self.tallies), ctypes.addressof(self.hazards)
        machine.journal, machine.locals = ctypes.addressof(self._journal), ctypes.addressof(self.locals)
        machine.refine = ctypes.cast(self._refine, ctypes.c_void_p).value
        machine.warp_count, machine.warp_bytes = cdiv(geometry.threads, WARP), program.warp_bytes
        machine.array_count, machine.local_count = len(layout.shared), len(layout.local)
        machine.shared_bytes = round_up(layout.shared_bytes, 16) + geometry.shared_mem
        machine.frame_bytes, machine.depth_limit = (
            layout.call_bytes + layout.frame_bytes,
            program.kernel.depth_limit,
        )

        self.image = np.tile(program.constants(), (machine.warp_count, 1))
        for special, line in program.specials.items():
            place = program.places[special]
            self.image[:, place : place + 4 * WARP].view(np.uint32)[:] = self._special(
                special.name, gpu, line
            )
        self.seat = Seat(self)

    def _special(self, name: str, gpu: Gpu, line: int) -> np.ndarray | int:
        geometry = self.geometry
        thread = np.arange(self.machine.warp_count * WARP).reshape(-1, WARP)
        lane, (x, y, _) = thread % WARP, geometry.block
        below, own = (1 << lane) - 1, 1 << lane
        grid_sync = divmod(device_address(state.GRID_SYNC), 1 << 32)
        values: dict[str, np.ndarray | int] = {
            "tid.x": thread % x,
            "tid.y": thread // x % y,
            "tid.z": thread // (x * y),
            **{f"ntid.{axis}": size for axis, size in zip("xyz", geometry.block, strict=True)},
            **{f"nctaid.{axis}": size for axis, size in zip("xyz", geometry.grid, strict=True)},
            "laneid": lane,
            "warpid": thread // WARP,
            "nwarpid": gpu.threads_per_sm // WARP,
            "smid": 0,
            "nsmid": gpu.sm_count,
            "gridid": 1,
            "lanemask_eq": own,
            "lanemask_lt": below,
            "lanemask_le": below | own,
            "lanemask_gt": state.ALL ^ (below | own),
            "lanemask_ge": state.ALL ^ below,
            "dynamic_smem_size": geometry.shared_mem,
            "total_smem_size": self.machine.shared_bytes,
            "envreg1": grid_sync[0],  # where the driver leaves the grid's barrier
            "envreg2": grid_sync[1],
        }
        if name not in values:
            raise unsupported(f"%{name}", line)
        return values[name]


class Shadows:
    """The race detector's cells. It calls this when an access is finer than an allocation's cells are."""

    def __init__(self) -> None:
        self._cells: dict[int, Bytes] = {}
        self._passing: set[int] = set()

    def __call__(self, address: int, size: int) -> int:
        allocation = Allocation.from_address(address)
        grain, cell = min(size, 4).bit_length() - 1, ctypes.sizeof(Cell)
        count = min(cdiv(allocation.size, 4) << 2 - grain, MAX_CELLS)
        try:
            cells = zeros((count + 32) * cell, dense=True)
        except MemoryError:  # the kernel can still run
            allocation.grain = allocation.shadowed = 0
            return 0
        if allocation.shadow:
            split = cells[: count * cell].reshape(-1, 1 << allocation.grain - grain, cell)
            split[:] = self._cells[address].reshape(-1, 1, cell)[: len(split)]
        self._cells[address] = cells
        allocation.shadow, allocation.shadowed, allocation.grain = host_address(cells), count << grain, grain
        if not allocation.shared:
            self._passing.add(address)
        return 0

    def drop_global(self) -> None:
        for address in self._passing:
            allocation = Allocation.from_address(address)
            allocation.shadow, allocation.grain = 0, 31
            del self._cells[address]
        self._passing.clear()
