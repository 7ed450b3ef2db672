"""One named GPU per architecture, and the limits that it puts on a launch."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from kernellab.compiler.binary import Entry
from kernellab.errors import LaunchError, UnsupportedError

Dim3 = tuple[int, int, int]
KIB = 1024
WARP = 32
MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
REGISTERS_PER_SM = 65536


class Geometry(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_mem: int = 0

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: str
    sm_count: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    clock_mhz: int
    memory_gb_per_s: int
    l2_bytes: int
    fp32_lanes: int  # per SM
    fp64_lanes: int

    @property
    def reserved_shared(self) -> int:
        """Shared memory that the system keeps in each block, from sm_80 on."""
        return 0 if self.arch == "sm_75" else KIB

    @property
    def shared_per_block(self) -> int:
        return self.shared_per_sm - self.reserved_shared


GPUS = {
    gpu.arch: gpu
    for gpu in (
        Gpu("Tesla T4", "sm_75", 40, 1024, 16, 64 * KIB, 1590, 320, 4 << 20, 64, 2),
        Gpu("A100", "sm_80", 108, 2048, 32, 164 * KIB, 1410, 1555, 40 << 20, 64, 32),
        Gpu("RTX 3090", "sm_86", 82, 1536, 16, 100 * KIB, 1695, 936, 6 << 20, 128, 2),
        Gpu("Jetson AGX Orin", "sm_87", 16, 1536, 16, 164 * KIB, 1300, 205, 4 << 20, 128, 2),
        Gpu("RTX 4090", "sm_89", 128, 1536, 24, 100 * KIB, 2520, 1008, 72 << 20, 128, 2),
        Gpu("H100", "sm_90", 132, 2048, 32, 228 * KIB, 1980, 3350, 50 << 20, 128, 64),
        Gpu("B200", "sm_100", 148, 2048, 32, 228 * KIB, 1965, 8000, 126 << 20, 128, 64),
        Gpu("B300", "sm_103", 148, 2048, 32, 228 * KIB, 2032, 8000, 126 << 20, 128, 2),
        Gpu("Jetson AGX Thor", "sm_110", 20, 1536, 24, 228 * KIB, 1575, 273, 32 << 20, 128, 2),
        Gpu("RTX 5090", "sm_120", 170, 1536, 24, 100 * KIB, 2407, 1792, 96 << 20, 128, 2),
        Gpu("GB10", "sm_121", 48, 1536, 24, 100 * KIB, 2418, 273, 24 << 20, 128, 2),
    )
}


def gpu_for(arch: str) -> Gpu:
    """The GPU that stands for `arch`. A suffix, as in `sm_90a`, changes no limit."""
    if gpu := GPUS.get(re.sub("[af]$", "", arch)):
        return gpu
    raise UnsupportedError(f"The lab has no limits for {arch!r}. Choose one of {', '.join(GPUS)}.")


def cdiv(count: int, size: int) -> int:
    """How many blocks of `size` it takes to cover `count`.

    >>> kl.cdiv(1000, 256)
    4
    """
    return count // size + bool(count % size)  # adding first would overflow a narrow NumPy integer


def round_up(value: int, unit: int) -> int:
    return cdiv(value, unit) * unit


def warps_by_registers(registers: int) -> int:
    """Warps that fit an SM: each of its four partitions hands out registers in units of 256."""
    return 4 * (REGISTERS_PER_SM // 4 // round_up(max(registers, 1) * WARP, 256))


def check_limits(gpu: Gpu, entry: Entry, geometry: Geometry) -> None:
    """Raise `LaunchError` for a launch that `gpu` would refuse."""
    threads, used = geometry.threads, entry.resources
    if threads > MAX_THREADS:
        raise LaunchError(
            f"A block of {threads} threads is over the limit of {MAX_THREADS}. Use more blocks."
        )
    for what, sizes, limits in (("block", geometry.block, MAX_BLOCK), ("grid", geometry.grid, MAX_GRID)):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if size > limit:
                raise LaunchError(f"{what}.{axis} is {size}, over the limit of {limit}. Use x for long axes.")
    if entry.max_threads and threads > entry.max_threads:
        raise LaunchError(
            f"A block of {threads} threads is over {entry.name}'s __launch_bounds__({entry.max_threads}). "
            "Use a smaller block, or raise the bound."
        )
    if threads > (most := warps_by_registers(used.registers) * WARP):
        raise LaunchError(
            f"{entry.name} uses {used.registers} registers a thread, which allows blocks of {most} threads, "
            f"not {threads}. Use a smaller block, or add __launch_bounds__({threads})."
        )
    if used.shared_bytes + geometry.shared_mem > gpu.shared_per_block:
        raise LaunchError(
            f"{used.shared_bytes} static and {geometry.shared_mem} dynamic bytes of shared memory are over "
            f"the limit of {gpu.shared_per_block} a block on {gpu.arch}. Use smaller tiles."
        )
