"""A handler runs one form of instruction for a whole warp, and jumps to the next instruction's handler.

An instruction in memory is its handler's address, a word that says which idle lanes it may overwrite, and
one word for each operand: a register's offset in the warp, or a plain number.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

from kernellab.devices.cpu.native.ir import (
    BOOL,
    F32,
    F64,
    U32,
    Ref,
    Type,
    Value,
    either,
    finish,
    load,
    store,
)
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.scheduler import HANDLER, jump
from kernellab.devices.cpu.native.state import ALL, Block, Machine, Stop, Warp, blend, lanes_of

HEADER_WORDS = 3
INTEGERS = {f"{k}{bits}": Type(k.replace("b", "u"), bits) for k in "bus" for bits in (8, 16, 32, 64)}
TYPES = {**INTEGERS, "f32": F32, "f64": F64, "pred": BOOL}


class UnknownFormError(Exception):
    """No handler means exactly this."""


class Op:
    """The instruction that a handler is being written for.

    Asking about a modifier uses it up. One that nothing asked about makes the form unknown, so no
    instruction runs with part of its meaning ignored.
    """

    def __init__(self, opcode: str, shapes: str, ip: Value, warp: Value, machine: Value, mask: Value) -> None:
        self.name, *self.modifiers = opcode.split(".")
        self.widths = [[int(bits) for bits in shape.split("+")] for shape in shapes.split(",") if shape]
        self._starts = list(itertools.accumulate(map(len, self.widths), initial=HEADER_WORDS))
        self.ip, self.warp, self.machine, self.mask = ip, Ref(Warp, warp), Ref(Machine, machine), mask
        self.flushed: dict[str, Value] = {}  # results known not to be subnormal, by the name of their bits

    @property
    def block(self) -> Ref:
        return Ref(Block, self.machine.block)

    @property
    def following(self) -> Value:
        return self.ip + 4 * self._starts[-1]

    @property
    def spare_lanes(self) -> Value:
        return load(U32, self.ip + 8)

    def option(self, *names: str) -> str:
        """The first modifier that is one of `names`, or an empty string."""
        found = next((modifier for modifier in self.modifiers if modifier in names), "")
        if found:
            self.modifiers.remove(found)
        return found

    def choice(self, *names: str) -> str:
        if found := self.option(*names):
            return found
        raise UnknownFormError

    def ignore(self, *prefixes: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if not modifier.startswith(prefixes)]

    def type(self) -> Type:
        return TYPES[self.choice(*TYPES)]

    def position(self, operand: int, part: int) -> int:
        return self._starts[operand % len(self.widths)] + part

    def word(self, operand: int, part: int = 0) -> Value:
        return load(U32, self.ip + 4 * self.position(operand, part))

    def register(self, operand: int, part: int = 0) -> Value:
        return self.warp.address + self.word(operand, part)

    def held(self, operand: int, part: int) -> Value:
        bits, address = self.widths[operand][part], self.register(operand, part)
        return lanes_of(load(U32, address)) if bits == 1 else load(Type("u", bits, 32), address)

    def hold(self, value: Value, part: int, lanes: Value | None) -> None:
        put_register(self.register(0, part), value, self.mask | self.spare_lanes if lanes is None else lanes)

    def read(self, operand: int, type: Type, part: int = 0) -> Value:
        """A register's low bits, as `type`. Registers hold only bits; the instruction gives them a type."""
        return _resized(self.held(operand, part), type.bits).view(type)

    def sources(self, type: Type, count: int) -> list[Value]:
        return [self.read(operand, type) for operand in range(1, count + 1)]

    def write(self, value: Value, part: int = 0, lanes: Value | None = None) -> None:
        """Set the destination in the running lanes, or in just `lanes`. A wider register is extended."""
        value = value if value.type.lanes else value.splat(32)
        self.hold(_resized(value.raw if value.type.kind == "f" else value, self.widths[0][part]), part, lanes)

    def stop(self, why: Stop) -> None:
        """Go back to Python, which finds the instruction at `warp.ip`."""
        self.warp.ip, self.warp.mask = self.ip, self.mask
        finish(why)


def _resized(value: Value, bits: int) -> Value:
    return value != 0 if bits == 1 < value.type.bits else value.to(Type("u", bits))


def put_register(address: Value, value: Value, lanes: Value) -> None:
    if value.type.bits == 1:
        store(address, value.view(U32) & lanes | load(U32, address) & ~lanes)
        return
    with either(lanes == ALL) as (whole, partly):
        with whole:
            store(address, value)
        with partly:
            blend(address, value, lanes)


Meaning = Callable[[Op], Value | None]  # may give the destination's value instead of writing it
_FAMILIES: dict[str, list[tuple[frozenset[str], Meaning]]] = {}


def instruction(*names: str, types: tuple[str, ...] = ()) -> Callable[[Meaning], Meaning]:
    """Register what opcodes mean. A meaning that names `types` goes first, for forms with one of them."""

    def register(meaning: Meaning) -> Meaning:
        for name in names:
            meanings = _FAMILIES.setdefault(name, [])
            meanings.insert(0 if types else len(meanings), (frozenset(types), meaning))
        return meaning

    return register


def perform(op: Op) -> None:
    fitting = (m for types, m in _FAMILIES.get(op.name, ()) if not types or types.intersection(op.modifiers))
    meaning = next(fitting, None)
    if meaning is None:
        raise UnknownFormError
    result = meaning(op)
    if op.modifiers:
        raise UnknownFormError
    if result is not None:
        op.write(result)


@routine(*HANDLER)
def handler(opcode: str, shapes: str, ip: Value, warp: Value, machine: Value, mask: Value) -> None:
    perform(op := Op(opcode, shapes, ip, warp, machine, mask))
    jump(op.following, op.warp, op.machine, mask)
