"""Memory that the notebook and its workers both keep mapped. Arrays cross in it, so that a kernel
never touches the caller's own."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernellab.devices.contract import ALIGNMENT, Bytes
from kernellab.hardware.gpus import round_up
from kernellab.trials.arguments import Region
from kernellab.workers.memfd import memfd

MIB = 1 << 20
KEPT_BYTES = 1024 * MIB  # an area larger than this shrinks once launches stop needing it


class Place(NamedTuple):
    on_gpu: bool
    start: int
    size: int


class HostArea:
    """A memfd, which Docker's 64 MB cap on /dev/shm does not reach, and which leaves no file behind."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = memfd("kernellab arrays") if descriptor is None else descriptor
        self.data: Bytes = np.empty(0, np.uint8)
        weakref.finalize(self, os.close, self.descriptor)

    def reserve(self, size: int) -> None:
        if size > self.data.size or self.data.size > max(KEPT_BYTES, 4 * size):
            os.ftruncate(self.descriptor, round_up(size, MIB))
            self.follow(round_up(size, MIB))

    def follow(self, size: int) -> None:
        if size != self.data.size:
            self.data = np.frombuffer(mmap.mmap(self.descriptor, size), np.uint8)


def lay_out(regions: Sequence[Region], *, use_gpu: bool) -> tuple[tuple[Place, ...], int, int]:
    """A place for each region, and the sizes of the host area and the GPU area."""
    ends = {False: ALIGNMENT, True: 0}
    places = []
    for region in regions:
        on_gpu = use_gpu and region.on_gpu and region.size > 0
        start = round_up(ends[on_gpu], ALIGNMENT) + region.skew
        places.append(Place(on_gpu, start, region.size))
        ends[on_gpu] = start + region.size
    return tuple(places), ends[False], ends[True]


def views(places: Sequence[Place], host: Bytes, gpu: Any) -> list[Bytes]:
    return [(gpu if on_gpu else host)[start : start + size] for on_gpu, start, size in places]
