"""A launch's arguments, checked against the signature and grouped by the memory that they share."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernellab.compiler.binary import Parameter, Signature
from kernellab.devices import memory
from kernellab.devices.contract import ALIGNMENT
from kernellab.errors import ArgumentError
from kernellab.trials import values
from kernellab.trials.arrays import Array, as_array

NULL = bytes(8)
# The host allocator promises this much. Anything finer would make counted sectors vary by luck.
HOST_ALIGNMENT = 16


class Region(NamedTuple):
    """Memory that one or more overlapping arrays cover."""

    size: int
    skew: int  # its address modulo the device's alignment
    on_gpu: bool


class Slot(NamedTuple):
    """Where one array lies."""

    region: int
    offset: int
    nbytes: int
    itemsize: int


@dataclass(frozen=True)
class Arguments:
    items: tuple[bytes | Slot, ...]  # one for each parameter
    regions: tuple[Region, ...]
    arrays: Mapping[str, tuple[Slot, Array]]  # by parameter name

    @property
    def digest(self) -> str:
        contents = [array.digest for _, array in self.arrays.values()]
        return hashlib.sha256(repr((self.items, self.regions, contents)).encode()).hexdigest()


def check_tuple(kernel: str, args: object) -> Sequence[object]:
    if not isinstance(args, tuple | list):
        raise ArgumentError(
            f"args must be a tuple, but is {values.describe(args)}. "
            f"Call {kernel}(grid, block, (a, b, ...)); a single argument is written (a,)."
        )
    return args


def check_count(signature: Signature, args: object) -> None:
    args = check_tuple(signature.name, args)
    if len(args) != len(signature.parameters):
        raise ArgumentError(
            f"{signature} takes {len(signature.parameters)} arguments, but was given {len(args)}."
        )


def convert(signature: Signature, parameter: Parameter, value: object, *, isolated: bool = True) -> Any:
    """An `Array` or None for a pointer, else a NumPy value of the parameter's own type."""
    ctype, pointee = parameter.type, parameter.type.pointee
    try:
        if pointee and value is None:
            return None
        if isolated and (ctype.holds_pointer or (pointee and (pointee.pointee or pointee.holds_pointer))):
            raise ArgumentError(f"holds pointers, {values.POINTERS_CANNOT_CROSS}")
        if not pointee:
            return values.by_value(ctype, value)
        array = as_array(value)
        if not array:
            raise ArgumentError(
                f"takes a NumPy, CuPy or torch array, but was given {values.describe(value)}."
            )
        values.check_array(pointee, array)
        return array
    except ArgumentError as error:
        raise ArgumentError(f"{signature.name}: parameter `{parameter}` {error}") from None


def bind(signature: Signature, args: Sequence[object]) -> Arguments:
    check_count(signature, args)
    given = {p.name: convert(signature, p, arg) for p, arg in zip(signature.parameters, args, strict=True)}
    arrays = {name: value for name, value in given.items() if isinstance(value, Array)}
    regions, slots = _group(arrays)
    items = (slots.get(name) or (NULL if value is None else value.tobytes()) for name, value in given.items())
    return Arguments(tuple(items), regions, {name: (slots[name], array) for name, array in arrays.items()})


def _group(arrays: Mapping[str, Array]) -> tuple[tuple[Region, ...], dict[str, Slot]]:
    """Merge overlapping arrays. Regions are numbered by first use, so that addresses leave no trace."""
    spans = sorted((memory.address(a.values), a.values.nbytes, name) for name, a in arrays.items())
    starts: dict[str, int] = {}
    ends: dict[int, int] = {}
    start = end = 0
    for address, nbytes, name in spans:
        if address >= end:
            start = address
        end = ends[start] = max(end, address + nbytes)
        starts[name] = start

    addresses = {name: address for address, _, name in spans}
    regions: dict[int, Region] = {}
    slots = {}
    for name, array in arrays.items():
        start, on_gpu = starts[name], not memory.on_host(array.values)
        skew = start % (ALIGNMENT if on_gpu else HOST_ALIGNMENT)
        regions.setdefault(start, Region(ends[start] - start, skew, on_gpu))
        number = list(regions).index(start)
        slots[name] = Slot(number, addresses[name] - start, array.values.nbytes, array.values.itemsize)
    return tuple(regions.values()), slots
