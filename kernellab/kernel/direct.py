"""Launches in the notebook's own process. Each check is made once, and after that only recognised."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np
from cupy.cuda.runtime import getDevice

from kernellab.compiler.binary import Entry, Parameter
from kernellab.devices import memory
from kernellab.devices.cuda.loading import LoadedBinary
from kernellab.devices.cuda.statuses import translated
from kernellab.devices.discovery import DeviceInfo
from kernellab.devices.variables import DeviceVariables
from kernellab.errors import ArgumentError
from kernellab.hardware.gpus import Geometry
from kernellab.kernel.module import RawModule
from kernellab.trials.arguments import check_count, convert
from kernellab.trials.launch import Dims, admit, as_geometry, syncs_grid
from kernellab.trials.values import scalar_converter

REMEMBERED_GEOMETRIES = 1024


class NeedsCopying(Exception):
    """An array is not on this GPU, which makes it an ordinary launch's job."""


class Direct:
    """One kernel, loaded on one GPU."""

    def __init__(self, info: DeviceInfo, module: RawModule, entry: Entry) -> None:
        self._info, self._entry, self._values, self._binary = info, entry, module.values, module.binary
        self._cooperative = module.enable_cooperative_groups or syncs_grid(self._binary.ptx, entry.symbol)
        self._gpu = cupy.cuda.Device(info.index)
        with self._gpu, translated():
            self._loaded = LoadedBinary(self._binary, cooperative=self._cooperative)
            self._kernel = self._loaded.kernel(entry, 0)
            self._function = self._kernel.kernel  # skips the RawKernel's own lookups on every launch
            self._variables = DeviceVariables(self._binary, self._loaded.variable)
        self._geometries: dict[object, Geometry] = {}
        self._torch_streams: dict[int, Any] = {}
        self._met_tensors = False
        self._converters = [self._converter(parameter) for parameter in entry.signature.parameters]

    def launch(self, grid: Dims, block: Dims, args: Sequence[Any], shared_mem: int, stream: Any) -> bool:
        """Whether it could be launched here."""
        if getDevice() != self._info.index:
            with self._gpu:
                return self.launch(grid, block, args, shared_mem, stream)
        try:
            geometry = self._geometries[grid, block, shared_mem]
        except (KeyError, TypeError):
            geometry = self._admit(grid, block, shared_mem)
        if type(args) is not tuple or len(args) != len(self._converters):
            check_count(self._entry.signature, args)
        try:
            values = [made(arg) for made, arg in zip(self._converters, args)]  # noqa: B905
        except NeedsCopying:
            return False
        except ArgumentError:
            for parameter, arg in zip(self._entry.signature.parameters, args, strict=True):
                convert(self._entry.signature, parameter, arg, isolated=False)  # raises, with the name
            raise
        if self._met_tensors and stream is None and any(map(sys.modules["torch"].is_tensor, args)):
            stream = self._torch_stream(sys.modules["torch"])
            if stream.ptr != cupy.cuda.get_current_stream().ptr and cupy.ndarray in map(type, args):
                return False  # only an ordinary launch waits for both streams
        if self._variables.initial and self._values.borrower != self._return_variables:
            self._variables.reset(self._values.for_binary(self._binary))
            self._values.lend(self._return_variables)
        if 0 not in geometry.grid:
            try:
                self._function(geometry.grid, geometry.block, values, shared_mem, stream, self._cooperative)
            except Exception:
                with translated():
                    raise
        return True

    def detach(self) -> Any:
        """The `cupy.RawKernel`, for launches that the lab will not hear of."""
        with self._gpu:
            self._variables.reset(self._values.for_binary(self._binary))
        return self._kernel

    def _admit(self, grid: Dims, block: Dims, shared_mem: int) -> Geometry:
        geometry = as_geometry(grid, block, shared_mem)
        admit(self._info.limits, self._entry, geometry, self._cooperative)
        self._loaded.kernel(self._entry, shared_mem)
        if len(self._geometries) >= REMEMBERED_GEOMETRIES:
            self._geometries.clear()
        with contextlib.suppress(TypeError):  # a list cannot be a key
            self._geometries[grid, block, shared_mem] = geometry
        return geometry

    def _torch_stream(self, torch: Any) -> Any:
        # The public call builds a Stream object, which takes longer than a launch.
        handle = torch._C._cuda_getCurrentRawStream(self._info.index)
        if handle not in self._torch_streams:
            current = torch.cuda.current_stream(self._info.index)
            self._torch_streams[handle] = cupy.cuda.Stream.from_external(current)
        return self._torch_streams[handle]

    def _return_variables(self) -> None:
        with translated():
            self._gpu.synchronize()
        self._values.keep(self._binary, self._variables.changes())

    def _converter(self, parameter: Parameter) -> Callable[[Any], Any]:
        """Turns an argument into what CuPy sends."""
        signature, index, ctype = self._entry.signature, self._info.index, parameter.type
        if ctype.kind == "scalar" and ctype.dtype:
            return scalar_converter(ctype.dtype)
        if not ctype.pointee:
            return lambda value: convert(signature, parameter, value, isolated=False)
        # Whether a struct fits can depend on the array's shape, so that verdict is not remembered.
        remembers, written = ctype.pointee.kind != "struct", not ctype.pointee.const
        cupy_dtype = torch_dtype = None

        def pointer(value: Any) -> Any:
            nonlocal cupy_dtype, torch_dtype
            if type(value) is cupy.ndarray:
                if value.dtype is cupy_dtype and value._c_contiguous and value.data.device_id == index:
                    return value
            elif torch_dtype and getattr(value, "dtype", None) is torch_dtype and _is_plain(value, index):
                if written:
                    sys.modules["torch"].autograd.graph.increment_version(value)
                return np.uint64(value.data_ptr())
            array = convert(signature, parameter, value, isolated=False)
            if array is None:
                return None
            if memory.on_host(array.values) or array.values.device.id != index:
                raise NeedsCopying
            self._met_tensors |= array.tensor is not None
            if remembers and array.tensor is None:
                cupy_dtype = array.values.dtype
            elif remembers:
                torch_dtype = array.tensor.dtype
            if written:
                array.mark_changed()
            return array.values

        return pointer


def _is_plain(tensor: Any, index: int) -> bool:
    plain = tensor.is_cuda and tensor.get_device() == index and tensor.is_contiguous()
    return bool(plain and not tensor.is_conj() and not tensor.is_neg())
