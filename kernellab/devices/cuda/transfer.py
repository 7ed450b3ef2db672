"""Moves bytes to and from the GPU, and shares GPU memory between the notebook and a worker."""

from typing import Any

import cupy
from cupy.cuda import runtime

from kernellab.devices.memory import address, on_host


def as_array(pointer: Any, size: int) -> Any:
    return cupy.ndarray((size,), cupy.uint8, pointer)


def copy_with_gpu(target: Any, source: Any) -> None:
    for array in (source, target):
        if not on_host(array):
            cupy.cuda.get_current_stream(array.device.id).synchronize()
    with (target if on_host(source) else source).device:
        stream = cupy.cuda.get_current_stream()
        runtime.memcpyAsync(address(target), address(source), target.size, runtime.memcpyDefault, stream.ptr)
        stream.synchronize()


def export(index: int, size: int) -> tuple[Any, bytes] | None:
    """New memory and its IPC handle, if this system can share it.

    It bypasses CuPy's pool, because a handle would expose the pool's other arrays to a faulty kernel.
    """
    try:
        with cupy.cuda.Device(index):
            memory = cupy.cuda.Memory(size)
            return as_array(cupy.cuda.MemoryPointer(memory, 0), size), runtime.ipcGetMemHandle(memory.ptr)
    except runtime.CUDARuntimeError:
        return None


def attach(handle: bytes, size: int) -> Any:
    """The memory behind another process's handle, or None if this system cannot share it."""
    try:
        pointer = runtime.ipcOpenMemHandle(handle)
    except runtime.CUDARuntimeError:
        return None
    memory = cupy.cuda.UnownedMemory(pointer, size, None, runtime.getDevice())
    return as_array(cupy.cuda.MemoryPointer(memory, 0), size)
