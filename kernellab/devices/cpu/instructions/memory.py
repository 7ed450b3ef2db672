"""Loads and stores. Their last operand is the number of their site."""

from collections.abc import Iterator

from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.native import races
from kernellab.devices.cpu.native.addressing import locate
from kernellab.devices.cpu.native.ir import (
    BOOL,
    U8,
    U32,
    U64,
    Operand,
    Type,
    Value,
    Variable,
    each_bit,
    either,
    gather,
    load,
    loop,
    select,
    store,
    when,
)
from kernellab.devices.cpu.native.state import ALL, LANE, Stop

_CACHE_HINTS = ("L1::", "L2::", "ca", "cg", "cs", "cv", "lu", "wb", "wt", "nc")
SCOPES = ("cta", "gpu", "sys")


def space_of(op: Op) -> str:
    return op.option("global", "shared", "shared::cta", "local", "const").removesuffix("::cta") or "generic"


class Place:
    """Where the lanes of an access point: a register, and a number to add to it."""

    def __init__(self, op: Op, space: str, register: Value, bits: int, offset: Operand, site: Value) -> None:
        self._op, self._space, self._register, self._bits = op, space, register, bits
        self._offset, self._site = offset, site

    @classmethod
    def of(cls, op: Op, operand: int, space: str, site: int = 0) -> "Place":
        register, bits = op.register(operand), op.widths[operand][0]
        return cls(op, space, register, bits, op.word(operand, 1), op.word(-1, site))

    def groups(self, verb: str, size: Operand, lanes: Value) -> Iterator[Value]:
        """A loop over the allocations that the lanes touch, of which there is nearly always one."""
        op, rest = self._op, Variable(lanes)
        find = locate[self._space, str(self._bits), verb]
        with loop() as leave_if:
            group = find(op.machine, self._register, self._offset, rest.value, size, self._site)
            with when(group == 0, rarely=True):
                op.stop(Stop.BAD_ACCESS)
            yield group
            rest.value &= ~group
            leave_if(rest.value == 0)

    def is_shared(self) -> Value:
        """Whether the current group's memory is."""
        return self._op.machine.host - self._op.block.shared < self._op.machine.shared_bytes

    def host(self, lane: Value) -> Value:
        return self._op.machine.host + self._op.machine.item("offsets", lane)

    def _contiguous(self, size: int, group: Value) -> Value:
        machine = self._op.machine
        return ((machine.offsets == LANE * size + machine.item("offsets", U32(0))).view(U32) & group) == ALL

    def fetch(self, size: int, lanes: Value, into: Value) -> None:
        """Copy each lane's bytes to `into`, one lane after another."""
        for group in self.groups("read", size, lanes):
            with either(self._contiguous(size, group)) as (together, apart):
                with together:
                    store(into, load(U8.times(32 * size), self.host(U32(0))))
                with apart:
                    for lane in each_bit(group):
                        store(into + lane * size, load(_chunk(size), self.host(lane)))

    def gather(self, type: Type) -> Iterator[tuple[Value, Value]]:
        """One number for each lane, with the lanes that it is for."""
        op, values = self._op, Variable(type.times(32)(0))
        for group in self.groups("read", type.bits // 8, op.mask):
            with either(self._contiguous(type.bits // 8, group)) as (together, apart):
                with together:
                    values.value = load(type.times(32), self.host(U32(0)))
                with apart, either(self._contiguous(0, U32(ALL))) as (one_place, scattered):
                    with one_place:
                        values.value = load(type, self.host(U32(0)))
                    with scattered:
                        values.value = gather(type, op.machine.host, op.machine.offsets)
            yield values.value, group

    def deliver(self, size: int, lanes: Value) -> None:
        """Copy each lane's bytes from `machine.staged`."""
        staged = self._op.machine.at("staged")
        for group in self.groups("write", size, lanes):
            with either(self._contiguous(size, group)) as (together, apart):
                with together:
                    store(self.host(U32(0)), load(U8.times(32 * size), staged))
                with apart:
                    for lane in each_bit(group):
                        store(self.host(lane), load(_chunk(size), staged + lane * size))


def _chunk(size: int) -> Type:
    return Type("u", 8 * size) if size <= 8 else U64.times(size // 8)


def _elements(op: Op) -> tuple[Type, int]:
    op.ignore(*_CACHE_HINTS, *SCOPES, "weak", "mmio")
    count = int((op.option("v2", "v4", "v8") or "v1")[1:])
    type = op.type()
    return Type(type.kind.replace("f", "u"), type.bits), count


@instruction("ld", "ldu")
def load_(op: Op) -> None:
    place, (type, count) = Place.of(op, 1, space_of(op)), _elements(op)
    if count == 1:
        for values, group in place.gather(type):
            op.write(values, lanes=select(group == op.mask, group | op.spare_lanes, group))
    else:
        place.fetch(count * type.bits // 8, op.mask, op.machine.at("staged"))
        values = load(type.times(32 * count), op.machine.at("staged"))
        for part in range(count):
            op.write(values.shuffle(range(part, 32 * count, count)), part)
    if op.option("volatile", "relaxed", "acquire"):
        races.acquire(op.machine)


@instruction("heed")
def heed(op: Op) -> None:
    """Only the checks of a load. The operands are its address, its size, and which lanes make it."""
    place, chosen = Place.of(op, 0, space_of(op)), op.read(2, BOOL).view(U32)
    lanes = (~chosen if op.option("unless") else chosen) & op.mask
    with when(lanes != 0):
        for _ in place.groups("read", op.word(1), lanes):
            pass


@instruction("st")
def store_(op: Op) -> None:
    place, (type, count) = Place.of(op, 0, space_of(op)), _elements(op)
    parts = [op.read(1, type, part) for part in range(count)]
    while len(parts) > 1:
        parts = [a.shuffle(range(2 * a.type.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    store(
        op.machine.at("staged"), parts[0].shuffle([at % count * 32 + at // count for at in range(32 * count)])
    )
    if order := op.option("volatile", "relaxed", "release"):
        op.machine.changed = 1
    if order == "release":
        races.release(op.machine)
    place.deliver(count * type.bits // 8, op.mask)


@instruction("argument")
def argument(op: Op) -> None:
    """`ld.param` of a kernel's own parameter."""
    type, count = _elements(op)
    for part in range(count):
        op.write(load(type, op.machine.parameters + op.word(1) + part * type.bits // 8), part)


@instruction("createpolicy")
def create_policy(op: Op) -> Value:
    op.ignore("fractional", "range", "global", "cvt", "L2", "b64")
    return U64(0)
