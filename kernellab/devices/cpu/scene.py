"""A launch as Python sees it while the native code is stopped: who is running, and what an address means."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kernellab.compiler.binary import Binary
from kernellab.devices.cpu.memory import AddressSpace
from kernellab.devices.cpu.native import state
from kernellab.devices.cpu.native.state import Allocation, Warp
from kernellab.devices.cpu.ptx.layout import array_start
from kernellab.devices.cpu.workspace import Seat, Workspace


class Named(NamedTuple):
    """An array as the user knows it. `item_size` is 0 if only its bytes are known."""

    name: str
    start: int
    size: int
    item_size: int = 0


def lanes(mask: int) -> list[int]:
    return [lane for lane in range(32) if mask >> lane & 1]


def spell(index: tuple[int, ...], extent: tuple[int, ...]) -> str:
    used = max((at + 1 for at, size in enumerate(extent) if size > 1), default=1)
    return str(index[0]) if used == 1 else str(index[:used])


def source_name(symbol: str) -> str:
    """The last name in a mangled symbol, which for a variable is its own."""
    if "_$_" in symbol:  # NVRTC splits up an array or struct that has only fixed indices
        return f"a part of {source_name(symbol.partition('_$_')[0])}"
    if symbol.startswith("_Z"):
        for found in re.finditer(r"(?=([1-9]\d*)([A-Za-z_]\w*))", symbol):
            name, rest = found[2][: int(found[1])], found[2][int(found[1]) :]
            if len(name) == int(found[1]) and re.fullmatch(r"E?(_\d+|__\d+_)?", rest):
                return name
    return symbol


@dataclass
class Scene:
    binary: Binary
    space: AddressSpace
    workspace: Workspace
    seat: Seat
    first_serial: int
    block_at: Callable[[int], tuple[int, ...]]  # by its turn
    arguments: list[Named] = field(default_factory=list)
    _seats: list[Seat] = field(default_factory=list)

    def add_seat(self, seat: Seat) -> Seat:
        self._seats.append(seat)  # shadows are known by address, so no seat may be freed during the launch
        return seat

    @property
    def crowded(self) -> bool:
        return bool(self._seats)

    @property
    def warp(self) -> Warp:
        return Warp.from_address(self.workspace.machine.warp)

    @property
    def pc(self) -> int:
        return int(self.warp.ip - self.workspace.machine.code)

    def thread(self, serial: int) -> str:
        geometry = self.workspace.geometry
        block, thread = divmod(serial, 1 << state.THREAD_BITS)
        x, y, _ = geometry.block
        turn = (block - self.first_serial) % (1 << 32 - state.THREAD_BITS)
        index = thread % x, thread // x % y, thread // (x * y)
        return f"thread {spell(index, geometry.block)} of block {spell(self.block_at(turn), geometry.grid)}"

    def allocation(self, address: int) -> Allocation | None:
        number, index = address >> state.NUMBER_SHIFT, (address & state.ALL) >> state.ARRAY_SHIFT
        tables = {state.SHARED: self.seat.arrays, state.LOCAL: self.workspace.locals}
        table, at = (tables[number], index) if number in tables else (self.space.table, number)
        return table[at] if at < len(table) and table[at].start else None

    def view(self, address: int, lane: int) -> memoryview:
        """From `address` to the end of its allocation, as this lane sees it. Empty if there is none."""
        allocation, machine = self.allocation(address), self.workspace.machine
        if not allocation:
            return memoryview(b"")
        host, offset = allocation.host, address - allocation.start
        if address >> state.NUMBER_SHIFT == state.LOCAL:
            depth, offset = divmod(offset, 1 << state.DEPTH_SHIFT)
            host += self.warp.local + (depth * 32 + lane) * machine.frame_bytes
            if not 0 <= depth < machine.depth_limit:
                return memoryview(b"")
        if not 0 <= offset < allocation.size:
            return memoryview(b"")
        return memoryview((ctypes.c_char * (allocation.size - offset)).from_address(host + offset)).cast("B")

    def call_area(self, lane: int, deeper: int = 0) -> memoryview:
        place = self.workspace.program.frame_place()
        if place is None:
            return memoryview(b"")
        frame = ctypes.c_uint64.from_address(self.workspace.machine.warp + place + 8 * lane).value
        return self.view(frame + (deeper << state.DEPTH_SHIFT) + array_start(0), lane)

    def name(self, address: int) -> Named | None:
        """The array that an address is in, or has strayed from."""
        allocation, number = self.allocation(address), address >> state.NUMBER_SHIFT
        if not allocation:
            return None
        start, size = allocation.start, allocation.size
        if number == state.SHARED:
            array = self.workspace.program.layout.shared[(address & state.ALL) >> state.ARRAY_SHIFT]
            return Named(source_name(array.name), start, size) if array.name else None
        if number == state.LOCAL:
            return Named("a local array", start | address & ~state.ALL, size)
        if variable := self.space.variables.get(number):
            known = next((v for v in self.binary.variables.values() if v.symbol == variable.name), None)
            return (
                Named(known.name, start, size, known.type.size)
                if known
                else Named(source_name(variable.name), start, size)
            )
        within = [argument for argument in self.arguments if argument.start >> state.NUMBER_SHIFT == number]
        if within:
            return min(within, key=lambda a: max(a.start - address, address - a.start - a.size + 1, 0))
        return Named(
            "memory from malloc" if self.space.is_heap(number) else "the kernel's arguments", start, size
        )
