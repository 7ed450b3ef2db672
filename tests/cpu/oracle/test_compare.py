"""Comparison and selection against Python's."""

import math
import operator
from functools import partial
from itertools import product

import pytest

from tests.cpu.oracle.effort import seeded, some
from tests.cpu.oracle.forms import Family, ptx
from tests.cpu.oracle.values import (
    BOOL,
    F16,
    F16X2,
    F32,
    F64,
    INTEGERS,
    S16,
    S32,
    U16,
    U32,
    U64,
    Packed,
)

ORDERED = ("eq", "ne", "lt", "le", "gt", "ge")
UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
FLOATING = (*ORDERED, *(name + "u" for name in ORDERED), "num", "nan")
JOINS = [(name, negated) for name in ("and", "or", "xor") for negated in ("", "!")]
PREDICATES = ".reg .pred p, q, c; .reg .b32 t; setp.ne.u32 c, %3, 0;"


def holds(relation, kind, ftz, a, b):
    if ftz:
        a, b = kind.flush(a), kind.flush(b)
    if math.isnan(a) or math.isnan(b):
        return relation == "nan" or relation.endswith("u")
    if relation in ("num", "nan"):
        return relation == "num"
    return getattr(operator, UNSIGNED.get(relation, relation[:2]))(a, b)


def comparisons():
    """Each relation with each type it applies to: (relation, type's name, type, ftz)."""
    for kind in (U16, U32, U64):
        yield from ((relation, f"b{kind.bits}", kind, "") for relation in ("eq", "ne"))
    for kind in INTEGERS:
        yield from ((r, kind, kind, "") for r in (*ORDERED, *([] if kind.signed else UNSIGNED)))
    for kind, relation in product((F16, F16X2, F32, F64), FLOATING):
        yield from ((relation, kind, kind, ftz) for ftz in ("", ".ftz")[: 1 if kind == F64 else 2])


def outcomes(relation, kind, ftz, join, a, b, c):
    """Both predicates of `setp`: one for each half of a packed type, or else the test and its opposite."""
    if isinstance(kind, Packed):
        tests = [holds(relation, kind.part, ftz, *pair) for pair in zip(a, b, strict=True)]
    else:
        tests = [test := holds(relation, kind, ftz, a, b), not test]
    if not join:
        return tests
    return [getattr(operator, f"__{join[0]}__")(test, bool(c) != bool(join[1])) for test in tests]


def spelt(relation, ftz, join):
    return (f"{relation}.{join[0]}{ftz}", f", {join[1]}c") if join else (f"{relation}{ftz}", "")


def setp(relation, name, kind, ftz, join=None):
    def reference(*operands):
        p, q = outcomes(relation, kind, ftz, join, *operands)
        return p if kind == F16 else p + 2 * q

    modifiers, third = spelt(relation, ftz, join)
    if kind == F16:  # it alone has no second predicate
        text = f"setp.{modifiers}.{name} p, %1, %2{third}; selp.u32 %0, 1, 0, p;"
    else:
        text = f"setp.{modifiers}.{name} p|q, %1, %2{third};"
        text += " selp.u32 t, 2, 0, q; @p add.u32 t, t, 1; mov.u32 %0, t;"
    return ptx(f"{PREDICATES} {text}", U32, (kind, kind, BOOL), reference)


def set_value(result, relation, name, kind, ftz, join):
    def reference(*operands):
        tests = outcomes(relation, kind, ftz, join, *operands)
        if result == F16X2:
            return tuple(map(float, tests))
        if kind == F16X2:
            return 0xFFFF * tests[0] + 0xFFFF0000 * tests[1]
        return float(tests[0]) if result in (F16, F32) else -tests[0]

    modifiers, third = spelt(relation, ftz, join)
    text = f"{PREDICATES} set.{modifiers}.{result}.{name} %0, %1, %2{third};"
    return ptx(text, result, (kind, kind, BOOL), reference)


def predicates():
    return (setp(*comparison) for comparison in comparisons())


def joined_predicates():
    return (setp(*comparison, join) for comparison, join in some(product(comparisons(), JOINS), 48))


def values():
    results = {F16: (U16, S16, U32, S32, F16), F16X2: (F16X2, U32, S32)}
    every = [
        (result, *comparison, join)
        for comparison, join in product(comparisons(), (None, JOINS[0], JOINS[3], JOINS[4]))
        for result in results.get(comparison[2], (U32, S32, F32, F16))
        if not (result == F16 and comparison[0] in UNSIGNED)
    ]
    return (set_value(*choice) for choice in some(every, 96))


def selections():
    def by_sign(ftz, a, b, c):
        return a if (F32.flush(c) if ftz else c) >= 0 else b

    for name, kind in [
        *((t, t) for t in (*INTEGERS, F32, F64)),
        *((f"b{t.bits}", t) for t in (U16, U32, U64)),
    ]:
        text = f"{PREDICATES} selp.{name} %0, %1, %2, c;"
        yield ptx(text, kind, (kind, kind, BOOL), lambda a, b, c: a if c else b)
        yield ptx(f"slct.{name}.s32", kind, (kind, kind, S32), partial(by_sign, False))
        yield ptx(f"slct.{name}.f32", kind, (kind, kind, F32), partial(by_sign, False))
        yield ptx(f"slct.ftz.{name}.f32", kind, (kind, kind, F32), partial(by_sign, True))
        yield ptx(f"slct.{name}.f32 %0, %1, %2, 0fBF800000;", kind, (kind, kind), lambda a, b: b)


FAMILIES = {forms.__name__: Family(forms()) for forms in (predicates, joined_predicates, values, selections)}


@pytest.mark.parametrize("family", FAMILIES)
@seeded(2)
def test_comparisons(device, family, seed):
    FAMILIES[family].check(seed)
