"""Every `cvt` against exact rounding."""

from functools import partial
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from tests.cpu.oracle.effort import seeded, some
from tests.cpu.oracle.forms import Family, each_part, ptx, spellings
from tests.cpu.oracle.references import finish, to_clamped, to_integral
from tests.cpu.oracle.values import (
    BF16,
    F16,
    F16X2,
    F32,
    F64,
    INTEGERS,
    MODES,
    S8,
    S32,
    S64,
    TF32,
    U8,
    U32,
    U64,
    Integer,
    Packed,
)

WHOLE = (U8, S8, *INTEGERS)
REALS = (F16, F32, F64)
SAT = ("", "sat")


def ftz_for(*kinds):
    return ("", "ftz") if F32 in kinds else ""


def given(source, modifiers, value):
    return F32.flush(value) if source == F32 and "ftz" in modifiers else value


def converted(result, source, modifiers, value):
    """`.ftz` applies to single precision alone, be that the source or the result."""
    return finish(
        result, modifiers if result == F32 else modifiers - {"ftz"}, given(source, modifiers, value)
    )


def integer_to_integer():
    for result, source in product(WHOLE, repeat=2):
        yield ptx(f"cvt.{result}.{source}", result, (source,), int)
        if source.low < result.low or source.high > result.high:
            yield ptx(f"cvt.sat.{result}.{source}", result, (source,), result.clamp)


def wider_registers():
    """A source register is cut to the type, and a result is extended to its register by the type's sign."""

    def cut(result, source, value):
        return result.decode(source.decode(value))

    for result, source, register in some(product(WHOLE, WHOLE, (U32, U64)), 24):
        if register.bits >= max(result.bits, source.bits):
            yield ptx(f"cvt.{result}.{source}", register, (register,), partial(cut, result, source))
    for result, register in product(WHOLE[:4], (S32, S64)):
        yield ptx(f"cvt.rzi.{result}.f32", register, (F32,), partial(to_clamped, result, F32, "rz"))
    for source in WHOLE[:6]:
        yield ptx(f"cvt.rn.f32.{source}", F32, (U64,), lambda a, source=source: F32.round(source.decode(a)))


def integer_to_real():
    modified = []
    for result, source in product(REALS, WHOLE):
        for text, modifiers in spellings("cvt", MODES, ftz_for(result), SAT, [result], [source]):
            form = ptx(text, result, (source,), partial(finish, result, modifiers))
            if modifiers & {"ftz", "sat"}:
                modified.append(form)
            else:
                yield form
    yield from some(modified, 24)


def real_to_integer():
    def reference(result, source, mode, modifiers, value):
        return to_clamped(result, source, mode, given(source, modifiers, value))

    modified = []
    for result, source, mode in product(WHOLE, REALS, MODES):
        for text, modifiers in spellings(f"cvt.{mode}i", ftz_for(source), SAT, [result], [source]):
            form = ptx(text, result, (source,), partial(reference, result, source, mode, modifiers))
            if modifiers & {"ftz", "sat"}:
                modified.append(form)
            else:
                yield form
    yield from some(modified, 32)


def real_to_real():
    def whole(kind, mode, modifiers, value):
        return finish(kind, modifiers, to_integral(mode, given(kind, modifiers, value)))

    for result, source in product(REALS, repeat=2):
        modes = MODES if result.bits < source.bits else ""
        for text, modifiers in spellings("cvt", modes, ftz_for(result, source), SAT, [result], [source]):
            yield ptx(text, result, (source,), partial(converted, result, source, modifiers))
    for kind, mode in product(REALS, MODES):
        for text, modifiers in spellings(f"cvt.{mode}i", ftz_for(kind), SAT, [kind], [kind]):
            yield ptx(text, kind, (kind,), partial(whole, kind, mode, modifiers))


def narrow_reals():
    for kind in (F16, BF16):
        for text, modifiers in spellings("cvt", ("rn", "rz"), ("", "relu"), ("", "satfinite")):
            one = partial(finish, kind, modifiers)
            yield ptx(f"{text}.{kind}.f32", kind, (F32,), one)
            yield ptx(
                f"{text}.{kind}x2.f32", Packed(kind), (F32, F32), lambda a, b, one=one: (one(b), one(a))
            )
    yield ptx("cvt.f32.bf16", F32, (BF16,), float)
    for text, modifiers in spellings("cvt.rna", ("", "satfinite"), "tf32.f32"):
        yield ptx(text, TF32, (F32,), partial(finish, TF32, modifiers))


def saturating_packs():
    def pack(kind, a, b, c=0):
        return (c << kind.bits | kind.encode(kind.clamp(a))) << kind.bits | kind.encode(kind.clamp(b))

    for kind in (Integer(bits, signed) for bits in (2, 4, 8, 16) for signed in (False, True)):
        if kind.bits == 16:
            yield ptx(f"cvt.pack.sat.{kind}.s32", U32, (S32, S32), partial(pack, kind))
        else:
            yield ptx(f"cvt.pack.sat.{kind}.s32.b32", U32, (S32, S32, U32), partial(pack, kind))


class Byte:
    """An 8-bit float, as ml_dtypes has it."""

    bits = 8

    def __init__(self, dtype):
        self.dtype, self.huge = dtype, float(ml_dtypes.finfo(dtype).max)
        self.edges = np.arange(256, dtype=np.uint8).view(dtype).astype(float).tolist()

    def encode(self, value):
        return int(np.array(value, self.dtype).view(np.uint8))

    def decode(self, bits):
        return self.edges[bits % 256]

    def draw(self, rng):
        return rng.choice(self.edges)

    def nearest(self, modifiers, value):
        return finish(F32, modifiers, self.decode(self.encode(np.clip(value, -self.huge, self.huge))))


def eight_bit_reals():
    for name, dtype in (("e4m3x2", ml_dtypes.float8_e4m3fn), ("e5m2x2", ml_dtypes.float8_e5m2)):
        byte = Byte(dtype)
        for relu, modifiers in (("", set()), (".relu", {"relu"})):
            one = partial(byte.nearest, modifiers)
            down = f"cvt.rn.satfinite{relu}.{name}"
            yield ptx(f"{down}.f32", Packed(byte), (F32, F32), lambda a, b, one=one: (one(b), one(a)))
            yield ptx(f"{down}.f16x2", Packed(byte), (F16X2,), each_part(one))
            yield ptx(
                f"cvt.rn{relu}.f16x2.{name}",
                F16X2,
                (Packed(byte),),
                each_part(partial(finish, F16, modifiers)),
            )


FAMILIES = {
    forms.__name__: Family(forms())
    for forms in (
        integer_to_integer,
        wider_registers,
        integer_to_real,
        real_to_integer,
        real_to_real,
        narrow_reals,
        saturating_packs,
    )
}
SINCE_SM_89 = Family(eight_bit_reals())


@pytest.mark.parametrize("family", FAMILIES)
@seeded(3)
def test_conversions(device, family, seed):
    FAMILIES[family].check(seed)


@seeded(3)
def test_eight_bit_floats(device, seed):
    SINCE_SM_89.check(seed, since=89)
