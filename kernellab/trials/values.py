"""One value against one C type. Errors here complete a sentence that begins with the parameter."""

from __future__ import annotations

import cmath
import numbers
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kernellab.compiler.binary import CType
from kernellab.devices import memory
from kernellab.errors import ArgumentError
from kernellab.trials.arrays import Array, as_array, dtype_named, float_limits

Layout = tuple[tuple[int, str], ...]
POINTERS_CANNOT_CROSS = (
    "which would mean nothing in a worker. Pass each array as its own parameter, or use offsets."
)


def describe(value: object) -> str:
    if array := as_array(value):
        return f"an array of {array.values.dtype}, shape {tuple(array.values.shape)}"
    return f"a {type(value).__name__}" if len(repr(value)) > 40 else repr(value)


@cache
def scalar_converter(name: str) -> Callable[[Any], Any]:
    """Makes a NumPy scalar of dtype `name`, from any number that fits it."""
    dtype = dtype_named(name)
    make = dtype.type
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

        def integer(value: Any) -> Any:
            if type(value) is not int:
                value = _number(value, real=True)
                if value % 1:
                    raise ArgumentError(f"is an integer, but was given {value}. Round it, or divide with //.")
            if not low <= value <= high:
                raise ArgumentError(f"holds {low} to {high}, but was given {value}. Declare a wider type.")
            return make(value)

        return integer

    limits = float_limits(dtype)
    least, most = float(limits.smallest_subnormal) / 2, float(limits.max) * (1 + float(limits.eps) / 4)

    def floating(value: Any) -> Any:
        if type(value) is not float:
            value = _number(value, real=dtype.kind != "c")
        if not least < abs(value) <= most and value and (type(value) is int or cmath.isfinite(value)):
            raise ArgumentError(
                f"cannot hold {value}: it is outside the range of {name}. Declare a wider type."
            )
        return make(value)

    return floating


def _number(value: Any, *, real: bool) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:  # CuPy takes both
        value = value.item()
    if not isinstance(value, numbers.Real if real else numbers.Complex):
        remedy = "Pass .item(), or declare a pointer." if as_array(value) else "Check the arguments' order."
        raise ArgumentError(f"takes a {'real ' * real}number, but was given {describe(value)}. {remedy}")
    return value


def by_value(ctype: CType, value: Any) -> Any:
    """A NumPy scalar, or an array of size one, with exactly the bytes that the kernel expects."""
    if ctype.kind == "scalar" and ctype.dtype:
        return scalar_converter(ctype.dtype)(value)
    if ctype.kind == "vector" and ctype.dtype and not _is_structured(value):
        lanes = ctype.size // dtype_named(ctype.dtype).itemsize
        if isinstance(value, complex | np.complexfloating):
            value = (value.real, value.imag)
        if np.shape(value) != (lanes,):
            raise ArgumentError(f"takes a tuple of {lanes} numbers, but was given {describe(value)}.")
        return np.array([scalar_converter(ctype.dtype)(lane) for lane in value]).view(f"V{ctype.size}")
    if not _is_structured(value) or value.size != 1:
        raise ArgumentError(
            f"takes a structured scalar, but was given {describe(value)}. "
            "Pass np.array((...), dtype=np.dtype([...], align=True))."
        )
    _check_struct(ctype, value.dtype)
    return np.array(value).reshape(1)


def check_array(pointee: CType, array: Array) -> None:
    """Refuse an array that the kernel would misread through a pointer to `pointee`."""
    values = array.values
    check_dtype(pointee, values.dtype, values.shape)
    if not values.flags.c_contiguous:
        remedy = ".contiguous()" if array.tensor is not None else "np.ascontiguousarray(...) or .copy()"
        raise ArgumentError(
            f"was given a transposed or strided view, and a pointer has no strides. Pass {remedy}."
        )
    if memory.on_host(values) and not values.flags.aligned:
        raise ArgumentError("was given an array that is not aligned for its dtype. Pass a .copy().")
    if not pointee.const and not array.writable:
        raise ArgumentError("was given a read-only array. Declare the pointer const, or pass a .copy().")


def check_dtype(element: CType, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if dtype.hasobject:
        raise ArgumentError("was given an array of Python objects. Convert it with .astype(...).")
    if not dtype.isnative:
        raise ArgumentError(
            "was given an array in the other byte order. Pass a.astype(a.dtype.newbyteorder())."
        )
    if element.kind == "void":
        return
    if dtype.names and element.kind != "scalar":
        _check_struct(element, dtype)
    elif element.kind == "struct":
        kinds = {name for _, name in element.fields or ()}
        rows_fit = bool(shape) and shape[-1] * dtype.itemsize == element.size
        if not (dtype == np.uint8 or (kinds == {dtype.name} if kinds else rows_fit)):
            raise ArgumentError(
                f"was given an array of {dtype}. Pass a structured array with the same fields."
            )
    elif not _same_scalar(element, dtype):
        raise ArgumentError(
            f"points to {element.dtype}, but was given an array of {dtype}. Convert it to {element.dtype}."
        )


def _same_scalar(element: CType, dtype: np.dtype[Any]) -> bool:
    if element.spelling.removeprefix("const ") == "char":  # its sign is up to the platform
        return dtype.kind == "S" or dtype.name in ("int8", "uint8")
    if element.kind == "vector" and dtype.kind == "c":
        return element.dtype == np.finfo(dtype).dtype.name
    return dtype == dtype_named(element.dtype or "void")


def _is_structured(value: object) -> bool:
    return isinstance(value, np.void | np.ndarray) and bool(value.dtype.names)


def _layout(dtype: np.dtype[Any], at: int = 0) -> Layout:
    if dtype.fields:
        return tuple(leaf for field in dtype.fields.values() for leaf in _layout(field[0], at + field[1]))
    if dtype.subdtype:
        starts = range(at, at + dtype.itemsize, dtype.base.itemsize)
        return tuple(leaf for start in starts for leaf in _layout(dtype.base, start))
    return ((at, dtype.name if dtype.isnative else dtype.str),)


def _check_struct(ctype: CType, dtype: np.dtype[Any]) -> None:
    if dtype.itemsize != ctype.size:
        raise ArgumentError(
            f"has {ctype.size} bytes, but its dtype has {dtype.itemsize}. Check the fields; use align=True."
        )
    fields = ctype.fields or ()
    if ctype.kind == "vector" and ctype.dtype:
        fields = tuple((at, ctype.dtype) for at in range(0, ctype.size, dtype_named(ctype.dtype).itemsize))
    given = dict(_layout(dtype))
    for offset, name in fields:
        if given.get(offset) != name:
            raise ArgumentError(
                f"has a field of {name} at byte {offset}, where its dtype has {given.get(offset, 'none')}. "
                "Give the dtype the struct's fields, in order, with align=True."
            )
