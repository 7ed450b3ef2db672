"""Everything that one run of a kernel depends on."""

from __future__ import annotations

import hashlib
import numbers
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kernellab.compiler.binary import Binary, Entry
from kernellab.errors import ArgumentError, LaunchError
from kernellab.hardware.gpus import Dim3, Geometry, Gpu, check_limits
from kernellab.hardware.occupancy import occupancy
from kernellab.trials.arguments import Arguments

Dims = int | Sequence[int]


@dataclass(frozen=True)
class Launch:
    binary: Binary
    entry: Entry
    geometry: Geometry
    arguments: Arguments
    variables: Mapping[str, bytes]  # by symbol; the others start as the source says
    cooperative: bool = False

    @property
    def digest(self) -> str:
        """Of all but the binary."""
        parts = (self.geometry, self.arguments.digest, sorted(self.variables.items()), self.cooperative)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def locate(self, message: str, line: int | None) -> str:
        """`message` with the kernel's name and the line that it is about."""
        lines = self.binary.source.split("\n")
        if not line or line > len(lines):
            return f"{self.entry.name}: {message}"
        return f"{self.entry.name}, line {line}: {message}\n    {lines[line - 1].strip()}"


def as_geometry(grid: Dims, block: Dims, shared_mem: int = 0) -> Geometry:
    geometry = Geometry(
        _dimensions("grid", grid), _dimensions("block", block), _whole("shared_mem", shared_mem)
    )
    if not geometry.threads:
        raise LaunchError(f"block is {block}, which has no threads.")
    return geometry


def admit(gpu: Gpu, entry: Entry, geometry: Geometry, cooperative: bool) -> None:
    """Raise `LaunchError` for a launch that `gpu` would refuse, or that CuPy would quietly shrink."""
    check_limits(gpu, entry, geometry)
    if cooperative:
        most = (
            gpu.sm_count
            * occupancy(gpu, entry.resources, geometry.threads, geometry.shared_mem).blocks_per_sm
        )
        if geometry.blocks > most:
            raise LaunchError(
                f"A cooperative grid must fit the GPU all at once, which allows {most} of these blocks, not "
                f"{geometry.blocks}. Use fewer blocks, with a loop over the grid."
            )


@lru_cache(256)
def syncs_grid(ptx: str, symbol: str) -> bool:
    """Whether the kernel reads the registers in which a cooperative launch passes its grid barrier."""
    return "%envreg" in ptx.partition(f".entry {symbol}(")[2].partition("\n}")[0]


def as_timeout(timeout: object) -> float:
    if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise ArgumentError(f"timeout is {timeout!r}. Give a positive number of seconds.")
    return float(timeout)


def _dimensions(what: str, given: Any) -> Dim3:
    sizes = given if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{what} has {len(sizes)} dimensions. Give one, two or three.")
    x, y, z, *_ = (*(_whole(what, size) for size in sizes), 1, 1)
    return x, y, z


def _whole(what: str, given: Any) -> int:
    try:
        size = operator.index(given)
    except TypeError:
        hint = " To divide and round up, use kl.cdiv(n, size)." if isinstance(given, float) else ""
        raise ArgumentError(f"{what} takes integers, but was given {given!r:.40}.{hint}") from None
    if size < 0:
        raise LaunchError(f"{what} cannot be negative, but was given {size}.")
    return size
