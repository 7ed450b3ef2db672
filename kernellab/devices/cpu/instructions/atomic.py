"""Atomic operations, and the barrier objects that live in shared memory."""

from collections.abc import Callable

from kernellab.devices.cpu.instructions.formats import FORMATS
from kernellab.devices.cpu.instructions.handler import INTEGERS, Op, instruction
from kernellab.devices.cpu.instructions.memory import SCOPES, Place, space_of
from kernellab.devices.cpu.native import races
from kernellab.devices.cpu.native.ir import (
    U32,
    U64,
    Type,
    Value,
    each_bit,
    load,
    maximum,
    minimum,
    select,
    store,
)

_UPDATES: dict[str, Callable[..., Value]] = {
    "add": lambda old, a: old + a,
    "and": lambda old, a: old & a,
    "or": lambda old, a: old | a,
    "xor": lambda old, a: old ^ a,
    "min": minimum,
    "max": maximum,
    "inc": lambda old, a: select(old >= a, 0, old + 1),
    "dec": lambda old, a: select((old == 0) | (old > a), a, old - 1),
    "exch": lambda old, a: a,
    "cas": lambda old, a, b: select(old == a, b, old),
}


def _update(op: Op, place: Place, type: Type, change: Callable[..., Value], *operands: Value) -> Value:
    """Apply `change` for one lane after another, and give the values that they found."""
    size, scratch = type.bits // 8, op.machine.at("scratch")
    found, *inputs = (scratch + 256 * at for at in range(len(operands) + 1))
    for address, operand in zip(inputs, operands, strict=True):
        store(address, type(operand))
    for group in place.groups("update", size, op.mask):
        for lane in each_bit(group):
            host = place.host(lane)
            old = load(type, host)
            new = change(old, *(load(type, address + lane * size) for address in inputs))
            store(host, new)
            store(found + lane * size, old)
            op.machine.changed |= new != old
    races.acquire(op.machine)
    return load(type.times(32), found)


@instruction("atom", "red")
def atomic(op: Op) -> Value | None:
    space, order = space_of(op), op.option("relaxed", "acquire", "release", "acq_rel")
    op.ignore(*SCOPES, "noftz", "L2::")
    name, type_name = op.choice(*_UPDATES), op.choice(*INTEGERS, *FORMATS)
    change, at = _UPDATES[name], int(op.name == "atom")
    place = Place.of(op, at, space)
    if format := FORMATS.get(type_name):

        def change(old: Value, operand: Value) -> Value:
            # Global memory adds floats in its own unit, which flushes subnormals.
            def flush(value: Value) -> Value:
                return select(place.is_shared(), value, format.flush(value)) if type_name == "f32" else value

            pairs = zip(format.unpack(old), format.unpack(operand), strict=True)
            results = [flush(_UPDATES[name](flush(a), flush(b))) for a, b in pairs]
            return format.pack(results if format.native else [format.round(x, "rn") for x in results])

    # Locks are made of exchanges, and often written without the fence that the memory model asks for.
    if order in ("release", "acq_rel") or name in ("cas", "exch"):
        races.release(op.machine)
    type = format.container if format else INTEGERS[type_name]
    operands = [op.read(at + 1 + index, type) for index in range(2 if name == "cas" else 1)]
    found = _update(op, place, type, change, *operands)
    return found if at else None


# A barrier object is opaque. Here it is the pending count, the expected count, and the phase in the top bit.
_COUNT, _EXPECTED, _PHASE = (1 << 21) - 1, 21, 63


def _arrive(state: Value, count: Value, drop: bool = False) -> Value:
    state -= count + (count << _EXPECTED if drop else 0)
    return select((state & _COUNT) == 0, (state ^ 1 << _PHASE) + (state >> _EXPECTED & _COUNT), state)


@instruction("mbarrier")
def barrier_object(op: Op) -> Value | None:
    space = space_of(op)
    op.ignore("b64", "cta", "release", "acquire", "relaxed", "noComplete")
    action = op.choice("init", "inval", "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count")
    if action == "pending_count":
        return U32(op.read(1, U64) & _COUNT)
    if action in ("init", "inval"):
        count = U64(op.read(1, U32)) if action == "init" else U64.times(32)(0)
        store(op.machine.at("staged"), count | count << _EXPECTED)
        Place.of(op, 0, space).deliver(8, op.mask)
        return None
    place = Place.of(op, 1, space)
    if action.endswith("wait"):
        awaited = U64(op.read(2, U32)) & 1 if op.option("parity") else op.read(2, U64) >> _PHASE
        return _update(op, place, U64, lambda state: state) >> _PHASE != awaited
    races.release(op.machine)
    count = op.read(2, U32) if len(op.widths) > 3 else U32.times(32)(1)
    return _update(op, place, U64, lambda state, n: _arrive(state, n, action == "arrive_drop"), count)
