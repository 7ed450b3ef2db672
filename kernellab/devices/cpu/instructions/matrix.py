"""Tensor-core instructions. A warp holds a matrix in fragments, a few elements in each lane.

PTX fixes where the elements lie for `mma`, and leaves it open for `wmma`. Both use the first layout here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from kernellab.devices.cpu.instructions.formats import FORMATS, ROUNDINGS, rounded
from kernellab.devices.cpu.instructions.handler import Op, UnknownFormError, instruction
from kernellab.devices.cpu.instructions.memory import Place, space_of
from kernellab.devices.cpu.native.ir import (
    F32,
    F64,
    S32,
    S64,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    Variable,
    clamp,
    each,
    intrinsic,
    load,
    store,
    table,
    vector,
    when,
)
from kernellab.devices.cpu.native.state import ALL, Stop

_BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "s32": 32, "b1": 1}
_BITS |= {f"{sign}{bits}": bits for sign in "su" for bits in (4, 8)}
_AREA = 1 << 15  # bytes of scratch memory for each matrix


@dataclass(frozen=True)
class Fragment:
    role: str  # "a", "b" or "c"
    rows: int
    columns: int
    type: str

    @property
    def bits(self) -> int:
        return _BITS[self.type]

    @property
    def per_register(self) -> int:
        return max(32 // self.bits, 1)

    @property
    def registers(self) -> int:
        return self.rows * self.columns // 32 // self.per_register

    @property
    def register_type(self) -> Type:
        return Type("u", max(self.bits, 32))

    @cached_property
    def cells(self) -> list[tuple[int, int]]:
        """The row and column of each element: by register, then lane, then place in the register."""
        run = 2 if self.role == "c" else self.per_register  # neighbours that one lane holds
        cells = []
        for register, lane, place in product(range(self.registers), range(32), range(self.per_register)):
            tile, within = divmod(register * self.per_register + place, run)
            across, along = lane // 4, lane % 4 * run + within
            if self.role == "b":
                column, row = divmod(tile, self.rows // (4 * run))
                cells.append((along + 4 * run * row, across + 8 * column))
            else:
                column, row = divmod(tile, self.rows // 8)
                cells.append((across + 8 * row, along + 4 * run * column))
        return cells

    def read(self, op: Op, operand: int, into: Value) -> None:
        for at in range(self.registers):
            store(into + at * 4 * self.register_type.bits, op.read(operand, self.register_type, at))

    def write(self, op: Op, source: Value) -> None:
        """`wmma` asks for more registers of halves than there are elements for, and gets them twice."""
        for at in range(len(op.widths[0])):
            start = source + at % self.registers * 4 * self.register_type.bits
            op.write(load(self.register_type.times(32), start), at)

    def numbers(self, op: Op, operand: int, type: Type, into: Value) -> None:
        """Every element as `type`, in the order of `cells`."""
        for at in range(self.registers):
            held = op.read(operand, self.register_type, at)
            if self.type == "tf32":
                values = (held & 0xFFFFE000).view(F32)
            elif self.type in FORMATS:
                values = FORMATS[self.type].decode(held.view(Type("u", self.bits)))
            else:
                count, held = self.per_register, held.view(S32 if self.type[0] == "s" else U32)
                spread = held.shuffle([place // count for place in range(32 * count)])
                above = vector(U32, [32 - self.bits * (place % count + 1) for place in range(32 * count)])
                values = spread << above >> 32 - self.bits
            store(into + at * values.type.lanes * type.bits // 8, values.to(type))


@dataclass(frozen=True)
class QuadFragment(Fragment):
    """For Volta's shape, m8n8k4, in which pairs of quads do four products. They are stacked here."""

    by_rows: bool

    @cached_property
    def cells(self) -> list[tuple[int, int]]:
        cells = []
        for register, lane, place in product(range(self.registers), range(32), range(self.per_register)):
            at, own, half = register * self.per_register + place, lane % 4, lane // 16 * 4
            if self.role == "a":
                row, column = (own + half, at) if self.by_rows else (at + half, own)
            elif self.role == "b":
                row, column = (own, at + half) if self.by_rows else (at, own + half)
            elif self.type == "f16":
                row, column = own + half, at
            else:
                row, column = (lane & 1) + (at & 2) + half, (at & 5) + (lane & 2)
            cells.append((lane // 4 % 4 * self.rows // 4 + row, column))
        return cells


def _rearrange(type: Type, source: Value, target: Value, places: list[int], *, inverse: bool = False) -> None:
    """Move item i to `places[i]`, or back."""
    size, lookup = type.bits // 8, table(U16, places)
    for at in each(len(places)):
        other = U64(load(U16, lookup + at * 2))
        start, end = (other, at) if inverse else (at, other)
        store(target + end * size, load(type, source + start * size))


def _begin(op: Op) -> tuple[int, int, int]:
    """Check that the whole warp is here, and give the shape."""
    op.ignore("sync", "aligned")
    shape = next(filter(None, (re.fullmatch(r"m(\d+)n(\d+)(?:k(\d+))?", m) for m in op.modifiers)), None)
    if not shape:
        raise UnknownFormError
    op.choice(shape[0])
    with when(op.mask != ALL, rarely=True):
        op.stop(Stop.PARTIAL_WARP)
    return int(shape[1]), int(shape[2]), int(shape[3] or 0)


def _fragment(role: str, shape: tuple[int, int, int], type: str) -> Fragment:
    m, n, k = shape
    return Fragment(role, *{"a": (m, k), "b": (k, n), "c": (m, n)}[role], type)


def _multiply(op: Op, shape: tuple[int, int, int]) -> None:
    m, n, k = shape
    layouts = op.choice("row", "col"), op.choice("row", "col")
    types = [op.choice(*_BITS), op.choice(*_BITS), op.option(*_BITS), op.option(*_BITS)]
    d_type, *sources = types if types[2] else (types[0], "f16", "f16", types[1])
    products = 4 if shape == (8, 8, 4) and d_type != "f64" else 1
    if products == 4:
        parts: list[Fragment] = [
            QuadFragment(role, 32 if role != "b" else 16, 4 if role == "a" else 8, name, layout == "row")
            for role, name, layout in zip("abcc", (*sources, d_type), (*layouts, "", ""), strict=True)
        ]
    else:
        parts = [_fragment(role, shape, name) for role, name in zip("abcc", (*sources, d_type), strict=True)]
    saturate, rounding = op.option("satfinite") if d_type == "s32" else "", op.option(*ROUNDINGS)
    exclusive = sources[0] == "b1" and op.choice("popc") and op.choice("xor", "and") == "xor"
    type = {"f64": F64, "s32": S64 if saturate else S32}.get(d_type, F32)
    size = type.bits // 8
    loose, a, b, c = (op.machine.at("scratch") + _AREA * at for at in range(4))
    for operand, (fragment, dense) in enumerate(zip(parts, (a, b, c), strict=False), 1):
        fragment.numbers(op, operand, type, loose)
        _rearrange(type, loose, dense, [row * fragment.columns + column for row, column in fragment.cells])

    def step(x: Value, y: Value, total: Value) -> Value:
        if type.kind != "f":
            return total + (x ^ y if exclusive else x * y)
        return intrinsic("fma" if type == F64 else "fmuladd", x, y, total)

    for row in each(products * m):
        total = Variable(load(type.times(n), c + row * (n * size)))
        for inner in each(k):
            x = load(type, a + (row * k + inner) * size).splat(n)
            total.value = rounded(
                op,
                rounding,
                step,
                x,
                load(type.times(n), b + (row / m * k + inner) * (n * size)),
                total.value,
            )
        result = S32(clamp(total.value, -(2**31), 2**31 - 1)) if saturate else total.value
        if d_type == "f16":
            result = FORMATS["f16"].encode(FORMATS["f16"].round(result, "rn"))
        store(c + row * (n * result.type.bits // 8), result)
    d = parts[-1]
    _rearrange(Type("u", d.bits), c, loose, [row * n + column for row, column in d.cells], inverse=True)
    d.write(op, loose)


def _transfer(op: Op, shape: tuple[int, int, int], loads: bool) -> None:
    """A tile moves in pieces of up to 16 bytes, one a lane, going down its lines as `ldmatrix` does."""
    space, by_rows = space_of(op), op.choice("row", "col") == "row"
    fragment = _fragment(op.choice("a", "b", "c", "d").replace("d", "c"), shape, op.choice(*_BITS))
    lines, length = (fragment.rows, fragment.columns)[:: 1 if by_rows else -1]
    line_bytes, unit = length * fragment.bits // 8, Type("u", max(fragment.bits, 8))
    piece = min(line_bytes, 16)
    pieces = lines * line_bytes // piece
    places = []
    for cell in fragment.cells[:: unit.bits // fragment.bits]:
        line, along = cell if by_rows else cell[::-1]
        column, byte = divmod(along * fragment.bits // 8, piece)
        places.append(((column * lines + line) * piece + byte) * 8 // unit.bits)

    loose, tile, addresses = (op.machine.at("scratch") + _AREA * at for at in range(3))
    pointer = int(loads)
    has_stride = len(op.widths) > 3
    stride = (U64(op.read(2, U32)) if has_stride else U64(length)) * fragment.bits >> 3
    start = op.read(pointer, U64)
    place = Place(op, space, addresses, 64, op.word(pointer, 1), op.word(-1))
    if not loads:
        fragment.read(op, 1, loose)
        _rearrange(unit, loose, tile, places)
    for first in range(0, pieces, 32):
        numbers = vector(U64, range(first, first + 32))
        store(addresses, start + numbers % lines * stride + numbers / lines * piece)
        lanes = U32((1 << min(32, pieces - first)) - 1)
        if loads:
            place.fetch(piece, lanes, tile + first * piece)
        else:
            store(op.machine.at("staged"), load(U8.times(32 * piece), tile + first * piece))
            place.deliver(piece, lanes)
    if loads:
        _rearrange(unit, tile, loose, places, inverse=True)
        fragment.write(op, loose)


@instruction("mma", "wmma")
def matrix(op: Op) -> None:
    shape, action = _begin(op), "mma" if op.name == "mma" else op.choice("load", "store", "mma")
    if action == "mma":
        _multiply(op, shape)
    else:
        _transfer(op, shape, loads=action == "load")


def _transposed(pairs: Value) -> Value:
    return pairs.view(U16).shuffle([at % 8 * 8 + at // 8 for at in range(64)]).view(U32)


@instruction("ldmatrix", "movmatrix")
def small_matrices(op: Op) -> Value | None:
    if _begin(op) != (8, 8, 0):
        raise UnknownFormError
    op.choice("b16")
    transpose, staged = op.option("trans"), op.machine.at("staged")
    if op.name == "movmatrix":
        return _transposed(op.read(1, U32))
    count = int(op.choice("x1", "x2", "x4")[1])
    Place.of(op, 1, space_of(op)).fetch(16, U32((1 << 8 * count) - 1), staged)
    for at in range(count):
        rows = load(U32.times(32), staged + 128 * at)
        op.write(_transposed(rows) if transpose else rows, at)
    return None
