"""Instructions of every family again: in part of a warp, under a predicate, in place, and with literals."""

import random
from dataclasses import replace

import pytest

from tests.cpu.oracle import test_compare, test_convert, test_integer, test_real
from tests.cpu.oracle.effort import EFFORT
from tests.cpu.oracle.forms import Family, constraint, ptx, unlimited
from tests.cpu.oracle.values import BOOL, F32, F64, Integer, Limited


def every_opcode():
    """A few spellings of each opcode, or in a long run all of them."""
    by_opcode = {}
    for module in (test_integer, test_real, test_convert, test_compare):
        for name, family in module.FAMILIES.items():
            for form in family.forms:
                by_opcode.setdefault((name, form.name.split(".")[0]), []).append(form)
    rng = random.Random(0)
    return [form for forms in by_opcode.values() for form in (forms if EFFORT > 1 else [rng.choice(forms)])]


def with_switch(form, label, text):
    """`text` runs the form where its last operand is 1. Elsewhere the result keeps what it held."""
    kept = form.result.edges[2]
    setup = f"mov.b{max(form.result.bits, 16)} %0, {literal(form.result, kept)};"
    setup += f" .reg .pred on; setp.ne.u32 on, %{len(form.operands) + 1}, 0;"
    changed = ptx(
        f"{setup} {text}",
        form.result,
        (*form.operands, BOOL),
        lambda *x: form.reference(*x[:-1]) if x[-1] else kept,
    )
    return replace(changed, name=f"{form.name} {label}")


def literal(kind, value):
    kind = unlimited(kind)
    if kind in (F32, F64):
        return f"0{constraint(kind)}{kind.encode(value):0{kind.bits // 4}X}"
    return str(value) if isinstance(kind, Integer) else hex(kind.encode(value))


def in_a_branch(form):
    return with_switch(form, "in a branch", f"@!on bra past; {{ {form.ptx} }} past:")


def predicated(form):
    return with_switch(form, "under a predicate", f"@on {form.ptx}") if form.ptx.count(";") == 1 else None


def in_place(form):
    same = [i + 1 for i, kind in enumerate(form.operands) if constraint(kind) == constraint(form.result)]
    if not same or form.ptx.count(";") > 1:
        return None
    source = f"%{random.Random(form.name).choice(same)}"
    text = f"mov.b{max(form.result.bits, 16)} %0, {source}; {form.ptx.replace(source, '%0')}"
    return ptx(text, form.result, form.operands, form.reference)


def with_a_literal(form):
    rng = random.Random(form.name)
    place = rng.randrange(len(form.operands))
    kind = form.operands[place]
    if not (isinstance(unlimited(kind), Integer) or unlimited(kind) in (F32, F64)) or form.name.startswith(
        "cvt"
    ):
        return None
    value = kind.draw(rng) or kind.edges[1]
    operands = (*form.operands[:place], Limited(unlimited(kind), [value]), *form.operands[place + 1 :])
    return ptx(form.ptx.replace(f"%{place + 1}", literal(kind, value)), form.result, operands, form.reference)


FAMILIES = {
    change.__name__: Family(filter(None, map(change, every_opcode())))
    for change in (in_a_branch, predicated, in_place, with_a_literal)
}


@pytest.mark.parametrize("family", FAMILIES)
def test_ways_to_use_an_instruction(device, family):
    FAMILIES[family].check(seed=1, rows=80)
