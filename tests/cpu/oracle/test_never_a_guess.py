"""Spellings that the CPU device need not run, each close to one that it does: it is right, or it refuses."""

import contextlib
import math
import operator
from functools import partial

import pytest

import kernellab as kl
from tests.cpu.oracle.forms import Family, each_part, ptx
from tests.cpu.oracle.references import extremum, finish, rounded, to_clamped, to_integral
from tests.cpu.oracle.values import BF16, BF16X2, F16, F32, F64, S8, S16, S32, TF32, U8, U16, U32, U64, Packed

PAIR, QUAD, F32X2 = Packed(S16), Packed(U8, 4), Packed(F32)


def in_single(name, *operands):
    return rounded(name, (), F32, *operands)


def least_of_three(*operands):
    return extremum({"min"}, F32, extremum({"min"}, F32, *operands[:2]), operands[2])


# By the first architecture that has them.
FORMS = {
    80: [
        ptx("vadd.s32.s32.s32.sat", S32, (S32, S32), lambda a, b: S32.clamp(a + b)),
        ptx("vsub.u32.u32.u32.sat", U32, (U32, U32), lambda a, b: U32.clamp(a - b)),
        ptx("vabsdiff.u32.u32.u32.add", U32, (U32,) * 3, lambda a, b, c: abs(a - b) + c),
        ptx("vmin.s32.s32.s32.max", S32, (S32,) * 3, lambda a, b, c: max(min(a, b), c)),
        ptx("vshr.u32.u32.u32.wrap.add", U32, (U32,) * 3, lambda a, b, c: (a >> b % 32) + c),
        ptx("vadd.u32.u32.u32 %0, %1.b1, %2.h1;", U32, (QUAD, U32), lambda a, b: a[1] + (b >> 16)),
        ptx("vadd4.u32.u32.u32.sat", QUAD, (QUAD,) * 3, each_part(lambda a, b, c: U8.clamp(a + b))),
        ptx(
            "vsub4.s32.s32.s32.sat",
            Packed(S8, 4),
            (Packed(S8, 4),) * 3,
            each_part(lambda a, b, c: S8.clamp(a - b)),
        ),
        ptx("vmax2.s32.s32.s32.add", S32, (PAIR, PAIR, S32), lambda a, b, c: sum(map(max, a, b)) + c),
        ptx("vavrg4.u32.u32.u32", QUAD, (QUAD,) * 3, each_part(lambda a, b, c: a + b + 1 >> 1)),
        ptx("vset4.u32.u32.lt", QUAD, (QUAD,) * 3, each_part(lambda a, b, c: a < b)),
        ptx(
            "vabsdiff4.u32.u32.u32 %0.b10, %1, %2, %3;",
            QUAD,
            (QUAD,) * 3,
            lambda a, b, c: (abs(a[0] - b[0]), abs(a[1] - b[1]), *c[2:]),
        ),
        ptx(
            ".reg .pred p, q; setp.ne.u32 q, %2, 0; lop3.and.b32 _|p, %1, %1, %1, 128, q;"
            " selp.u32 %0, 1, 0, p;",
            U32,
            (U32, U32),
            lambda a, b: bool(a and b),
        ),
        ptx("add.s32 %0, %1, (3 << 4) - 010 + 0b11;", S32, (S32,), lambda a: a + 43),
        ptx("add.s32 %0, %1, 010;", S32, (S32,), lambda a: a + 8),
        ptx("add.u32 %0, %1, WARP_SZ;", U32, (U32,), lambda a: a + 32),
        ptx("add.rn.f32 %0, %1, 0.1;", F32, (F32,), lambda a: in_single("add", a, F32.round(0.1))),
        ptx("add.rn.f32 %0, %1, 0d3FF8000000000000;", F32, (F32,), lambda a: in_single("add", a, 1.5)),
        ptx("mul.rn.f64 %0, %1, -1.5e1;", F64, (F64,), lambda a: a * -15),
        ptx(
            ".reg .v2 .u32 v; mov.u32 v.x, %1; mov.u32 v.y, %2; sub.u32 %0, v.x, v.y;",
            U32,
            (U32, U32),
            operator.sub,
        ),
        ptx(
            ".reg .b128 x; .reg .b64 y; mov.b128 x, {%1, %2}; mov.b128 {y, %0}, x;",
            U64,
            (U64, U64),
            lambda a, b: b,
        ),
    ],
    90: [
        *(
            ptx(f"{name}.rn.bf16", BF16, (BF16, BF16), partial(rounded, name, (), BF16))
            for name in ("add", "mul")
        ),
        ptx("sub.bf16x2", BF16X2, (BF16X2, BF16X2), each_part(partial(rounded, "sub", (), BF16))),
        ptx("set.lt.u32.bf16", U32, (BF16, BF16), lambda a, b: -(a < b)),
        ptx("set.lt.bf16x2.bf16x2", BF16X2, (BF16X2, BF16X2), each_part(lambda a, b: float(a < b))),
        ptx("cvt.rp.bf16.f64", BF16, (F64,), partial(finish, BF16, {"rp"})),
        ptx("cvt.rn.bf16.u64", BF16, (U64,), BF16.round),
        ptx("cvt.rn.bf16.f16", BF16, (F16,), BF16.round),
        ptx("cvt.rz.f16.bf16", F16, (BF16,), partial(finish, F16, {"rz"})),
        ptx("cvt.rmi.s32.bf16", S32, (BF16,), partial(to_clamped, S32, BF16, "rm")),
        ptx("cvt.rni.bf16.bf16", BF16, (BF16,), partial(to_integral, "rn")),
        ptx("cvt.rn.tf32.f32", TF32, (F32,), TF32.round),
        ptx("cvt.rz.relu.tf32.f32", TF32, (F32,), partial(finish, TF32, {"rz", "relu"})),
        ptx("add.s16x2", PAIR, (PAIR, PAIR), each_part(operator.add)),
        ptx("min.u16x2", Packed(U16), (Packed(U16),) * 2, each_part(min)),
        ptx("max.relu.s16x2", PAIR, (PAIR, PAIR), each_part(partial(max, 0))),
        ptx("min.relu.s32", S32, (S32, S32), lambda a, b: max(min(a, b), 0)),
    ],
    100: [
        ptx("min.f32", F32, (F32,) * 3, least_of_three),
        ptx("max.abs.f32", F32, (F32,) * 3, lambda *x: None if any(map(math.isnan, x)) else max(map(abs, x))),
        ptx("add.rn.f32x2", F32X2, (F32X2, F32X2), each_part(partial(in_single, "add"))),
        ptx("fma.rn.f32x2", F32X2, (F32X2,) * 3, each_part(partial(in_single, "fma"))),
        ptx("add.rn.f32.f16", F32, (F16, F32), partial(in_single, "add")),
        ptx("fma.rn.f32.bf16", F32, (BF16, BF16, F32), partial(in_single, "fma")),
    ],
}


@pytest.mark.parametrize(
    ("since", "form"),
    [pytest.param(since, form, id=form.name) for since, forms in FORMS.items() for form in forms],
)
def test_right_or_refused(device, since, form):
    with contextlib.suppress(kl.UnsupportedError):
        for seed in (0, 1):
            Family([form]).check(seed, since=since)
