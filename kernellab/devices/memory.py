"""The few operations that NumPy and CuPy arrays of bytes do not spell alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray)


def address(array: Any) -> int:
    return int(array.ctypes.data if on_host(array) else array.data.ptr)


def to_host(array: Any) -> NDArray[Any]:
    return array if on_host(array) else array.get()  # type: ignore[no-any-return]


def copy(target: Any, source: Any) -> None:
    """Copy between contiguous arrays, wherever each is. It follows the work on CuPy's current stream,
    and has ended on return."""
    if on_host(target) and on_host(source):
        target[...] = source
    elif target.size:
        from kernellab.devices.cuda.transfer import copy_with_gpu

        copy_with_gpu(target, source)
