"""Comparisons and selections."""

import operator
from collections.abc import Callable

from kernellab.devices.cpu.instructions.formats import FORMATS, is_nan
from kernellab.devices.cpu.instructions.handler import INTEGERS, Op, instruction
from kernellab.devices.cpu.native.ir import BOOL, F32, S32, U32, Type, Value, select

Test = Callable[[Value, Value], Value]
_SIGNED: dict[str, Test] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_INTEGER = {**_SIGNED, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_REAL: dict[str, Test] = {
    **_SIGNED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(is_nan(a) | is_nan(b)),
    "nan": lambda a, b: is_nan(a) | is_nan(b),
}


def _compare(op: Op) -> list[Value]:
    """One result for each number in a register."""
    name = op.choice(*INTEGERS, *FORMATS)
    if name in INTEGERS:
        op.option("ftz")
        return [_INTEGER[op.choice(*_INTEGER)](*op.sources(INTEGERS[name], 2))]
    format, flush = FORMATS[name], bool(op.option("ftz"))
    return list(map(_REAL[op.choice(*_REAL)], format.read(op, 1, flush), format.read(op, 2, flush)))


def _combine(op: Op, results: list[Value]) -> list[Value]:
    if how := op.option("and", "or", "xor"):
        other = op.read(3, BOOL)
        return [getattr(result, f"__{how}__")(other) for result in results]
    return results


@instruction("setp")
def set_predicate(op: Op) -> None:
    results = _compare(op)
    for part, result in enumerate(_combine(op, [*results, ~results[0]][: len(op.widths[0])])):
        op.write(result, part)


@instruction("set")
def set_register(op: Op) -> Value:
    name = op.choice(*INTEGERS, *FORMATS)
    results = _combine(op, _compare(op))
    if name in FORMATS:
        return FORMATS[name].pack([F32(result) for result in results])
    if len(results) == 2:
        return U32(results[0]) * 0xFFFF | U32(results[1]) * 0xFFFF0000
    return -INTEGERS[name](results[0])


@instruction("selp")
def select_by_predicate(op: Op) -> Value:
    return select(op.read(3, BOOL), *op.sources(Type("u", op.type().bits), 2))


@instruction("slct")
def select_by_sign(op: Op) -> Value:
    a, b = op.sources(op.type(), 2)
    if op.choice("s32", "f32") == "s32":
        return select(op.read(3, S32) >= 0, a, b)
    return select(FORMATS["f32"].read(op, 3, bool(op.option("ftz")))[0] >= 0, a, b)
