"""PTX's types as Python numbers: their bits, their awkward values, and exact rounding."""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

inf, nan = math.inf, math.nan
MODES = ("rn", "rz", "rm", "rp")


@dataclass(frozen=True)
class Integer:
    bits: int
    signed: bool = False

    def __str__(self):
        return f"{'s' if self.signed else 'u'}{self.bits}"

    @property
    def low(self):
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self):
        return self.low + (1 << self.bits) - 1

    def encode(self, value):
        return value % (1 << self.bits)

    def decode(self, bits):
        return (bits - self.low) % (1 << self.bits) + self.low

    def clamp(self, value):
        return min(max(value, self.low), self.high)

    @cached_property
    def edges(self):
        half = 1 << self.bits // 2
        top = 1 << self.bits - 1
        return [self.decode(v) for v in (0, 1, -1, top, top - 1, 2, -2, top + 1, half, half - 1, -half, 7)]

    def draw(self, rng):
        kind = rng.randrange(4)
        if kind < 2:
            return self.decode(rng.getrandbits(self.bits))
        if kind == 2:
            return self.decode(rng.choice((1, -1)) * rng.getrandbits(rng.randint(1, self.bits)))
        # Two bits set, give or take one: ties when rounded to a float.
        sparse = (1 << rng.randrange(self.bits)) + (1 << rng.randrange(self.bits)) + rng.randint(-1, 1)
        return self.decode(rng.choice((1, -1)) * sparse)


