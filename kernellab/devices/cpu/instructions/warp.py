"""Instructions that look across a warp. Each follows a `meet`, at which its lanes posted their operand."""

from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.native.ir import (
    S32,
    U32,
    U64,
    Type,
    Value,
    Variable,
    gather,
    load,
    loop,
    lowest_bit,
    select,
)
from kernellab.devices.cpu.native.state import LANE, lanes_of


def _members(op: Op) -> Value:
    op.choice("sync")
    return (op.read(-1, U32) | U32(1) << LANE) & op.warp.live


def _posted(op: Op, type: Type = U32) -> Value:
    return load(type.times(32), op.warp.at(f"posted{type.bits}"))


@instruction("shfl")
def shuffle(op: Op) -> None:
    op.choice("b32")
    members, mode = _members(op), op.choice("up", "down", "bfly", "idx")
    lane, b, c = S32(LANE), op.read(2, S32) & 31, op.read(3, S32)
    segment = c >> 8 & 31
    limit = lane & segment | c & 31 & ~segment
    wanted = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    valid = wanted >= limit if mode == "up" else wanted <= limit
    source = select(valid, wanted, lane)
    # What a lane that took no part gives is undefined.
    op.write(select((members >> source & 1) != 0, gather(U32, op.warp.at("posted32"), source * 4), 0))
    if len(op.widths[0]) > 1:
        op.write(valid, part=1)


@instruction("vote")
def vote(op: Op) -> Value:
    op.choice("pred", "b32")
    members = _members(op)
    ayes = members & (_posted(op) != 0).view(U32)
    results = {
        "ballot": ayes,
        "all": ayes == members,
        "any": ayes != 0,
        "uni": (ayes == 0) | (ayes == members),
    }
    return results[op.choice(*results)]


@instruction("match")
def match(op: Op) -> Value:
    type, members = op.type(), _members(op)
    values, same, rest = _posted(op, type), Variable(U32.times(32)(0)), Variable(op.mask)
    with loop() as leave_if:
        leave_if(rest.value == 0)
        equal = values == values[lowest_bit(rest.value)]
        same.value = select(equal, equal.view(U32), same.value)
        rest.value &= ~equal.view(U32)
    peers = same.value & members
    if op.choice("any", "all") == "any":
        return peers
    if len(op.widths[0]) > 1:
        op.write(peers == members, part=1)
    return select(peers == members, members, 0)


@instruction("redux")
def reduce(op: Op) -> Value:
    name, members = op.choice("add", "min", "max", "and", "or", "xor"), _members(op)
    type = S32 if op.choice("s32", "u32", "b32") == "s32" else U32
    values, result, rest = _posted(op, type), Variable(type.times(32)(0)), Variable(op.mask)
    with loop() as leave_if:
        leave_if(rest.value == 0)
        lane = lowest_bit(rest.value)
        group, neutral = members[lane], 0 if name in ("add", "xor") else values[lane]
        total = select(lanes_of(group), values, neutral).reduce(type.kind + name if name[0] == "m" else name)
        result.value = select(members == group, total, result.value)
        rest.value &= (members != group).view(U32)
    return result.value


@instruction("activemask")
def active_mask(op: Op) -> Value:
    op.choice("b32")
    return op.mask


@instruction("special")
def special_register(op: Op) -> Value:
    """Those that change during a launch. The others are constants."""
    if axis := op.option("x", "y", "z"):
        return op.block.item("index", U32("xyz".index(axis)))
    op.choice("clock")
    op.machine.cycles += 64  # no real time passes, but a kernel that waits on the clock must get there
    return U64(op.machine.cycles)
