"""A module's address space: its variables, a launch's arguments, and the heap."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from kernellab.devices.contract import ALIGNMENT, Bytes
from kernellab.devices.cpu.native.state import FIRST_FREE, FUNCTIONS, NUMBER_SHIFT, Allocation
from kernellab.devices.cpu.ptx.reader import Ptx
from kernellab.devices.cpu.ptx.syntax import Constant, Symbol, Variable

MAX_ARGUMENTS = 4096
HEAP_BYTES = 8 << 20  # a GPU's default
HEAP_PIECES = 1 << 17
Record = TypeVar("Record", bound=ctypes.Structure)


def zeros(size: int, *, dense: bool = False) -> Bytes:
    """Aligned memory that costs nothing until it is touched. It is `dense` if most of it will be."""
    if size < 1 << 16:
        spare = np.zeros(size + ALIGNMENT, np.uint8)
        return spare[-host_address(spare) % ALIGNMENT :][:size]
    try:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    if dense and size > 8 << 20:
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def records(layout: type[Record], count: int) -> ctypes.Array[Record]:
    return (layout * count).from_buffer(zeros(ctypes.sizeof(layout) * count))  # type: ignore[arg-type]


def host_address(data: np.ndarray) -> int:
    return int(data.__array_interface__["data"][0])


def device_address(number: int) -> int:
    return number << NUMBER_SHIFT | 1 << NUMBER_SHIFT - 1


@dataclass(eq=False)
class CpuBuffer:
    data: Bytes


class AddressSpace:
    """Variables keep their addresses from process to process, so a stored pointer to one stays good."""

    def __init__(self, ptx: Ptx) -> None:
        self._ptx = ptx
        self._functions = {name: at for at, name in enumerate(sorted(ptx.declared))}
        first = FIRST_FREE + 2 * MAX_ARGUMENTS
        self._numbers = {
            v: first + 2 * at + (v.space == "const") for at, v in enumerate(ptx.variables.values())
        }
        self._heap_start = first + 2 * len(self._numbers)
        self.table = records(Allocation, self._heap_start + 2 * HEAP_PIECES)
        self.variables: dict[int, Variable] = {}
        self.data: dict[int, Bytes] = {}
        self._pieces_made = self._heap_used = 0

    def bind(self, number: int, data: Bytes, *, writable: bool = True, watched: bool = True) -> int:
        """Make `data` an allocation, and give its device address. Reads of an unwatched one go unrecorded."""
        host = host_address(data)
        start = device_address(number) + host % ALIGNMENT
        self.table[number] = Allocation(
            start, host, data.size, data.size * writable, grain=31, watched=watched
        )
        self.data[number] = data
        return start

    def unbind(self, number: int) -> None:
        self.table[number] = Allocation()
        del self.data[number]

    def address_of(self, target: Variable | str) -> int:
        if isinstance(target, str):
            return device_address(FUNCTIONS) + 16 * self._functions[target]
        number = self._numbers[target]
        if number not in self.variables:
            self.variables[number] = target
            self.bind(number, zeros(target.size), writable=target.space != "const")
            contents = b"".join(self._bytes(item, target.item_size) for item in self._ptx.contents(target))
            self.data[number][: len(contents)] = np.frombuffer(contents, np.uint8)
        return device_address(number)

    def _bytes(self, item: Constant | Symbol | tuple[Symbol, int], size: int) -> bytes:
        if isinstance(item, Constant):
            return item.value.to_bytes(8, "little")[:size]
        symbol, byte = (item, 0) if isinstance(item, Symbol) else item
        return (self.address_of(symbol.target) + symbol.offset).to_bytes(8, "little")[byte : byte + size]

    def variable(self, symbol: str) -> Bytes:
        return self.data[self.address_of(self._ptx.variables[symbol]) >> NUMBER_SHIFT]

    def is_heap(self, number: int) -> bool:
        return self._heap_start <= number < self._heap_start + 2 * min(self._pieces_made, HEAP_PIECES)

    def malloc(self, size: int) -> int:
        """Numbers are used in turn, so that a pointer to freed memory stays bad for as long as can be."""
        if self._heap_used + max(size, 80) > HEAP_BYTES:
            return 0
        while (number := self._heap_start + 2 * (self._pieces_made % HEAP_PIECES)) in self.data:
            self._pieces_made += 1
        self._pieces_made += 1
        self._heap_used += max(size, 80)
        return self.bind(number, zeros(size), watched=False)

    def free(self, address: int) -> bool:
        number = address >> NUMBER_SHIFT
        if not (self.is_heap(number) and number in self.data and address == device_address(number)):
            return False
        self._heap_used -= max(self.data[number].size, 80)
        self.unbind(number)
        return True
