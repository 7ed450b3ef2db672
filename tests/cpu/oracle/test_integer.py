"""Integer, bit and carry instructions against Python's integers."""

import operator
from functools import partial
from itertools import product

import pytest

from tests.cpu.oracle.effort import seeded, some
from tests.cpu.oracle.forms import Family, ptx
from tests.cpu.oracle.values import (
    BOOL,
    INTEGERS,
    S8,
    S16,
    S32,
    S64,
    U8,
    U16,
    U32,
    U64,
    Integer,
    Limited,
    Packed,
)

WORDS = (U32, S32, U64, S64)
COUNTS = (0, 1, 31, 32, 33, 63, 64, 15, 16, 255, 8, 24, 65, 17)
FIELD = Limited(U32, COUNTS, lambda rng: rng.randrange(rng.choice((33, 70, 256))))
COUNT = Limited(U32, (*COUNTS, 256, 257, 1 << 16, 1 << 31, U32.high), FIELD.draw)


def quotient(kind, a, b):
    if b == 0 or (a == kind.low and b == -1):
        return None
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(kind, a, b):
    whole = quotient(kind, a, b)
    return None if whole is None else a - whole * b


def product24(kind, shift, a, b, c=0):
    narrow = Integer(24, kind.signed)
    return (narrow.decode(a) * narrow.decode(b) >> shift) + c


def dot(first, a, b, c):
    return c + sum(map(operator.mul, a, b[first:]))


def arithmetic():
    for t in INTEGERS:
        for name, function in {
            "add": operator.add,
            "sub": operator.sub,
            "mul.lo": operator.mul,
            "mul.hi": lambda a, b, t=t: a * b >> t.bits,
            "div": partial(quotient, t),
            "rem": partial(remainder, t),
            "min": min,
            "max": max,
        }.items():
            yield ptx(f"{name}.{t}", t, (t, t), function)
        yield ptx(f"mad.lo.{t}", t, (t, t, t), lambda a, b, c: a * b + c)
        yield ptx(f"mad.hi.{t}", t, (t, t, t), lambda a, b, c, t=t: (a * b >> t.bits) + c)
        yield ptx(f"sad.{t}", t, (t, t, t), lambda a, b, c: abs(a - b) + c)
        if t.signed:
            yield ptx(f"abs.{t}", t, (t,), abs)
            yield ptx(f"neg.{t}", t, (t,), operator.neg)
        if t.bits < 64:
            wide = Integer(2 * t.bits, t.signed)
            yield ptx(f"mul.wide.{t}", wide, (t, t), operator.mul)
            yield ptx(f"mad.wide.{t}", wide, (t, t, wide), lambda a, b, c: a * b + c)
    yield ptx("add.sat.s32", S32, (S32, S32), lambda a, b: S32.clamp(a + b))
    yield ptx("sub.sat.s32", S32, (S32, S32), lambda a, b: S32.clamp(a - b))
    yield ptx("mad.hi.sat.s32", S32, (S32,) * 3, lambda a, b, c: S32.clamp((a * b >> 32) + c))
    yield ptx("mad24.hi.sat.s32", S32, (S32,) * 3, lambda *x: S32.clamp(product24(S32, 16, *x)))
    for t, (half, shift) in product((U32, S32), {"lo": 0, "hi": 16}.items()):
        yield ptx(f"mul24.{half}.{t}", t, (t, t), partial(product24, t, shift))
        yield ptx(f"mad24.{half}.{t}", t, (t, t, t), partial(product24, t, shift))
    for a, b in product((U32, S32), repeat=2):
        halves = Packed(S16 if a.signed else U16)
        left, right = (Packed(S8 if t.signed else U8, 4) for t in (a, b))
        yield ptx(f"dp4a.{a}.{b}", S32, (left, right, S32), partial(dot, 0))
        yield ptx(f"dp2a.lo.{a}.{b}", S32, (halves, right, S32), partial(dot, 0))
        yield ptx(f"dp2a.hi.{a}.{b}", S32, (halves, right, S32), partial(dot, 2))


