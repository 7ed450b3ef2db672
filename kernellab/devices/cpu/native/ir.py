"""Python expressions that write LLVM IR.

Code that uses this module runs once, to describe a function: `a + b` appends an instruction to the function
being built, and `with when(c):` appends a branch. Addresses are plain 64-bit integers.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, TypeAlias


class Type(NamedTuple):
    kind: str  # "u", "s" or "f"
    bits: int
    lanes: int = 0  # 0 for a scalar

    def __str__(self) -> str:
        scalar = {32: "float", 64: "double"}[self.bits] if self.kind == "f" else f"i{self.bits}"
        return f"<{self.lanes} x {scalar}>" if self.lanes else scalar

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    def __call__(self, value: Operand) -> Value:
        """A constant, or a conversion by value. A scalar fills every lane."""
        if isinstance(value, Value):
            converted = value.to(self)
            return converted.splat(self.lanes) if self.lanes and not value.type.lanes else converted
        if self.kind == "f":
            exact = ctypes.c_float(value).value if self.bits == 32 else value
            text = f"0x{struct.pack('>d', exact).hex()}"
        else:
            text = str(int(value) % (1 << self.bits))
        return Value(self, f"splat ({self.times(0)} {text})" if self.lanes else text)


BOOL, U8, U16, U32, U64 = (Type("u", bits) for bits in (1, 8, 16, 32, 64))
S32, S64, F32, F64 = Type("s", 32), Type("s", 64), Type("f", 32), Type("f", 64)


class Function:
    """The text of one function, and what it refers to."""

    current: Function

    def __init__(self, name: str, parameters: Sequence[Type]) -> None:
        self.name = name
        self.arguments = [Value(type, f"%a{at}") for at, type in enumerate(parameters)]
        self.callees: dict[str, str] = {}
        self.tables: list[str] = []
        self.slots: list[str] = []
        self.lines: list[str] = []
        Function.current = self

    def __str__(self) -> str:
        head = f'define i32 @"{self.name}"({", ".join(map(str, self.arguments))}) nounwind'
        wide = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'
        body = (f"{head} {wide} {{", *self.slots, *self.lines, "ret i32 0 }")
        return "\n".join((*self.callees.values(), *self.tables, *body))


def put(line: str) -> None:
    Function.current.lines.append(line)


def emit(type: Type, expression: str) -> Value:
    name = f"%v{len(Function.current.lines)}"
    put(f"{name} = {expression}")
    return Value(type, name)


def _arithmetic(unsigned: str, signed: str = "", real: str = "") -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        a, b = alike(self, other)
        name = {"u": unsigned, "s": signed or unsigned, "f": real}[a.type.kind]
        return emit(BOOL.times(a.type.lanes) if "cmp" in name else a.type, f"{name} {a}, {b.text}")

    return apply


class Value:
    def __init__(self, type: Type, text: str) -> None:
        self.type, self.text = type, text

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("This value is known only when the code runs. Use when() or select().")

    __add__ = _arithmetic("add", real="fadd")
    __sub__ = _arithmetic("sub", real="fsub")
    __mul__ = _arithmetic("mul", real="fmul")
    __truediv__ = _arithmetic("udiv", "sdiv", "fdiv")
    __mod__ = _arithmetic("urem", "srem")
    __and__ = _arithmetic("and")
    __or__ = _arithmetic("or")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr", "ashr")
    __lt__ = _arithmetic("icmp ult", "icmp slt", "fcmp olt")
    __le__ = _arithmetic("icmp ule", "icmp sle", "fcmp ole")
    __gt__ = _arithmetic("icmp ugt", "icmp sgt", "fcmp ogt")
    __ge__ = _arithmetic("icmp uge", "icmp sge", "fcmp oge")
    __eq__ = _arithmetic("icmp eq", real="fcmp oeq")  # type: ignore[assignment]
    __ne__ = _arithmetic("icmp ne", real="fcmp une")  # type: ignore[assignment]

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return emit(self.type, f"fneg {self}") if self.type.kind == "f" else self.type(0) - self

    def __abs__(self) -> Value:
        return intrinsic("fabs", self) if self.type.kind == "f" else intrinsic("abs", self, BOOL(0))

    def __getitem__(self, lane: Operand) -> Value:
        return emit(self.type.times(0), f"extractelement {self}, {U32(lane)}")

    def to(self, type: Type) -> Value:
        """Convert each lane by value. Reals become integers by truncation, and saturate."""
        source, target = self.type, type.times(self.type.lanes)
        if source.kind == "f" and target.kind != "f":
            return intrinsic(f"fpto{target.kind}i.sat", self, returns=target)
        if source.kind != "f" and target.kind == "f":
            return emit(target, f"{source.kind}itofp {self} to {target}")
        if source.bits == target.bits:
            return Value(target, self.text)
        grow, shrink = {"u": ("zext", "trunc"), "s": ("sext", "trunc"), "f": ("fpext", "fptrunc")}[
            source.kind
        ]
        return emit(target, f"{grow if target.bits > source.bits else shrink} {self} to {target}")

    def truncated(self, type: Type) -> Value:
        """Reals that are known to fit, as integers. This is faster than `to`."""
        target = type.times(self.type.lanes)
        return emit(target, f"fpto{type.kind}i {self} to {target}")

    def view(self, type: Type) -> Value:
        """The same bits, as however many of `type` they make."""
        lanes = self.type.bits * (self.type.lanes or 1) // type.bits
        target = type.times(lanes if lanes > 1 else 0)
        same = str(target) == str(self.type)
        return Value(target, self.text) if same else emit(target, f"bitcast {self} to {target}")

    @property
    def raw(self) -> Value:
        return self.view(Type("u", self.type.bits))

    def splat(self, lanes: int) -> Value:
        one = self.type.times(1)
        return emit(one, f"insertelement {one} poison, {self}, i32 0").shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        second = self if other is None else other
        return emit(self.type.times(len(lanes)), f"shufflevector {self}, {second}, {vector(U32, lanes)}")

    def reduce(self, name: str) -> Value:
        return intrinsic(f"vector.reduce.{name}", self, returns=self.type.times(0))


Operand: TypeAlias = Value | int | float


def alike(a: Operand, b: Operand, lanes: int = 0) -> tuple[Value, Value]:
    """Both in the type of the first that has one, and vectors if either is."""
    types = [x.type for x in (a, b) if isinstance(x, Value)]
    common = types[0].times(max(lanes, *(type.lanes for type in types)))
    return common(a), common(b)


def vector(type: Type, values: Sequence[int]) -> Value:
    return Value(type.times(len(values)), f"<{', '.join(str(type(value)) for value in values)}>")


def intrinsic(name: str, *arguments: Value, returns: Type | None = None) -> Value:
    type = returns or arguments[0].type
    return emit(type, f"call {type} @llvm.{name}({', '.join(map(str, arguments))})")


def select(condition: Value, yes: Operand, no: Operand) -> Value:
    a, b = alike(yes, no, condition.type.lanes)
    return emit(a.type, f"select {condition}, {a}, {b}")


def minimum(a: Value, b: Operand) -> Value:
    return intrinsic("minimumnum" if a.type.kind == "f" else f"{a.type.kind}min", *alike(a, b))


def maximum(a: Value, b: Operand) -> Value:
    return intrinsic("maximumnum" if a.type.kind == "f" else f"{a.type.kind}max", *alike(a, b))


def clamp(value: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(value, low), high)


def popcount(value: Value) -> Value:
    return intrinsic("ctpop", value)


def lowest_bit(value: Value) -> Value:
    return intrinsic("cttz", value, BOOL(0))


def leading_zeros(value: Value) -> Value:
    return intrinsic("ctlz", value, BOOL(0))


def _pointer(address: Value) -> str:
    return f"ptr {emit(U64, f'inttoptr {address} to ptr').text}"


def load(type: Type, address: Value, *, volatile: bool = False) -> Value:
    return emit(type, f"load {'volatile ' * volatile}{type}, {_pointer(address)}, align 1")


def store(address: Value, value: Value, *, volatile: bool = False) -> None:
    put(f"store {'volatile ' * volatile}{value}, {_pointer(address)}, align 1")


def gather(type: Type, base: Value, offsets: Value) -> Value:
    """One `type` from each of the byte offsets."""
    lanes = offsets.type.lanes
    pointers = emit(U64, f"getelementptr i8, {_pointer(base)}, {offsets}").text
    result = type.times(lanes)
    arguments = f"<{lanes} x ptr> align 1 {pointers}, {BOOL.times(lanes)(1)}, {result} poison"
    return emit(result, f"call {result} @llvm.masked.gather({arguments})")


def fill(address: Value, byte: int, size: Value) -> None:
    put(f"call void @llvm.memset({_pointer(address)}, {U8(byte)}, {U64(size)}, i1 0)")


def table(type: Type, values: Sequence[int]) -> Value:
    """The address of constant data."""
    tables = Function.current.tables
    name = f"@table{len(tables)}"
    items = ", ".join(str(type(value)) for value in values)
    tables.append(f"{name} = private constant [{len(values)} x {type}] [{items}]")
    return emit(U64, f"ptrtoint ptr {name} to i64")


class Variable:
    def __init__(self, initial: Value) -> None:
        slots = Function.current.slots
        self._type, self._name = initial.type, f"%s{len(slots)}"
        slots.append(f"{self._name} = alloca {self._type}")
        self.value = initial

    @property
    def value(self) -> Value:
        return emit(self._type, f"load {self._type}, ptr {self._name}")

    @value.setter
    def value(self, value: Operand) -> None:
        put(f"store {self._type(value)}, ptr {self._name}")


def _label(suffix: str) -> str:
    return f"{suffix}{len(Function.current.lines)}"


@contextmanager
def _arm(label: str, then: str) -> Iterator[None]:
    put(f"br label %{then}\n{label}:")
    yield
    put(f"br label %{then}\n{_label('dead')}:")


@contextmanager
def either(condition: Value) -> Iterator[tuple[AbstractContextManager[None], AbstractContextManager[None]]]:
    """Gives the two arms of an if-else, each to be entered with `with`."""
    yes, no, end = _label("yes"), _label("no"), _label("end")
    put(f"br {condition}, label %{yes}, label %{no}\n{_label('dead')}:")
    yield _arm(yes, end), _arm(no, end)
    put(f"br label %{end}\n{end}:")


@contextmanager
def when(condition: Value, *, rarely: bool = False) -> Iterator[None]:
    yes, end = _label("yes"), _label("end")
    weights = ', !prof !{!"branch_weights", i32 1, i32 1000}' * rarely
    put(f"br {condition}, label %{yes}, label %{end}{weights}\n{yes}:")
    yield
    put(f"br label %{end}\n{end}:")


@contextmanager
def loop() -> Iterator[Callable[[Value], None]]:
    """Repeats its body. Gives a function that leaves the loop if its argument holds."""
    top, end = _label("top"), _label("out")

    def leave_if(condition: Value) -> None:
        stay = _label("stay")
        put(f"br {condition}, label %{end}, label %{stay}\n{stay}:")

    put(f"br label %{top}\n{top}:")
    yield leave_if
    put(f"br label %{top}\n{end}:")


def each(stop: Operand, start: Operand = 0) -> Iterator[Value]:
    """A loop over a range, at run time. The body of the Python loop is described once."""
    index = Variable(U64(start))
    with loop() as leave_if:
        leave_if(index.value >= stop)
        yield index.value
        index.value += 1


def each_bit(mask: Value) -> Iterator[Value]:
    rest = Variable(mask)
    with loop() as leave_if:
        leave_if(rest.value == 0)
        yield U64(lowest_bit(rest.value))
        rest.value &= rest.value - 1


def finish(result: Operand = 0) -> None:
    put(f"ret {U32(result)}\n{_label('dead')}:")


def call(target: Value | str, *arguments: Value, tail: bool = False) -> Value:
    """Call an address, or a function by name. A tail call is a jump: it does not come back."""
    if isinstance(target, str):
        types = ", ".join(str(argument.type) for argument in arguments)
        Function.current.callees[target] = f'declare i32 @"{target}"({types})'
        callee = f'@"{target}"'
    else:
        callee = _pointer(target).removeprefix("ptr ")
    result = emit(U32, f"{'musttail ' * tail}call i32 {callee}({', '.join(map(str, arguments))})")
    if tail:
        finish(result)
    return result


class Ref:
    """A ctypes structure at an address. Reading an attribute loads the field; assigning stores it."""

    layout: type[ctypes.Structure]
    address: Value

    def __init__(self, layout: type[ctypes.Structure], address: Value, index: Value | None = None) -> None:
        start = address if index is None else address + U64(index) * ctypes.sizeof(layout)
        vars(self).update(layout=layout, address=start)

    def _type(self, field: str) -> Type:
        declared: Any = next(entry[1] for entry in self.layout._fields_ if entry[0] == field)
        lanes = getattr(declared, "_length_", 0)
        scalar = declared._type_ if lanes else declared
        return Type("s" if scalar(-1).value < 0 else "u", 8 * ctypes.sizeof(scalar), lanes)

    def at(self, field: str, index: Value | None = None) -> Value:
        """The address of a field, or of one of its items."""
        start = self.address + int(getattr(self.layout, field).offset)
        return start if index is None else start + U64(index) * (self._type(field).bits // 8)

    def item(self, field: str, index: Value) -> Value:
        return load(self._type(field).times(0), self.at(field, index))

    def __getattr__(self, field: str) -> Value:
        return load(self._type(field), self.at(field))

    def __setattr__(self, field: str, value: Operand) -> None:
        store(self.at(field), self._type(field)(value))
