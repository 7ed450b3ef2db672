"""Conversions between numbers, and between address spaces."""

import operator

from kernellab.devices.cpu.instructions.formats import (
    FORMATS,
    ROUNDINGS,
    TF32,
    Format,
    finishing,
    is_nan,
    rounded,
    sum_to_odd,
    to_integer,
    with_sign,
)
from kernellab.devices.cpu.instructions.handler import INTEGERS, Op, instruction
from kernellab.devices.cpu.native.ir import F32, F64, S32, U32, U64, Type, Value, clamp, select
from kernellab.devices.cpu.native.state import FIRST_FREE, LOCAL, NUMBER_SHIFT, PARAMETERS, SHARED

_FORMATS = {**FORMATS, "tf32": TF32, "e4m3x2": Format(4, 3, 8, 2), "e5m2x2": Format(5, 2, 8, 2)}
_WHOLE = tuple(f"{rounding}i" for rounding in ROUNDINGS)


def _range(type: Type) -> tuple[int, int]:
    low = -(1 << type.bits - 1) if type.kind == "s" else 0
    return low, low + (1 << type.bits) - 1


def _integer_to_integer(op: Op, value: Value, target: Type) -> Value:
    if op.option("sat"):
        (low, high), (own_low, own_high) = _range(target), _range(value.type)
        value = clamp(value, max(low, own_low), min(high, own_high))
    return target(value)


def _real_to_integer(op: Op, value: Value, target: Type, source: Format) -> Value:
    op.option("sat")
    whole, (low, high) = to_integer(value, op.choice(*_WHOLE)[:2]), _range(target)
    inside = select((whole >= low) & (whole < high + 1), whole, 0).truncated(target)
    result = select(whole >= high + 1, high, select(whole < low, low, inside))
    # NaN gives zero, unless either side has 64 bits: then it gives the top bit alone.
    return select(is_nan(value), 1 << target.bits - 1, result) if 64 in (source.bits, target.bits) else result


def _integer_to_double(op: Op, value: Value, target: Format, rounding: str) -> Value:
    """Exact, or rounded so that a second rounding to `target` does no harm."""
    if value.type.bits < 64:
        return F64(value)
    high, low = F64(Type(value.type.kind, 32)(value >> 32)) * 2.0**32, F64(U32(value))
    return rounded(op, rounding, operator.add, high, low) if target.bits == 64 else sum_to_odd(high, low)


def _to_real(op: Op, value: Value, target: Format, rounding: str) -> Value:
    if not target.native:
        return target.round(value, rounding or "rn")
    return F64(value) if target.bits == 64 else rounded(op, rounding, lambda x: x.to(F32), value)


def _pack(op: Op) -> Value:
    """Two saturated integers, below the bits of a third operand."""
    name = op.choice("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2")
    op.ignore("sat", "s32", "b32")
    type = Type(name[0], int(name[1:]))
    high, low = (U32(clamp(value, *_range(type))) & (1 << type.bits) - 1 for value in op.sources(S32, 2))
    both = high << type.bits | low
    return both if type.bits == 16 else both | op.read(3, U32) << 2 * type.bits


@instruction("cvt")
def convert(op: Op) -> Value:
    if op.option("pack"):
        return _pack(op)
    to, source = op.choice(*INTEGERS, *_FORMATS), op.choice(*INTEGERS, *_FORMATS)
    flush = bool(op.option("ftz"))
    if source in INTEGERS:
        values = [op.read(1, INTEGERS[source])]
    else:  # with two sources, the first goes in the high half
        operands = reversed(range(1, len(op.widths)))
        values = [x for at in operands for x in _FORMATS[source].read(op, at, flush and source == "f32")]
    if to in INTEGERS:
        if source in INTEGERS:
            return _integer_to_integer(op, values[0], INTEGERS[to])
        return _real_to_integer(op, values[0], INTEGERS[to], _FORMATS[source])

    target, rounding, whole = _FORMATS[to], op.option(*ROUNDINGS, "rna"), op.option(*_WHOLE)
    finish, finite = finishing(op, target, flush and to == "f32"), op.option("satfinite")
    results = []
    for value in values:
        if source in INTEGERS:
            quick = value.type.bits <= 32 and to == "f32" and rounding == "rn"
            value = F32(value) if quick else _integer_to_double(op, value, target, rounding)
        result = _to_real(op, to_integer(value, whole[:2]) if whole else value, target, rounding)
        if finite:
            result = select(abs(result) > target.largest, with_sign(target.largest, result), result)
        results.append(finish(result))
    return target.pack(results)


_SPACES = ("global", "const", "local", "param", "shared", "shared::cta")


@instruction("cvta")
def convert_address(op: Op) -> Value:
    """Only shared addresses differ from generic ones."""
    address, narrows = U64(op.read(1, op.type())), op.option("to")
    if not op.choice(*_SPACES).startswith("shared"):
        return address
    return U64(U32(address)) | (0 if narrows else SHARED << NUMBER_SHIFT)


@instruction("isspacep")
def is_in_space(op: Op) -> Value:
    number = op.read(1, U64) >> NUMBER_SHIFT
    constant = (number >= FIRST_FREE) & ((number & 1) == 1)
    spaces = {"shared": number == SHARED, "local": number == LOCAL, "param": number == PARAMETERS}
    others = {"const": constant, "global": (number != SHARED) & (number != LOCAL) & ~constant}
    return {**spaces, **others}[op.choice(*_SPACES).removesuffix("::cta")]
