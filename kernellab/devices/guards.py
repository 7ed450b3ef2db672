"""Guard zones around a GPU's buffers. The GPU itself lets a small overrun through."""

import numpy as np

from kernellab.devices.contract import Bytes, Pointer
from kernellab.errors import KernelFault

SIZE = 64 * 1024
# Read as half, bfloat16, float or double, this is a NaN, so a stray read spoils the result visibly.
PATTERN = np.full(SIZE // 2, 0xFFF7, np.uint16).view(np.uint8)


def check(name: str, pointer: Pointer, before: Bytes, after: Bytes) -> None:
    """Raise `KernelFault` if either zone around the pointer's buffer was written."""
    for zone, start in ((after, pointer.buffer.data.size), (before, -SIZE)):
        damaged = np.flatnonzero(zone != PATTERN)
        if damaged.size:
            index = (start + damaged[0] - pointer.offset) // pointer.itemsize
            raise KernelFault(
                f"wrote {name}[{index}]; {name} has {pointer.nbytes // pointer.itemsize} elements. "
                "Check the index against the array's size."
            )
