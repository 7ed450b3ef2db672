"""The work that one launch did, as the CPU device counted it. An instruction is one of a whole warp."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

SECTOR = 32  # bytes: the unit in which global memory moves


@dataclass(frozen=True)
class Request:
    """One warp's access. `cost` is in sectors, or passes of shared memory, and `ideal` its least."""

    space: str  # "global" or "shared"
    verb: str  # "read", "wrote" or "updated"
    size: int  # bytes for each lane
    addresses: tuple[int | None, ...]  # by lane, from some aligned start; None for an idle lane
    cost: int
    ideal: int


@dataclass(frozen=True)
class LineCounts:
    line: int
    instructions: int = 0
    lanes: int = 0  # summed over the instructions
    global_requests: int = 0
    global_sectors: int = 0
    ideal_sectors: int = 0  # if each request's bytes had lain together
    shared_requests: int = 0
    bank_conflicts: int = 0
    worst: Request | None = None


@dataclass(frozen=True)
class Counts:
    """Totals over the `blocks` that ran, which may be a sample of the grid."""

    blocks: int
    lines: tuple[LineCounts, ...]
    units: Mapping[str, float]  # machine instructions, by the kind of unit that runs them
    l1_passes: int  # through the unit that serves both shared memory and the L1 cache
    l2_sectors: int  # that missed L1, or were written
    dram_sectors: int  # that missed L2 as well
    load_waits: int  # times that a warp needed a global load before it could go on
    contended_atomics: int  # by threads, on the global address of the one before
    footprint: int  # bytes in all the arrays that the kernel could reach
