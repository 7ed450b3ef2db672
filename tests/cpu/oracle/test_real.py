"""Floating-point arithmetic against exact fractions, and approximations against their bounds."""

import math
from functools import partial

import numpy as np
import pytest

from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.forms import Family, Near, each_part, ptx, spellings
from tests.cpu.oracle.references import EXACT, extremum, finish, rounded
from tests.cpu.oracle.values import (
    BF16,
    BF16X2,
    F16,
    F16X2,
    F32,
    F64,
    MODES,
    U32,
    Packed,
    between,
    inf,
)

FTZ, SAT = ("", "ftz"), ("", "sat")


def form(text, kind, arity, reference):
    """`reference` takes the format first, and is applied to each half of a packed type."""
    if isinstance(kind, Packed):
        return ptx(text, kind, (kind,) * arity, each_part(partial(reference, kind.part)))
    return ptx(text, kind, (kind,) * arity, partial(reference, kind))


def arithmetic(kind, *choices):
    for text, modifiers in spellings(*choices, [kind]):
        name = text.split(".")[0]
        yield form(text, kind, EXACT[name].__code__.co_argcount - 1, partial(rounded, name, modifiers))


def single():
    yield from arithmetic(F32, ("add", "sub", "mul"), ("", *MODES), FTZ, SAT)
    yield from arithmetic(F32, ("fma", "mad"), MODES, FTZ, SAT)
    yield from arithmetic(F32, ("div", "rcp", "sqrt"), MODES, FTZ)
    yield from arithmetic(F32, ("abs", "neg"), FTZ)


def double():
    yield from arithmetic(F64, ("add", "sub", "mul"), ("", *MODES))
    yield from arithmetic(F64, ("fma", "mad", "div", "rcp", "sqrt"), MODES)
    yield from arithmetic(F64, ("abs", "neg"))


def half():
    for kind in (F16, F16X2):
        yield from arithmetic(kind, ("add", "sub", "mul"), ("", "rn"), FTZ, SAT)
        yield from arithmetic(kind, "fma.rn", FTZ, ("", "sat", "relu"))
        yield from arithmetic(kind, ("abs", "neg"), FTZ)
    for kind in (BF16, BF16X2):
        yield from arithmetic(kind, ("fma.rn", "fma.rn.relu", "abs", "neg"))


def extrema(*extra):
    for kinds, ftz in (((F32, F16, F16X2), FTZ), ((BF16, BF16X2), "")):
        for kind in kinds:
            for text, modifiers in spellings(("min", "max"), ftz, ("", "NaN"), *extra, [kind]):
                yield form(text, kind, 2, partial(extremum, modifiers))


def selection():
    yield from extrema()
    for name in ("min", "max"):
        yield form(f"{name}.f64", F64, 2, partial(extremum, {name}))
    for kind in (F32, F64):
        yield ptx(f"copysign.{kind}", kind, (kind, kind), lambda a, b: math.copysign(b, a))
        for name, test in {
            "finite": math.isfinite,
            "infinite": math.isinf,
            "number": lambda a: not math.isnan(a),
            "notanumber": math.isnan,
            "normal": lambda a, kind=kind: a == 0 or kind.tiny <= abs(a) < inf,
            "subnormal": lambda a, kind=kind: 0 < abs(a) < kind.tiny,
        }.items():
            yield ptx(f".reg .pred p; testp.{name}.{kind} p, %1; selp.u32 %0, 1, 0, p;", U32, (kind,), test)


def approximately(function, bound, modifiers, kind, *operands):
    """`bound(kind, result, *operands)` is the error allowed. Zeros, infinities and NaN give exact results."""
    if "ftz" in modifiers:
        operands = [kind.flush(x) for x in operands]
    with np.errstate(all="ignore"):
        exact = float(function(*map(np.float64, operands)))
    if not math.isfinite(exact) or not all(x and math.isfinite(x) for x in operands):
        return finish(kind, modifiers, exact)
    error = bound(kind, exact, *operands)
    allowed = [Near(exact, max(error, kind.ulp(0)))]
    if abs(exact) + error > kind.huge:
        allowed.append(math.copysign(inf, exact))
    if "ftz" in modifiers and abs(exact) - error < kind.tiny:
        allowed = [math.copysign(0, exact), *(allowed if abs(exact) + error >= kind.tiny else [])]
    return allowed


def ulps(count):
    return lambda kind, exact, *_: (count + 0.5) * kind.ulp(exact)


def relative(power):
    return lambda kind, exact, *_: abs(exact) * 2**power


def fast_quotient(modifiers, kind, a, b):
    if 2.0**126 < abs(b) < inf:
        return 0 * a * math.copysign(1, b)
    if 0 < abs(b) < kind.tiny and "ftz" not in modifiers:
        return None
    return approximately(np.divide, ulps(2), modifiers, kind, a, b)


def trigonometric(kind, exact, a):
    return 2**-20.5 if abs(a) <= 2 * math.pi else 2**-14.7 if abs(a) <= 100 * math.pi else inf


def rsqrt(a):
    return 1 / np.sqrt(a)


def approximations():
    def both(opcode, function, bound, kind=F32, arity=1, ftz=FTZ):
        for text, modifiers in spellings(opcode, ftz, [kind]):
            yield form(text, kind, arity, partial(approximately, function, bound, modifiers))

    yield from both("div.full", np.divide, ulps(2), arity=2)
    yield from both("rcp.approx", np.reciprocal, ulps(1))
    yield from both("sqrt.approx", np.sqrt, relative(-23))
    yield from both("rsqrt.approx", rsqrt, relative(-22.9))
    yield from both("sin.approx", np.sin, trigonometric)
    yield from both("cos.approx", np.cos, trigonometric)
    yield from both("lg2.approx", np.log2, lambda kind, exact, a: 2**-22 * max(1, abs(exact)))
    yield from both("ex2.approx", np.exp2, ulps(2))
    yield from both("tanh.approx", np.tanh, relative(-11), ftz="")
    for text, modifiers in spellings("div.approx", FTZ, "f32"):
        yield form(text, F32, 2, partial(fast_quotient, modifiers))
    for text, modifiers in spellings("ex2.approx", FTZ, "f32"):
        reference = partial(approximately, np.exp2, ulps(2), modifiers, F32)
        yield ptx(text, F32, (between(F32, -155.0, 130.0),), reference)
    for kind in (F16, F16X2):
        yield from both("ex2.approx", np.exp2, relative(-9.9), kind, ftz="")
        yield from both("tanh.approx", np.tanh, lambda *_: 2**-10.987, kind, ftz="")
    # The ISA gives no bound for these. They work on the upper word, which has 20 bits of significand.
    yield from both("rsqrt.approx", rsqrt, relative(-19), F64)
    yield from both("rcp.approx", np.reciprocal, relative(-19), F64, ftz="ftz")
    for name in ("rcp", "rsqrt"):
        text = f".reg .f64 x; {name}.approx.ftz.f64 x, %1; mov.b64 {{%0, _}}, x;"
        yield ptx(text, U32, (F64,), lambda a: 0)


FAMILIES = {forms.__name__: Family(forms()) for forms in (single, double, half, selection, approximations)}
SINCE_SM_86 = Family(extrema("xorsign.abs"))


@pytest.mark.parametrize("family", FAMILIES)
@seeded(3)
def test_floating_point_instructions(device, family, seed):
    FAMILIES[family].check(seed)


@seeded(2)
def test_extrema_of_magnitudes(device, seed):
    SINCE_SM_86.check(seed, since=86)
