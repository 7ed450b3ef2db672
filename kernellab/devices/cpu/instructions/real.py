"""Floating-point arithmetic. The approximate instructions are computed more closely than PTX promises."""

import math
from collections.abc import Callable

from kernellab.devices.cpu.instructions.formats import (
    FORMATS,
    ROUNDINGS,
    finishing,
    is_nan,
    rounded,
    sum_to_odd,
    to_integer,
    with_sign,
)
from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.native.ir import F32, F64, S32, U64, Value, intrinsic, maximum, minimum, select

REALS = tuple(FORMATS)


def _exp2(x: Value) -> Value:
    """A series, because a library call for each lane would make `expf` the slowest part of most kernels."""
    inside = select(x > -200, select(x < 200, x, 200), -200)
    whole = to_integer(inside, "rn")
    fraction, total = F64(inside - whole), F64.times(32)(0)
    for power in reversed(range(10)):
        total = total * fraction + math.log(2) ** power / math.factorial(power)
    return select(is_nan(x), x, F32(total * (U64(whole.truncated(S32) + 1023) << 52).view(F64)))


_OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "fma": lambda a, b, c: intrinsic("fma", a, b, c),
    "rcp": lambda a: a.type(1) / a,
    "sqrt": lambda a: intrinsic("sqrt", a),
    "rsqrt": lambda a: a.type(F64(1) / intrinsic("sqrt", F64(a))),
    "ex2": _exp2,
    "lg2": lambda a: intrinsic("log2", a),
    "sin": lambda a: intrinsic("sin", a),
    "cos": lambda a: intrinsic("cos", a),
    "tanh": lambda a: intrinsic("tanh", a),
}


@instruction(*_OPERATIONS, "mad", types=REALS)
def arithmetic(op: Op) -> Value:
    name = "fma" if op.name == "mad" else op.name
    format, compute = FORMATS[op.choice(*FORMATS)], _OPERATIONS[name]
    rounding = op.option(*ROUNDINGS) if format.native else op.option("rn")
    approximate, flush = op.option("approx", "full") == "approx", bool(op.option("ftz"))
    finish, results = finishing(op, format, flush), []
    for values in zip(*(format.read(op, at, flush) for at in range(1, len(op.widths))), strict=True):
        if not format.native:
            # A float has over twice a half's digits, so only a fused operation needs more.
            fused = name == "fma"
            wide = sum_to_odd(F64(values[0]) * F64(values[1]), F64(values[2])) if fused else compute(*values)
            result = format.round(wide, "rn")
        elif approximate and name == "div":
            a, b = values
            result = select(abs(b) > 2.0**126, a * with_sign(0, b), a / b)
        elif approximate and flush and format.bits == 64:  # these look at, and give, only the high word
            high = -1 << 32
            result = (compute((values[0].raw & high).view(F64)).raw & high).view(F64)
            result = select(is_nan(values[0]), values[0], result)
        else:
            result = rounded(op, rounding, compute, *values)
        results.append(finish(result))
    bits = format.pack(results)
    if flush and format.bits == 32:
        op.flushed[bits.text] = results[0]
    return bits


@instruction("abs", "neg", types=REALS)
def sign(op: Op) -> Value:
    format = FORMATS[op.choice(*FORMATS)]
    bits = format.pack(format.read(op, 1, flush=True)) if op.option("ftz") else op.read(1, format.container)
    signs = sum(1 << format.bits * (at + 1) - 1 for at in range(format.numbers))
    return bits & ~signs if op.name == "abs" else bits ^ signs


@instruction("copysign")
def copy_sign(op: Op) -> Value:
    sign, magnitude = op.sources(op.type(), 2)
    return with_sign(magnitude, sign)


@instruction("min", "max", types=REALS)
def extreme(op: Op) -> Value:
    format, flush = FORMATS[op.choice(*FORMATS)], bool(op.option("ftz"))
    keep_nan, xor_sign, absolute = op.option("NaN"), op.option("xorsign"), op.option("abs")
    results = []
    for values in zip(*(format.read(op, at, flush) for at in range(1, len(op.widths))), strict=True):
        result, *others = map(abs, values) if absolute else values
        for other in others:
            better = (minimum if op.name == "min" else maximum)(result, other)
            result = select(is_nan(result) | is_nan(other), math.nan, better) if keep_nan else better
        results.append(with_sign(result, (values[0].raw ^ values[1].raw).view(F32)) if xor_sign else result)
    return format.pack(results)


@instruction("testp")
def classify(op: Op) -> Value:
    format = FORMATS[op.choice("f32", "f64")]
    size = abs(format.read(op, 1)[0])
    subnormal = (size > 0) & (size < format.smallest_normal)
    tests = {
        "finite": size < math.inf,
        "infinite": size == math.inf,
        "number": ~is_nan(size),
        "notanumber": is_nan(size),
        "normal": (size < math.inf) & ~subnormal,  # PTX counts zero as normal
        "subnormal": subnormal,
    }
    return tests[op.choice(*tests)]
