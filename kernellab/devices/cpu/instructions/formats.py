"""Floating-point formats, and exact rounding into them.

Halves and smaller formats are computed as doubles and rounded once, in plain arithmetic, so that the result
is the same on processors that have no instructions for them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from kernellab.devices.cpu.instructions.handler import Op
from kernellab.devices.cpu.native.ir import (
    F32,
    F64,
    S64,
    U32,
    U64,
    Type,
    Value,
    clamp,
    intrinsic,
    load,
    maximum,
    put,
    select,
    store,
)

ROUNDINGS = ("rn", "rz", "rm", "rp")
_TO_INTEGER = {"rn": "roundeven", "rz": "trunc", "rm": "floor", "rp": "ceil", "rna": "round"}
_LLVM_MODES = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}


def is_nan(value: Value) -> Value:
    return value != value


def with_sign(magnitude: float | Value, sign: Value) -> Value:
    return intrinsic("copysign", sign.type(magnitude), sign)


def to_integer(value: Value, rounding: str) -> Value:
    return intrinsic(_TO_INTEGER[rounding], value)


def rounded(op: Op, rounding: str, compute: Callable[..., Value], *values: Value) -> Value:
    """One float or double operation, in the processor's own rounding mode."""
    if rounding in ("", "rn"):
        return compute(*values)

    def pinned(value: Value) -> Value:
        """LLVM moves arithmetic across a change of mode, but not volatile accesses."""
        store(op.machine.at("scratch"), value, volatile=True)
        return load(value.type, op.machine.at("scratch"), volatile=True)

    places = [op.machine.at("scratch") + 256 * (1 + at) for at in range(len(values))]
    for place, value in zip(places, values, strict=True):
        store(place, value, volatile=True)
    put(f"call void @llvm.set.rounding(i32 {_LLVM_MODES[rounding]})")
    result = pinned(compute(*(load(v.type, p, volatile=True) for p, v in zip(places, values, strict=True))))
    put(f"call void @llvm.set.rounding(i32 {_LLVM_MODES['rn']})")
    return result


def sum_to_odd(a: Value, b: Value) -> Value:
    """A sum of doubles whose last bit is set if it is inexact, so that rounding it again is still right."""
    total = a + b
    part = total - a
    error = (a - (total - part)) + (b - part)
    bits = total.view(S64)
    step = select((error.view(S64) ^ bits) < 0, S64(-1), 1)
    return select((abs(error) > 0) & ((bits & 1) == 0), bits + step, bits).view(F64)


class Format(NamedTuple):
    exponent: int
    mantissa: int
    bits: int  # of one number
    numbers: int = 1  # in a register

    @property
    def native(self) -> bool:
        return self.mantissa in (23, 52)

    @property
    def bias(self) -> int:
        return (1 << self.exponent - 1) - 1

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    @property
    def _has_infinity(self) -> bool:
        return self.exponent != 4  # e4m3 spends those codes on more numbers

    @property
    def largest(self) -> float:
        return math.ldexp(2 - 2.0**-self.mantissa, self.bias) if self._has_infinity else 448.0

    @property
    def _nan(self) -> int:
        return (1 << self.bits - 1) - 1

    def flush(self, value: Value) -> Value:
        if not self.native:
            return select(abs(value) < self.smallest_normal, with_sign(0, value), value)
        bits, exponent = value.raw, (1 << self.exponent) - 1 << self.mantissa
        return select((bits & exponent) == 0, bits & 1 << self.bits - 1, bits).view(value.type)

    def decode(self, bits: Value) -> Value:
        """A float, or for doubles a double."""
        if self.exponent >= 8:
            return bits.view(F64) if self.bits == 64 else (U32(bits) << 32 - self.bits).view(F32)
        magnitude = U32(bits) & self._nan
        moved = magnitude << 23 - self.mantissa
        special = magnitude >= (
            self._nan >> self.mantissa << self.mantissa if self._has_infinity else self._nan
        )
        value = select(special, moved | 0x7F800000, (moved.view(F32) * 2.0 ** (127 - self.bias)).raw)
        return (value | U32(bits) >> self.bits - 1 << 31).view(F32)

    def round(self, value: Value, rounding: str) -> Value:
        """The neighbour in this narrow format that `rounding` picks, as a float."""
        value = F64(value)
        exponent = maximum(value.raw >> 52 & 0x7FF, 1024 - self.bias) - self.mantissa
        result = to_integer(value * ((U64(2046) - exponent) << 52).view(F64), rounding) * (
            exponent << 52
        ).view(F64)
        above = self.largest if rounding in ("rz", "rm") else math.inf
        below = self.largest if rounding in ("rz", "rp") else math.inf
        overflowed = select(result > 0, F64(above), -below)
        return F32(select((abs(result) > self.largest) & (abs(value) < math.inf), overflowed, result))

    def encode(self, value: Value) -> Value:
        """The bits of a value that this format holds exactly. A GPU has one NaN, except in doubles."""
        if self.bits == 64:
            return value.raw
        if self.exponent == 8:
            bits = value.raw >> 32 - self.bits
        else:
            moved = (abs(value) * 2.0 ** (self.bias - 127)).raw >> 23 - self.mantissa
            bits = moved & self._nan | value.raw >> 31 << self.bits - 1
        return Type("u", self.bits)(select(is_nan(value), self._nan, bits))

    def unpack(self, bits: Value) -> list[Value]:
        return [self.decode(Type("u", self.bits)(bits >> self.bits * at)) for at in range(self.numbers)]

    def pack(self, values: list[Value]) -> Value:
        first, *others = (self.container(self.encode(value)) for value in values)
        return first | others[0] << self.bits if others else first

    @property
    def container(self) -> Type:
        return Type("u", self.bits * self.numbers)

    def read(self, op: Op, operand: int, flush: bool = False) -> list[Value]:
        bits = op.read(operand, self.container)
        if flush and self.bits == 32 and bits.text in op.flushed:
            return [op.flushed[bits.text]]
        return [self.flush(x) if flush else x for x in self.unpack(bits)]


HALF, BFLOAT, TF32 = Format(5, 10, 16), Format(8, 7, 16), Format(8, 10, 32)
FORMATS = {
    "f32": Format(8, 23, 32),
    "f64": Format(11, 52, 64),
    "f16": HALF,
    "bf16": BFLOAT,
    "f16x2": HALF._replace(numbers=2),
    "bf16x2": BFLOAT._replace(numbers=2),
}


def finishing(op: Op, format: Format, flush: bool) -> Callable[[Value], Value]:
    """What an instruction's modifiers do to its rounded result."""
    saturate, rectify = op.option("sat"), op.option("relu")

    def finish(value: Value) -> Value:
        value = format.flush(value) if flush else value
        if saturate:
            return select(value > 0, clamp(value, 0, 1), 0)
        return select(value <= 0, 0, value) if rectify else value

    return finish
