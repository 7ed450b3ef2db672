"""The intrinsics of CUDA C++, as people spell them, against exact arithmetic."""

import math
import operator
from functools import partial
from itertools import product

import numpy as np
import pytest

from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.forms import Family, Near, call, each_part
from tests.cpu.oracle.references import always, extremum, finish, flushed, rounded, to_clamped, to_integral
from tests.cpu.oracle.values import (
    BF16,
    F16,
    F32,
    F64,
    S8,
    S16,
    S32,
    S64,
    U8,
    U16,
    U32,
    U64,
    Integer,
    Packed,
    exact_root,
    inf,
)

SUFFIXES = {"rn": "rn", "rz": "rz", "rd": "rm", "ru": "rp"}
INTEGER_NAMES = {"int": S32, "uint": U32, "ll": S64, "ull": U64}


def inverse_root(a):
    if not 0 < a < inf:
        return math.copysign(inf, a) if a == 0 else 0.0 if a == inf else math.nan
    return F32.round(1 / exact_root(a))


def rounding():
    for (suffix, mode), (kind, name) in product(SUFFIXES.items(), {F32: "float", F64: "double"}.items()):
        for operation, arity in {
            "add": 2,
            "sub": 2,
            "mul": 2,
            "div": 2,
            "rcp": 1,
            "sqrt": 1,
            "fma": 3,
        }.items():
            stem = name[0] + operation if arity < 3 else "fma" + "f" * (kind == F32)
            yield call(
                f"__{stem}_{suffix}",
                kind,
                (kind,) * arity,
                partial(rounded, operation, {mode, *always(kind)}, kind),
            )
        for other, whole in INTEGER_NAMES.items():
            yield call(
                f"__{name}2{other}_{suffix}",
                whole,
                (kind,),
                flushed(kind, partial(to_clamped, whole, kind, mode)),
            )
            if kind == F32 or whole.bits == 64 or suffix == "rn":
                yield call(f"__{other}2{name}_{suffix}", kind, (whole,), partial(kind.round, mode=mode))
    for suffix, mode in SUFFIXES.items():
        yield call(f"__double2float_{suffix}", F32, (F64,), partial(finish, F32, {mode, "ftz"}))
    yield call("__frsqrt_rn", F32, (F32,), flushed(F32, inverse_root))
    yield call("__saturatef", F32, (F32,), partial(finish, F32, {"sat", "ftz"}))


def integers():
    for name, (kind, function) in {
        "__mulhi": (S32, lambda a, b: a * b >> 32),
        "__umulhi": (U32, lambda a, b: a * b >> 32),
        "__mul64hi": (S64, lambda a, b: a * b >> 64),
        "__umul64hi": (U64, lambda a, b: a * b >> 64),
        "__mul24": (S32, lambda a, b: Integer(24, True).decode(a) * Integer(24, True).decode(b)),
        "__umul24": (U32, lambda a, b: a % 2**24 * (b % 2**24)),
        "__hadd": (S32, lambda a, b: a + b >> 1),
        "__uhadd": (U32, lambda a, b: a + b >> 1),
        "__rhadd": (S32, lambda a, b: a + b + 1 >> 1),
        "__urhadd": (U32, lambda a, b: a + b + 1 >> 1),
    }.items():
        yield call(name, kind, (kind, kind), function)
    for suffix, kind in (("", U32), ("ll", U64)):
        yield call(f"__popc{suffix}", S32, (kind,), int.bit_count)
        yield call(f"__clz{suffix}", S32, (kind,), lambda a, kind=kind: kind.bits - a.bit_length())
        yield call(f"__ffs{suffix}", S32, (kind,), lambda a: (a & -a).bit_length())
        yield call(f"__brev{suffix}", kind, (kind,), lambda a, kind=kind: int(f"{a:0{kind.bits}b}"[::-1], 2))
    yield call("__sad", U32, (S32, S32, U32), lambda a, b, c: abs(a - b) + c)
    yield call("__usad", U32, (U32,) * 3, lambda a, b, c: abs(a - b) + c)
    for suffix, limit in (("", lambda n: n % 32), ("c", partial(min, 32))):
        yield call(
            f"__funnelshift_l{suffix}", U32, (U32,) * 3, lambda a, b, n, f=limit: (b << 32 | a) << f(n) >> 32
        )
        yield call(
            f"__funnelshift_r{suffix}", U32, (U32,) * 3, lambda a, b, n, f=limit: (b << 32 | a) >> f(n)
        )
    quad = Packed(U8, 4)
    yield call(
        "__byte_perm",
        quad,
        (quad, quad, U32),
        lambda a, b, s: tuple((a + b)[s >> 4 * i & 7] for i in range(4)),
    )
    yield call("__double2hiint", S32, (F64,), lambda a: None if math.isnan(a) else F64.encode(a) >> 32)
    yield call("__double2loint", S32, (F64,), lambda a: None if math.isnan(a) else F64.encode(a))
    yield call("__hiloint2double", F64, (U32, U32), lambda a, b: F64.decode(a << 32 | b))


