"""NumPy, CuPy and torch arrays, seen alike."""

from __future__ import annotations

import hashlib
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.devices import memory
from kernellab.errors import ArgumentError


def dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8_", "float6_", "float4_")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))  # type: ignore[no-any-return]
    return np.dtype(name)


def float_limits(dtype: np.dtype[Any]) -> Any:
    if dtype.isbuiltin == 1:  # ml_dtypes knows these too, but is slow to load
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


@dataclass(frozen=True, eq=False)
class Array:
    """The caller's own memory, as a NumPy or a CuPy array. Pickling makes a copy on the host."""

    values: Any
    tensor: Any = None  # the torch tensor that it came from

    @property
    def writable(self) -> bool:
        return not memory.on_host(self.values) or bool(self.values.flags.writeable)

    @property
    def data(self) -> Any:
        """The bytes of a contiguous array."""
        return self.values.reshape(-1).view(np.uint8)

    def to_numpy(self) -> NDArray[Any]:
        return memory.to_host(self.values)

    @cached_property
    def digest(self) -> str:
        """Of the contents when first asked."""
        values = np.ascontiguousarray(self.to_numpy())
        contents = hashlib.sha256(values.reshape(-1).view(np.uint8).data).hexdigest()
        return f"{values.dtype}{values.shape}{contents}"

    def mark_changed(self) -> None:
        """Tell autograd, which refuses a backward pass through a tensor that changed under it."""
        if self.tensor is not None:
            sys.modules["torch"].autograd.graph.increment_version(self.tensor)

    def __reduce__(self) -> tuple[type[Array], tuple[NDArray[Any]]]:
        return Array, (self.to_numpy(),)


def as_array(value: object) -> Array | None:
    """`value` as an `Array`, or None if it is not one. A library that is not loaded cannot have made it."""
    if isinstance(value, np.ndarray):
        return Array(np.asarray(value))
    if isinstance(value, Array):
        return value
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return Array(value)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return Array(_view_tensor(value, torch), value)
    return None


def to_numpy(value: object) -> NDArray[Any]:
    array = as_array(value)
    return array.to_numpy() if array else np.asarray(value)


def _view_tensor(tensor: Any, torch: Any) -> Any:
    if tensor.is_conj() or tensor.is_neg():
        raise ArgumentError("is a lazily conjugated or negated tensor. Pass .resolve_conj().resolve_neg().")
    if tensor.layout != torch.strided or not (tensor.is_cpu or tensor.is_cuda):
        raise ArgumentError(f"is a {tensor.layout} tensor on {tensor.device}. Pass a dense CPU or CUDA one.")
    try:
        dtype = dtype_named(str(tensor.dtype).removeprefix("torch."))
    except (TypeError, AttributeError):
        raise ArgumentError(f"is a {tensor.dtype} tensor, which has no C type. Convert it.") from None
    tensor = tensor.detach()
    if dtype.isbuiltin != 1:  # bfloat16 and float8 cross as integers
        tensor = tensor.view(torch.int16 if dtype.itemsize == 2 else torch.int8)
    if tensor.is_cpu:
        return tensor.numpy().view(dtype)
    import cupy

    with torch.cuda.device(tensor.device), cupy.cuda.Device(tensor.device.index):
        return cupy.from_dlpack(tensor).view(dtype)  # this orders CuPy's stream after torch's
