"""What the lab asks of a device. Both implementations live in a worker, and meet the same tests."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kernellab.compiler.binary import Binary, Entry
from kernellab.hardware.counts import Counts
from kernellab.hardware.gpus import Geometry

Bytes = NDArray[np.uint8]
ALIGNMENT = 256  # of a device allocation


class Buffer(Protocol):
    """Device memory that a kernel can point into."""

    @property
    def data(self) -> Bytes:
        """The memory itself, as a NumPy array on the CPU device and a CuPy array on a GPU."""


@dataclass(frozen=True)
class Pointer:
    """An array argument. Overlapping arguments point into the same buffer."""

    buffer: Buffer
    offset: int
    nbytes: int
    itemsize: int  # with the parameter's name, lets a fault say "y[1000]; y has 1000 elements"


@dataclass(frozen=True)
class Mode:
    """How to run. A device ignores what does not apply to it."""

    timeout: float = 30.0
    measure: bool = False  # a GPU fills in `time_ms`; the CPU device, `model_cycles` and `counts`
    cold_l2: bool = True
    thorough: bool = False  # also find global-memory races and reads of unwritten shared memory
    order: int = 0  # each value takes blocks and warps in another order
    cooperative: bool = False  # keep all blocks resident, even if the kernel has no grid sync
    blocks: int | None = None  # run only this many blocks, spread over the grid


@dataclass(frozen=True)
class Race:
    """A hazard that did not stop the kernel. The message names both lines."""

    message: str
    line: int | None


@dataclass(frozen=True)
class Report:
    races: tuple[Race, ...] = ()
    time_ms: float | None = None
    model_cycles: float | None = None
    counts: Counts | None = None
    untouched: frozenset[int] = frozenset()  # positions of arguments whose buffers surely were not written


class Module(Protocol):
    """A loaded binary. Its variables keep their values from run to run."""

    def variable(self, symbol: str) -> Buffer: ...

    def run(self, entry: Entry, geometry: Geometry, args: tuple[bytes | Pointer, ...], mode: Mode) -> Report:
        """Run to the end. `args` has been checked against the signature, and `geometry` against the limits.

        Raises `KernelFault`, `KernelTimeout`, `UnsupportedError` or `LaunchError`. The message says what
        happened and what to do; the caller adds the kernel's name and shows the `line`. What the kernel
        prints goes to descriptor 1, and a device stops printing soon after the first MiB.
        """


class Device(Protocol):
    def load(self, binary: Binary) -> Module: ...

    def buffer(self, host: Bytes) -> Buffer:
        """Device memory that starts with `host`'s contents, at the same address modulo `ALIGNMENT`.

        Its `data` may be `host` itself. A GPU also takes a CuPy array.
        """

    def healthy(self) -> bool:
        """Whether this process can go on after an error."""
