"""The device contract on a GPU."""

from __future__ import annotations

import tempfile
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cupy
import numpy as np

from kernellab.compiler.binary import Binary, Entry
from kernellab.devices import guards, memory
from kernellab.devices.contract import ALIGNMENT, Bytes, Mode, Pointer, Report
from kernellab.devices.cuda.loading import LoadedBinary
from kernellab.devices.cuda.statuses import CUDA_ERRORS, translated
from kernellab.devices.cuda.stopwatch import Stopwatch, finish
from kernellab.devices.discovery import DeviceInfo
from kernellab.errors import LaunchError
from kernellab.hardware.gpus import Geometry


@dataclass(frozen=True, eq=False)
class CudaBuffer:
    data: Any
    zones: tuple[Any, ...] = ()  # the guard zones before and after


class CudaDevice:
    def __init__(self, info: DeviceInfo) -> None:
        self._info = info
        cupy.cuda.Device(info.index).use()
        self.pattern = cupy.asarray(guards.PATTERN)  # also makes the context, so that a spare is warm
        # CuPy shrinks an oversized cooperative grid with only this warning.
        warnings.filterwarnings("error", "The grid size will be reduced")

    @cached_property
    def stopwatch(self) -> Stopwatch:
        return Stopwatch(self._info.limits.l2_bytes)

    def load(self, binary: Binary) -> CudaModule:
        with translated():
            return CudaModule(self, LoadedBinary(binary, tempfile.gettempdir()))

    def buffer(self, host: Bytes) -> CudaBuffer:
        start = guards.SIZE + memory.address(host) % ALIGNMENT
        end = start + host.size
        whole = cupy.empty(end + guards.SIZE, cupy.uint8)
        buffer = CudaBuffer(whole[start:end], (whole[start - guards.SIZE : start], whole[end:]))
        memory.copy(buffer.data, host)
        for zone in buffer.zones:
            zone[...] = self.pattern
        return buffer

    def healthy(self) -> bool:
        try:
            return bool(cupy.cuda.get_current_stream().done and self.pattern.get().size)
        except CUDA_ERRORS:  # a sticky error fails every later call
            return False


class CudaModule:
    def __init__(self, device: CudaDevice, loaded: LoadedBinary) -> None:
        self._device = device
        self._loaded = loaded

    def variable(self, symbol: str) -> CudaBuffer:
        return CudaBuffer(self._loaded.variable(symbol))

    def run(self, entry: Entry, geometry: Geometry, args: tuple[bytes | Pointer, ...], mode: Mode) -> Report:
        try:
            with translated():
                time_ms = self._launch(entry, geometry, args, mode)
        except (UserWarning, ValueError) as error:
            raise LaunchError(f"a cooperative grid must fit the GPU all at once. {error}") from None
        for parameter, arg in zip(entry.signature.parameters, args, strict=True):
            if isinstance(arg, Pointer) and isinstance(arg.buffer, CudaBuffer):
                before, after = (zone.get() for zone in arg.buffer.zones)
                guards.check(parameter.name, arg, before, after)
        return Report(time_ms=time_ms)

    def _launch(
        self, entry: Entry, geometry: Geometry, args: tuple[bytes | Pointer, ...], mode: Mode
    ) -> float | None:
        # Its Function, which unlike a RawKernel can be cooperative for one launch and not for the next.
        function = self._loaded.kernel(entry, geometry.shared_mem).kernel
        values = tuple(
            np.uint64(memory.address(arg.buffer.data) + arg.offset)
            if isinstance(arg, Pointer)
            else np.frombuffer(arg, f"V{len(arg)}")  # CuPy passes a NumPy array of size one by value
            for arg in args
        )

        def launch() -> None:
            function(geometry.grid, geometry.block, values, geometry.shared_mem, None, mode.cooperative)

        if mode.measure:
            return self._device.stopwatch.milliseconds(launch, mode.cold_l2, mode.timeout)
        launch()
        finish(mode.timeout)
        return None
