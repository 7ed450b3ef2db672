"""Logic, shifts, bit fields and moves."""

from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.native.ir import (
    BOOL,
    S32,
    U32,
    U64,
    Type,
    Value,
    Variable,
    each,
    intrinsic,
    leading_zeros,
    minimum,
    popcount,
    select,
    vector,
)


@instruction("mov")
def move(op: Op) -> Value | None:
    """Also packs a list of registers into one, or unpacks one."""
    type = op.type()
    targets, sources = len(op.widths[0]), len(op.widths[1])
    if op.option("v2", "v4") or targets == sources:
        values = [op.read(1, type, part) for part in range(sources)]
    else:
        piece, whole = Type("u", type.bits // max(targets, sources)), Type("u", type.bits)
        packed = whole(op.read(1, whole if sources == 1 else piece))
        for part in range(1, sources):
            packed |= whole(op.read(1, piece, part)) << part * piece.bits
        values = [packed] if targets == 1 else [piece(packed >> at * piece.bits) for at in range(targets)]
    for part, value in enumerate(values):
        op.write(value, part)
    return None


@instruction("and", "or", "xor")
def logic(op: Op) -> Value:
    a, b = op.sources(op.type(), 2)
    return a & b if op.name == "and" else a | b if op.name == "or" else a ^ b


@instruction("not", "cnot")
def invert(op: Op) -> Value:
    a = op.read(1, op.type())
    return ~a if op.name == "not" else a == 0


@instruction("lop3")
def truth_table(op: Op) -> Value:
    a, b, c, table = op.sources(op.type(), 4)
    result = U32.times(32)(0)
    for row in range(8):
        term = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= term & -(table >> row & 1)
    return result


def shift_left(value: Value, amount: Value) -> Value:
    """PTX's shifts go on past the width, where LLVM's are undefined."""
    return select(amount < value.type.bits, value << amount, 0)


def shift_right(value: Value, amount: Value) -> Value:
    if value.type.kind == "s":
        return value >> minimum(amount, value.type.bits - 1)
    return select(amount < value.type.bits, value >> amount, 0)


def _low_ones(type: Type, count: Value) -> Value:
    return ~shift_left(type.times(32)(-1), count)


@instruction("shl", "shr")
def shift(op: Op) -> Value:
    return (shift_left if op.name == "shl" else shift_right)(op.read(1, op.type()), op.read(2, U32))


def _limited(op: Op, *amounts: Value) -> list[Value]:
    clamps = op.choice("clamp", "wrap") == "clamp"
    return [minimum(amount, 32) if clamps else amount & 31 for amount in amounts]


@instruction("shf")
def funnel_shift(op: Op) -> Value:
    low, high, amount = op.sources(op.type(), 3)
    [amount] = _limited(op, amount)
    both = U64(high) << 32 | low
    return U32(both << amount >> 32 if op.choice("l", "r") == "l" else both >> amount)


@instruction("bmsk")
def bit_mask(op: Op) -> Value:
    start, length = _limited(op, *op.sources(op.type(), 2))
    return shift_left(_low_ones(U32, length), start)


def _extend(value: Value, length: Value) -> Value:
    """The low `length` bits, extended by the value's own signedness."""
    spare = U32(value.type.bits) - minimum(length, value.type.bits)
    return select(length == 0, 0, value << spare >> spare)


@instruction("szext")
def extend(op: Op) -> Value:
    return _extend(op.read(1, op.type()), *_limited(op, op.read(2, U32)))


@instruction("bfe")
def extract_field(op: Op) -> Value:
    return _extend(shift_right(op.read(1, op.type()), op.read(2, U32) & 255), op.read(3, U32) & 255)


@instruction("bfi")
def insert_field(op: Op) -> Value:
    type = op.type()
    field, base = op.sources(type, 2)
    start = op.read(3, U32) & 255
    mask = shift_left(_low_ones(type, op.read(4, U32) & 255), start)
    return base & ~mask | shift_left(field, start) & mask


@instruction("popc", "clz", "brev")
def whole_word(op: Op) -> Value:
    a = op.read(1, op.type())
    return (
        intrinsic("bitreverse", a)
        if op.name == "brev"
        else popcount(a)
        if op.name == "popc"
        else leading_zeros(a)
    )


@instruction("bfind")
def find_top_bit(op: Op) -> Value:
    a = op.read(1, op.type())
    a = select(a < 0, ~a, a)
    zeros = U32(leading_zeros(a))
    return select(a == 0, -1, zeros if op.option("shiftamt") else U32(a.type.bits - 1) - zeros)


@instruction("fns")
def find_nth_set(op: Op) -> Value:
    mask, base, offset = op.read(1, op.type()), op.read(2, U32), op.read(3, S32)
    step = select(offset < 0, S32(-1), 1)
    wanted, found = Variable(select(offset == 0, 1, abs(offset))), Variable(U32.times(32)(-1))
    for turn in each(32):
        place = base + step * turn
        hit = BOOL(shift_right(mask, place) & 1) & ((offset != 0) | (turn == 0))
        wanted.value -= hit
        found.value = select(hit & (wanted.value == 0), place, found.value)
    return found.value


_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("prmt")
def permute(op: Op) -> Value:
    low, high, selectors = op.sources(op.type(), 3)
    if mode := op.option(*_PERMUTATIONS):
        packed = vector(Type("u", 16), _PERMUTATIONS[mode]).view(U64)
        selectors = U32(packed >> (selectors & 3) * 16)
    result = U32.times(32)(0)
    for index in range(4):
        selector = selectors >> 4 * index
        byte = select((selector & 4) == 0, low, high) >> (selector & 3) * 8 & 255
        result |= select((selector & 8) == 0, byte, (byte >> 7) * 255) << 8 * index
    return result