@dataclass(frozen=True)
class Real:
    """A binary format that is the upper part of the one that `struct` knows as `code`."""

    name: str
    bits: int
    precision: int
    top: int  # the largest exponent
    code: str

    def __str__(self):
        return self.name

    @cached_property
    def tiny(self):
        return math.ldexp(1, 1 - self.top)

    @cached_property
    def huge(self):
        return math.ldexp(2 - math.ldexp(1, 1 - self.precision), self.top)

    @cached_property
    def _padding(self):
        return 8 * struct.calcsize(self.code) - self.bits

    def encode(self, value):
        return int.from_bytes(struct.pack("<" + self.code, value), "little") >> self._padding

    def decode(self, bits):
        whole = bits % (1 << self.bits) << self._padding
        return struct.unpack("<" + self.code, whole.to_bytes(struct.calcsize(self.code), "little"))[0]

    def flush(self, value):
        return math.copysign(0, value) if abs(value) < self.tiny else value

    def ulp(self, value):
        return math.ldexp(1, math.frexp(max(abs(value), self.tiny))[1] - self.precision)

    def round(self, exact, mode="rn"):
        """The float that IEEE 754 gives for an int, a Fraction or a float. `rna` takes ties away from 0."""
        if isinstance(exact, float) and not (exact and math.isfinite(exact)):
            return exact
        top, bottom = exact.as_integer_ratio()
        sign, top = (-1.0 if top < 0 else 1.0), abs(top)
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        unit = max(exponent, 1 - self.top) - self.precision + 1
        bottom <<= max(unit, 0)
        units, rest = divmod(top << max(-unit, 0), bottom)
        outward = mode == ("rp" if sign > 0 else "rm")
        if mode in ("rn", "rna"):
            units += 2 * rest > bottom or (2 * rest == bottom and (mode == "rna" or units % 2))
        elif outward:
            units += rest > 0
        if units.bit_length() + unit > self.top + 1:
            return sign * (inf if outward or mode in ("rn", "rna") else self.huge)
        return sign * math.ldexp(units, unit)

    @cached_property
    def edges(self):
        least, step = self.ulp(0), self.ulp(1)
        first = [0.0, -0.0, 1.0, -1.0, inf, -inf, nan, self.huge, least, -self.tiny]
        second = [-self.huge, -least, self.tiny, self.tiny - least, 1 + step, 1 - step / 2, 0.5, -1.5]
        # Where the integer types and the narrower floats end.
        ends = [2.0**n for n in (1, 7, 8, 11, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64, -14, -24, -25, -126)]
        ends += [2.5, 3.0, 0.5, 65504.0, 65520.0, 448.0, 464.0, 57344.0, 2.0**-149, 2.0**-150, 2.0**128]
        ends.append(2.0**128 - 2.0**103)
        nearby = [self.encode(self.round(v)) + d for v in ends if least < v < self.huge for d in (-1, 0, 1)]
        return first + second + [sign * self.decode(bits) for bits in nearby for sign in (1, -1)]

    def draw(self, rng):
        kind = rng.randrange(8)
        if kind == 0:
            return self.decode(rng.getrandbits(self.bits))
        # Short significands make exact results and ties; a last bit after one makes near ties.
        length = rng.randrange(self.precision) if rng.random() < 0.5 else self.precision - 1
        significand = (1 << length | rng.getrandbits(length)) << self.precision - 1 - length
        significand += rng.choice((0, 0, 1, -1))
        exponent = {
            1: rng.randint(-self.top - self.precision, 3 - self.top),
            2: rng.randint(self.top - 2, self.top),
            3: rng.randint(-self.precision - 2, self.precision + 12),
            4: rng.choice((1, -1)) * (self.top // 2) + rng.randint(-6, 2),
        }.get(kind, rng.randint(-3, 4))
        return rng.choice((1, -1)) * self.round(significand * Fraction(2) ** (exponent - self.precision + 1))


@dataclass(frozen=True)
class Packed:
    """Several values in one register, as a tuple that starts with the lowest."""

    part: object
    count: int = 2

    def __str__(self):
        return f"{self.part}x{self.count}"

    @property
    def bits(self):
        return self.part.bits * self.count

    def encode(self, values):
        return sum(self.part.encode(v) << i * self.part.bits for i, v in enumerate(values))

    def decode(self, bits):
        return tuple(self.part.decode(bits >> i * self.part.bits) for i in range(self.count))

    @cached_property
    def edges(self):
        edges = self.part.edges
        return [
            tuple(edges[i * (1 + 4 * j) % len(edges)] for j in range(self.count)) for i in range(len(edges))
        ]

    def draw(self, rng):
        return tuple(self.part.draw(rng) for _ in range(self.count))


class Limited:
    """An operand of `kind` whose values are `edges`, or whatever `draw(rng)` gives."""

    def __init__(self, kind, edges, draw=None):
        self.kind, self.bits, self.encode, self.decode = kind, kind.bits, kind.encode, kind.decode
        self.edges = list(edges)
        self.draw = draw or (lambda rng: rng.choice(self.edges))


U8, U16, U32, U64 = (Integer(bits) for bits in (8, 16, 32, 64))
S8, S16, S32, S64 = (Integer(bits, signed=True) for bits in (8, 16, 32, 64))
F16 = Real("f16", 16, 11, 15, "e")
BF16 = Real("bf16", 16, 8, 127, "f")
TF32 = Real("tf32", 32, 11, 127, "f")
F32 = Real("f32", 32, 24, 127, "f")
F64 = Real("f64", 64, 53, 1023, "d")
F16X2, BF16X2 = Packed(F16), Packed(BF16)
INTEGERS = (U16, S16, U32, S32, U64, S64)
BOOL = Limited(U32, (0, 1))


def between(kind, low, high):
    """A float operand that is spread evenly over a range."""
    return Limited(kind, map(kind.round, (low, high)), lambda rng: kind.round(rng.uniform(low, high)))


def is_negative(value):
    return math.copysign(1, value) < 0


def exact_fma(a, b, c, mode):
    """a × b + c before rounding. Zeros, infinities and NaN are floats; the rest are Fractions."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), c.as_integer_ratio()
    if top := p * r * u + t * q * s:
        return Fraction(top, q * s * u)
    signs = (is_negative(a) != is_negative(b), is_negative(c))
    return -0.0 if all(signs) or (any(signs) and mode == "rm") else 0.0


def exact_product(a, b):
    return exact_fma(a, b, -0.0, "rn")


def exact_quotient(a, b):
    if b == 0:
        return a * math.copysign(inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def exact_root(a):
    """The square root, or a number so near it that it rounds the same way in every format."""
    if not 0 < a < inf:
        return nan if a < 0 else a
    top, bottom = a.as_integer_ratio()
    square = top * bottom << 256
    root = math.isqrt(square)
    return Fraction(2 * root + (root * root != square), bottom << 129)