def highest_bit(kind, as_shift, a):
    place = (~a if a < 0 else a).bit_length() - 1
    return kind.bits - 1 - place if as_shift and place >= 0 else place


def nth_set_bit(mask, base, offset):
    places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    found = [place for place in places if mask >> place & 1][max(abs(offset) - 1, 0) :]
    return found[0] if found else -1


def extend(signed, value, length):
    return Integer(length, signed).decode(value) if length else 0


def insert(a, b, start, length):
    mask = (1 << length) - 1 << start
    return b & ~mask | a << start & mask


def look_up(table, *operands):
    indices = (sum((x >> bit & 1) << 2 - j for j, x in enumerate(operands)) for bit in range(32))
    return sum((table >> index & 1) << bit for bit, index in enumerate(indices))


# The source of byte i of the result, for selector s.
BYTE_MODES = {
    "f4e": lambda s, i: s + i,
    "b4e": lambda s, i: (s - i) % 8,
    "rc8": lambda s, i: s,
    "ecl": max,
    "ecr": min,
    "rc16": lambda s, i: s % 2 * 2 + i % 2,
}


def permute(mode, a, b, c):
    pool = (b << 32 | a).to_bytes(8, "little")
    picks = [BYTE_MODES[mode](c % 4, i) if mode else c >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(pool[p] if p < 8 else 255 * (pool[p - 8] >> 7) for p in picks), "little")


def logic():
    for t in (U16, U32, U64):
        for name in ("and", "or", "xor"):
            yield ptx(f"{name}.b{t.bits}", t, (t, t), getattr(operator, f"__{name}__"))
        yield ptx(f"not.b{t.bits}", t, (t,), operator.invert)
        yield ptx(f"cnot.b{t.bits}", t, (t,), operator.not_)
        yield ptx(f"shl.b{t.bits}", t, (t, COUNT), lambda a, n: a << min(n, 64))
        yield ptx(f"shr.b{t.bits}", t, (t, COUNT), operator.rshift)
    for t in INTEGERS:
        yield ptx(f"shr.{t}", t, (t, COUNT), operator.rshift)
    for table in some(range(256), 12):
        yield ptx(f"lop3.b32 %0, %1, %2, %3, {table};", U32, (U32,) * 3, partial(look_up, table))
    for text, function in {
        "and.pred p, p, q": operator.and_,
        "or.pred p, p, q": operator.or_,
        "xor.pred p, p, q": operator.xor,
        "not.pred p, q": lambda p, q: not q,
        "mov.pred p, q": lambda p, q: q,
        "mov.pred p, 1": lambda p, q: 1,
        "@q mov.pred p, 0": lambda p, q: p and not q,
        "@!q not.pred p, p": operator.eq,
    }.items():
        setup = ".reg .pred p, q; setp.ne.u32 p, %1, 0; setp.ne.u32 q, %2, 0;"
        yield ptx(f"{setup} {text}; selp.u32 %0, 1, 0, p;", U32, (BOOL, BOOL), function)


