"""A variable's bytes as a NumPy array, and back. Errors complete a sentence that begins with its name."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernellab.compiler.binary import CType
from kernellab.devices.contract import Bytes
from kernellab.errors import ArgumentError
from kernellab.trials import values
from kernellab.trials.arrays import dtype_named, to_numpy


def typed_view(ctype: CType, shape: tuple[int, ...], data: Bytes) -> NDArray[Any]:
    """Vectors get a last axis for their lanes, and structs the fields `f0`, `f1`, … where those are known."""
    if ctype.kind == "scalar" and ctype.dtype:
        return data.view(dtype_named(ctype.dtype)).reshape(shape)
    if ctype.kind == "pointer":
        return data.view(np.uint64).reshape(shape)
    if ctype.kind == "struct" and ctype.fields:
        offsets, formats = [at for at, _ in ctype.fields], [dtype_named(name) for _, name in ctype.fields]
        names = [f"f{number}" for number in range(len(offsets))]
        layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": ctype.size}
        return np.ndarray(shape, np.dtype(layout), data)
    return data.view(dtype_named(ctype.dtype or "uint8")).reshape(*shape, -1)


def contents(ctype: CType, shape: tuple[int, ...], value: object) -> bytes:
    """The bytes of a variable that holds `value`, which is all its elements or one to fill it with."""
    if ctype.pointee or ctype.holds_pointer:
        raise ArgumentError(f"holds pointers, {values.POINTERS_CANNOT_CROSS}")
    target = typed_view(ctype, shape, np.zeros(math.prod(shape) * ctype.size, np.uint8))
    try:
        given = to_numpy(value)
    except ValueError:
        raise ArgumentError("takes an array, but was given rows of different lengths.") from None
    if given.dtype.names or ctype.kind == "struct":
        values.check_dtype(ctype, given.dtype, given.shape)
        if given.nbytes == target.nbytes:
            return given.tobytes()
    elif given.ndim == 0 or (given.size == target.size and (given.ndim == 1 or target.ndim <= 1)):
        return np.resize(_converted(given, target.dtype), target.shape).tobytes()
    elif given.squeeze().shape == target.squeeze().shape:
        return _converted(given, target.dtype).tobytes()
    raise ArgumentError(
        f"has shape {target.shape}, but was given {values.describe(given)}. To set a part, assign to a slice."
    )


def _converted(given: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Numbers take the declared type as scalar arguments do: one that does not fit is refused."""
    if given.dtype == dtype:
        return given
    convert = values.scalar_converter(dtype.name)
    if given.dtype.kind == dtype.kind == "f" and given.size:  # the largest decides; tiny ones round to zero
        convert(max(1.0, float(np.abs(given[np.isfinite(given)]).max(initial=0))))
        return given.astype(dtype)
    distinct, places = np.unique(given, return_inverse=True)
    return np.array([convert(number) for number in distinct.tolist()], dtype)[places]