def distance(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


def simd():
    for unsigned, signed, count in ((U16, S16, 2), (U8, S8, 4)):
        table = {
            "abs": (signed, 1, abs),
            "neg": (signed, 1, operator.neg),
            "absss": (signed, 1, lambda a, t=signed: t.clamp(abs(a))),
            "negss": (signed, 1, lambda a, t=signed: t.clamp(-a)),
            "add": (unsigned, 2, operator.add),
            "sub": (unsigned, 2, operator.sub),
            "haddu": (unsigned, 2, lambda a, b: a + b >> 1),
            "avgu": (unsigned, 2, lambda a, b: a + b + 1 >> 1),
            "avgs": (signed, 2, lambda a, b: a + b + (a + b >= 0) >> 1),
        }
        relations = {"eq": (unsigned, operator.eq), "ne": (unsigned, operator.ne)}
        for letter, t in (("u", unsigned), ("s", signed)):
            table[f"add{letter}s"] = (t, 2, lambda a, b, t=t: t.clamp(a + b))
            table[f"sub{letter}s"] = (t, 2, lambda a, b, t=t: t.clamp(a - b))
            table[f"absdiff{letter}"] = (t, 2, lambda a, b: abs(a - b))
            table[f"min{letter}"], table[f"max{letter}"] = (t, 2, min), (t, 2, max)
            relations |= {name + letter: (t, getattr(operator, name)) for name in ("lt", "le", "gt", "ge")}
            yield call(f"__vsad{letter}{count}", U32, (Packed(t, count),) * 2, distance)
        for name, (t, relation) in relations.items():
            table[f"set{name}"] = (t, 2, relation)
            table[f"cmp{name}"] = (t, 2, lambda a, b, relation=relation: -relation(a, b))
        for name, (t, arity, function) in table.items():
            yield call(
                f"__v{name}{count}", Packed(t, count), (Packed(t, count),) * arity, each_part(function)
            )


def dynamic_programming():
    def of_three(pick, floor, *operands):
        return max(pick(operands), floor)

    def of_a_sum(kind, pick, floor, a, b, c):
        return max(pick(a + b, c), floor) if kind.low <= a + b <= kind.high else None

    for kind, pick in product((S32, U32, Packed(S16), Packed(U16)), (min, max)):
        part, lift = (kind.part, each_part) if isinstance(kind, Packed) else (kind, lambda f: f)
        for relu, floor in (("", part.low), ("_relu", 0))[: 1 + part.signed]:
            name, operands = pick.__name__, (kind,) * 3
            yield call(f"__vi{name}3_{kind}{relu}", kind, operands, lift(partial(of_three, pick, floor)))
            yield call(
                f"__viadd{name}_{kind}{relu}", kind, operands, lift(partial(of_a_sum, part, pick, floor))
            )


HALVES = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
template <class To, class From> __device__ To as(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
"""


def one_ulp(kind, function, a):
    with np.errstate(all="ignore"):
        nearest = kind.round(float(function(np.float64(a))))
    if kind == BF16 and not all(x == 0 or not abs(x) < kind.tiny for x in (a, nearest)):
        return None
    return Near(nearest, kind.ulp(nearest)) if math.isfinite(nearest) else nearest


def saturated(operation, kind, *operands):
    """For bfloat16 the header clamps with min and max, which may keep the sign of a zero."""
    zeros = [x for x in rounded(operation, (), kind, *operands) if x == 0]
    return rounded(operation, {"sat"}, kind, *operands) + zeros


def half_precision(kind, name, c_name):
    def both(one, two, arity, reference):
        for function, t, c, raw in ((one, kind, c_name, "short"), (two, Packed(kind), c_name + "2", "int")):
            arguments = ", ".join(f"as<{c}>({x})" for x in "abc"[:arity])
            text = f"as<unsigned {raw}>({function}({arguments}))"
            yield call(text, t, (t,) * arity, reference if t == kind else each_part(reference))

    for operation, arity in {"add": 2, "sub": 2, "mul": 2, "fma": 3, "neg": 1, "abs": 1}.items():
        yield from both(f"__h{operation}", f"__h{operation}2", arity, partial(rounded, operation, (), kind))
        if arity > 1:
            yield from both(
                f"__h{operation}_sat", f"__h{operation}2_sat", arity, partial(saturated, operation, kind)
            )
    yield from both("__hfma_relu", "__hfma2_relu", 3, partial(rounded, "fma", {"relu"}, kind))
    for pick in ("min", "max"):
        yield from both(f"__h{pick}", f"__h{pick}2", 2, partial(extremum, {pick}, kind))
        yield from both(f"__h{pick}_nan", f"__h{pick}2_nan", 2, partial(extremum, {pick, "NaN"}, kind))
    for function, mode in {"rint": "rn", "trunc": "rz", "floor": "rm", "ceil": "rp"}.items():
        yield from both(f"h{function}", f"h2{function}", 1, partial(to_integral, mode))
    for function, reference in {
        **{f: getattr(np, f) for f in ("sqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos")},
        "rsqrt": lambda a: 1 / np.sqrt(a),
        "rcp": np.reciprocal,
        "exp10": lambda a: 10**a,
    }.items():
        yield from both(f"h{function}", f"h2{function}", 1, partial(one_ulp, kind, reference))
    for relation in ("eq", "lt", "le", "gt", "ge"):
        text = f"__h{relation}(as<{c_name}>(a), as<{c_name}>(b))"
        yield call(text, U32, (kind, kind), getattr(operator, relation))
    for suffix, mode in SUFFIXES.items():
        for other, source in {"float": F32, "short": S16, "ushort": U16, **INTEGER_NAMES}.items():
            text = f"as<unsigned short>(__{other}2{name}_{suffix}(a))"
            yield call(text, kind, (source,), partial(kind.round, mode=mode))
            if source != F32:
                text = f"__{name}2{other}_{suffix}(as<{c_name}>(a))"
                yield call(text, source, (kind,), partial(to_clamped, source, kind, mode))
    yield call(f"as<unsigned short>(__double2{name}(a))", kind, (F64,), kind.round)
    yield call(f"__{name}2float(as<{c_name}>(a))", F32, (kind,), float)


FAMILIES = {forms.__name__: Family(forms()) for forms in (rounding, integers, simd, dynamic_programming)}
FAMILIES["half"] = Family(half_precision(F16, "half", "__half"), prelude=HALVES)
FAMILIES["bfloat16"] = Family(half_precision(BF16, "bfloat16", "__nv_bfloat16"), prelude=HALVES)


@pytest.mark.parametrize("family", FAMILIES)
@seeded(2)
def test_intrinsics(device, family, seed):
    FAMILIES[family].check(seed)