def bit_fields():
    for t in (U32, U64):
        yield ptx(f"popc.b{t.bits}", U32, (t,), int.bit_count)
        yield ptx(f"clz.b{t.bits}", U32, (t,), lambda a, t=t: t.bits - a.bit_length())
        yield ptx(f"brev.b{t.bits}", t, (t,), lambda a, t=t: int(f"{a:0{t.bits}b}"[::-1], 2))
        yield ptx(f"bfi.b{t.bits}", t, (t, t, FIELD, FIELD), insert)
    for t in WORDS:
        yield ptx(f"bfind.{t}", U32, (t,), partial(highest_bit, t, False))
        yield ptx(f"bfind.shiftamt.{t}", U32, (t,), partial(highest_bit, t, True))
        yield ptx(f"bfe.{t}", t, (t, FIELD, FIELD), lambda a, start, n, t=t: extend(t.signed, a >> start, n))
    base = Limited(U32, (0, 31, *range(32)))
    yield ptx(
        "fns.b32", U32, (U32, base, Limited(S32, (0, 1, -1, 32, -32, 33, *range(-12, 12)))), nth_set_bit
    )
    for mode, limit in {"clamp": partial(min, 32), "wrap": lambda n: n % 32}.items():
        funnel = (U32, U32, COUNT)
        yield ptx(f"shf.l.{mode}.b32", U32, funnel, lambda a, b, n, f=limit: (b << 32 | a) << f(n) >> 32)
        yield ptx(f"shf.r.{mode}.b32", U32, funnel, lambda a, b, n, f=limit: (b << 32 | a) >> f(n))
        yield ptx(f"bmsk.{mode}.b32", U32, (COUNT, COUNT), lambda a, n, f=limit: (1 << f(n)) - 1 << f(a))
        for t in (U32, S32):
            yield ptx(
                f"szext.{mode}.{t}", t, (t, COUNT), lambda a, n, t=t, f=limit: extend(t.signed, a, f(n))
            )
    for mode in ("", *BYTE_MODES):
        yield ptx(f"prmt.b32.{mode}".rstrip("."), U32, (U32,) * 3, partial(permute, mode))


def packing():
    for whole, count in ((U32, 2), (U64, 2), (U64, 4), (U32, 4), (U16, 2)):
        packed = Packed(Integer(whole.bits // count), count)
        names = [f"x{i}" for i in range(count)]
        move = f"mov.b{whole.bits}"
        text = f".reg .b{packed.part.bits} x<4>; {move} {{{', '.join(names)}}}, %1;"
        yield ptx(f"{text} {move} %0, {{{', '.join(names[::-1])}}};", packed, (packed,), lambda a: a[::-1])
    yield ptx("mov.b64 {_, %0}, %1;", U32, (U64,), lambda a: a >> 32)
    yield ptx("mov.b32 {%0, _}, %1;", U16, (U32,), lambda a: a)
    yield ptx("mov.b32 %0, {%1, 5};", U32, (U16,), lambda a: 5 << 16 | a)


def carried(kind, opcode, show_carry, flag, a, b, c):
    """The result of an instruction that may read the carry flag, or else the flag after it."""
    name, *modifiers = opcode.split(".")
    if name.startswith("mad"):
        a, b = a * b >> (kind.bits if "hi" in modifiers else 0), c
    a, b, carry = kind.encode(a), kind.encode(b), flag if name.endswith("c") else 0
    total = a - b - carry if name.startswith("sub") else a + b + carry
    if not show_carry:
        return total
    return total != kind.encode(total) if "cc" in modifiers else flag


def carries():
    opcodes = ["add.cc", "addc", "addc.cc", "sub.cc", "subc", "subc.cc"]
    opcodes += [
        f"{name}.{half}{cc}"
        for name, cc in (("mad", ".cc"), ("madc", ""), ("madc", ".cc"))
        for half in ("lo", "hi")
    ]
    for t, opcode, show_carry in product(WORDS, opcodes, (False, True)):
        # A borrow is set and read by subtraction alone: GPUs do not keep it as they keep a carry.
        if opcode.startswith("sub"):
            before, after = "sub.cc.u32 f, 0, %1;", "subc.u32 f, 0, 0; neg.s32 %0, f;"
        else:
            before, after = "add.cc.u32 f, %1, -1;", "addc.u32 %0, 0, 0;"
        sources = "%2, %3, %4" if opcode.startswith("mad") else "%2, %3"
        text = f".reg .b32 f; .reg .{t} r; {before} {opcode}.{t} r, {sources}; "
        text += after if show_carry else f"mov.{t} %0, r;"
        yield ptx(text, U32 if show_carry else t, (BOOL, t, t, t), partial(carried, t, opcode, show_carry))


FAMILIES = {forms.__name__: Family(forms()) for forms in (arithmetic, logic, bit_fields, packing, carries)}


@pytest.mark.parametrize("family", FAMILIES)
@seeded(3)
def test_integer_instructions(device, family, seed):
    FAMILIES[family].check(seed)
