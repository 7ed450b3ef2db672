"""Integer arithmetic."""

from kernellab.devices.cpu.instructions.handler import INTEGERS, Op, instruction
from kernellab.devices.cpu.native.ir import (
    BOOL,
    F64,
    S32,
    S64,
    U32,
    Type,
    Value,
    clamp,
    maximum,
    minimum,
    select,
)


def _type(op: Op) -> Type:
    return INTEGERS[op.choice(*INTEGERS)]


def _wide(value: Value) -> Value:
    return value.to(Type(value.type.kind, 2 * value.type.bits))


def _saturated(exact: Value) -> Value:
    return S32(clamp(exact, -(2**31), 2**31 - 1))


def _sum(op: Op, a: Value, b: Value, *, subtract: bool = False) -> Value:
    """With the carry flag, which lowering passes as a last source and a second destination."""
    if op.option("sat"):
        return _saturated(S64(a) - S64(b) if subtract else S64(a) + S64(b))
    a, b = a.raw, b.raw
    carry = op.read(-1, BOOL) if op.name in ("addc", "subc", "madc") else BOOL(0)
    partial = a - b if subtract else a + b
    total = partial - carry if subtract else partial + carry
    if op.option("cc"):
        op.write((a < b) | (partial < carry) if subtract else (partial < a) | (total < partial), part=1)
    return total


@instruction("add", "addc", "sub", "subc")
def add(op: Op) -> Value:
    a, b = op.sources(_type(op), 2)
    return _sum(op, a, b, subtract=op.name.startswith("sub"))


@instruction("mul", "mad", "madc", "mul24", "mad24")
def multiply(op: Op) -> Value:
    type, half = _type(op), op.choice("lo", "hi", "wide")
    a, b = op.sources(type, 2)
    shift = type.bits
    if op.name.endswith("24"):
        a, b, shift = a << 8 >> 8, b << 8 >> 8, 16
    product = a * b if half == "lo" else _wide(a) * _wide(b)
    if half == "hi":
        product = type(product >> shift)
    return _sum(op, product, op.read(3, product.type.times(0))) if op.name.startswith("mad") else product


@instruction("div", "rem")
def divide(op: Op) -> Value:
    """A GPU does not trap: dividing by zero gives all ones."""
    type = _type(op)
    a, b = op.sources(type, 2)
    flips = (b == -1) if type.kind == "s" else BOOL(0)
    safe = select((b == 0) | flips, 1, b)
    # A double holds a 32-bit quotient closely enough to truncate, and unlike integers it divides as a vector.
    quotient = a / safe if type.bits == 64 else (F64(a) / F64(safe)).truncated(type)
    quotient = select(flips, -a, quotient)
    return select(b == 0, -1, quotient if op.name == "div" else a - quotient * b)


@instruction("abs", "neg")
def sign(op: Op) -> Value:
    a = op.read(1, _type(op))
    return abs(a) if op.name == "abs" else -a


@instruction("min", "max")
def extreme(op: Op) -> Value:
    result = (minimum if op.name == "min" else maximum)(*op.sources(_type(op), 2))
    return maximum(result, 0) if op.option("relu") else result


@instruction("sad")
def absolute_difference(op: Op) -> Value:
    a, b, c = op.sources(_type(op), 3)
    return c + select(a < b, b - a, a - b)


def _field(value: Value, index: int, bits: int) -> Value:
    return value << (32 - bits * (index + 1)) >> (32 - bits)


@instruction("dp4a", "dp2a")
def dot_product(op: Op) -> Value:
    a, b, total = op.read(1, _type(op)), op.read(2, _type(op)), op.read(3, U32)
    count = int(op.name[2])
    skip = 2 if count == 2 and op.choice("lo", "hi") == "hi" else 0
    for index in range(count):
        total += _field(a, index, 32 // count) * _field(b, index + skip, 8)
    return total


@instruction(
    *(f"v{name}{count}" for name in ("add", "sub", "avrg", "absdiff", "min", "max", "set") for count in "24")
)
def video(op: Op) -> Value:
    """Arithmetic on the halves or bytes of a word, as `__vadd4` and its like use it."""
    name, count = op.name[1:-1], int(op.name[-1])
    bits = 32 // count
    result_type = U32 if name == "set" else _type(op)
    first, second, extra = op.read(1, _type(op)), op.read(2, _type(op)), op.read(3, U32)
    test = op.choice("eq", "ne", "lt", "le", "gt", "ge") if name == "set" else ""
    saturate, accumulate = op.option("sat"), op.option("add")
    total = extra if accumulate else U32.times(32)(0)
    for index in range(count):
        a, b = S32(_field(first, index, bits)), S32(_field(second, index, bits))
        if test:
            value = S32(getattr(a, f"__{test}__")(b))
        else:
            mean = (a + b + (a + b >= 0)) >> 1
            results = {"add": a + b, "sub": a - b, "avrg": mean, "absdiff": abs(a - b)}
            value = {**results, "min": minimum(a, b), "max": maximum(a, b)}[name]
        if saturate:
            low = -(1 << bits - 1) if result_type.kind == "s" else 0
            value = clamp(value, low, low + (1 << bits) - 1)
        total += value if accumulate else (value & (1 << bits) - 1) << bits * index
    return total
