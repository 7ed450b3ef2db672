"""Gives every variable that a kernel uses an address."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kernellab.devices.cpu.native.state import ARRAY_SHIFT, MAX_ARRAYS
from kernellab.devices.cpu.ptx.syntax import (
    Address,
    Constant,
    Function,
    Register,
    Statement,
    Symbol,
    Variable,
    unsupported,
)
from kernellab.hardware.gpus import round_up

LINK_BYTES = 16  # a frame starts with the number of the call to return to


class Array(NamedTuple):
    """A shared or local array. `offset` is its place in the block's memory or the thread's frame."""

    name: str
    offset: int
    size: int


def array_start(index: int, offset: int = 0) -> int:
    """Arrays lie far apart, and unevenly, so that no round overrun of one lands in another."""
    return (index << ARRAY_SHIFT) + (3 << ARRAY_SHIFT - 3) + index * 0x3A400 % (1 << 20) + offset % 1024


def packed(variables: list[Variable], start: int = 0, alignment: int = 1) -> tuple[dict[Variable, int], int]:
    offsets = {}
    for variable in variables:
        offsets[variable] = start = round_up(start, max(variable.alignment, alignment))
        start += variable.size
    return offsets, start


def call_area(variables: list[Variable]) -> tuple[dict[Variable, int], int]:
    """Where a call's results and then its arguments lie in the callee's frame."""
    return packed(variables, LINK_BYTES, 16)


class Layout:
    """Shared array 0 is the dynamic one, and local array 0 is the call area. Both get their size later."""

    def __init__(self, address_of: Callable[[Variable | str], int]) -> None:
        self._address_of = address_of
        self.shared, self.local = [Array("", 0, 0)], [Array("", 0, 0)]
        self.shared_bytes = self.frame_bytes = self.call_bytes = 0
        self._shared: dict[Variable, int] = {}

    def address(self, symbol: Symbol) -> int:
        target = symbol.target
        if isinstance(target, str) or target.space != "shared":
            return self._address_of(target) + symbol.offset
        if not target.size:
            self.shared[0] = Array(target.name, 0, 0)
            return array_start(0) + symbol.offset
        if target not in self._shared:
            # ptxas chooses its own order, so an array that happens to be aligned there must be so here.
            offset = round_up(self.shared_bytes, max(target.alignment, 16))
            self.shared_bytes = offset + target.size
            self._shared[target] = _add(self.shared, Array(target.name, offset, target.size))
        return self._shared[target] + symbol.offset

    def add_local(self, offset: int, size: int, name: str = "") -> int:
        self.frame_bytes = max(self.frame_bytes, round_up(offset + size, 64))
        return _add(self.local, Array(name, offset, size))


def _add(arrays: list[Array], array: Array) -> int:
    if len(arrays) == MAX_ARRAYS:
        raise unsupported(f"over {MAX_ARRAYS} shared or local arrays", 0)
    arrays.append(array)
    return array_start(len(arrays) - 1, array.offset)


def depot_parts(function: Function) -> list[int] | None:
    """Where each local array starts in the one block, the depot, into which NVRTC puts them all.

    It takes each array's address by adding to `%SP` or `%SPL`. If those are used in any other way, as in a
    debug build, the parts cannot be told apart.
    """
    starts = {0}
    for statement in function.body:
        if not isinstance(statement, Statement):
            continue
        terms = [term.base if isinstance(term, Address) else term for o in statement.operands for term in o]
        if any(map(is_stack_pointer, terms)) and not is_stack_pointer(statement.operands[0][0]):
            if statement.opcode != "add.u64" or not isinstance(terms[2], Constant):
                return None
            starts.add(terms[2].value)
    return sorted(starts)


def is_stack_pointer(term: object) -> bool:
    return isinstance(term, Register) and term.name in ("%SP", "%SPL")
