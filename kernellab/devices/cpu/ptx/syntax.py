"""The parts of a PTX function, with every name resolved."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kernellab.errors import UnsupportedError


@dataclass(eq=False, slots=True)
class Register:
    bits: int  # 1 for a predicate
    name: str = ""


class Constant(NamedTuple):
    bits: int
    value: int


class Special(NamedTuple):
    """Such as `%tid.x`."""

    name: str
    bits: int = 32


class Negated(NamedTuple):
    predicate: Register


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    alignment: int
    size: int  # 0 for dynamic shared memory
    item_size: int = 1
    initialiser: str = ""
    type: str = "b8"


class Symbol(NamedTuple):
    """The address of a variable, or of a function by name."""

    target: Variable | str
    offset: int = 0


class Address(NamedTuple):
    base: Register | Constant | Symbol
    offset: int


@dataclass(eq=False)
class Label:
    name: str
    choices: list[Label] = field(default_factory=list)  # of a `.branchtargets` list


Term: TypeAlias = Register | Constant | Special | Negated | Symbol | Address | Label


class Origin(NamedTuple):
    """The user's line, or 0 if there is none, and whether the code is CUB's or another such library's."""

    line: int = 0
    library: bool = False


@dataclass(slots=True)
class Statement:
    """An operand is a list, because it may be a vector or a call's arguments."""

    opcode: str
    operands: list[list[Term]]
    origin: Origin
    guard: Register | Negated | None = None


@dataclass(eq=False)
class Function:
    name: str
    results: list[Variable]
    parameters: list[Variable]
    body: list[Statement | Label]
    locals: list[Variable]


_FEATURES = {
    ("tex", "tld4", "txq", "suld", "sust", "sured", "suq"): "Textures and surfaces",
    ("cudaLaunch", "cudaGetParam", "__cudaCDP", "cudaDevice"): "Launches from a kernel",
    ("__cluster", "%cluster", "%ncluster", "barrier.cluster", "mapa"): "Clusters",
}


def unsupported(what: str, line: int) -> UnsupportedError:
    feature = next((name for starts, name in _FEATURES.items() if what.startswith(starts)), None)
    advice = f"{feature} need a GPU." if feature else "Run it on a GPU, or write this line another way."
    return UnsupportedError(f"the CPU device does not run `{what}`. {advice}", line or None)
