"""What a compile produces. Plain data: it crosses to workers and goes into the cache."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class CType:
    """A C++ type, as far as a caller must know it."""

    spelling: str  # as a user would write it: "const float*"
    kind: Literal["scalar", "vector", "struct", "pointer", "void"]
    size: int
    alignment: int
    dtype: str | None = None  # NumPy's or ml_dtypes' name for a scalar, or for one lane of a vector
    const: bool = False
    pointee: CType | None = None
    holds_pointer: bool = False  # a struct with a pointer somewhere inside
    fields: tuple[tuple[int, str], ...] | None = None  # a struct's scalars as (offset, dtype), if known


@dataclass(frozen=True)
class Parameter:
    name: str  # "arg2" for the third, where the source gives none
    type: CType

    def __str__(self) -> str:
        return f"{self.type.spelling} {self.name}"


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"


@dataclass(frozen=True)
class Resources:
    """What ptxas gave one kernel: registers and local memory per thread, static shared memory per block."""

    registers: int
    shared_bytes: int
    local_bytes: int
    spill_bytes: int


@dataclass(frozen=True)
class Entry:
    """One kernel in a binary."""

    name: str  # as in the source: "ns::k", "scale<float, 4>"
    symbol: str  # as in the PTX and the cubin
    line: int
    signature: Signature
    resources: Resources
    max_threads: int | None = None  # from __launch_bounds__


@dataclass(frozen=True)
class Variable:
    """A `__device__` or `__constant__` variable: an array of `shape` (or `()`) elements of `type`."""

    name: str
    symbol: str
    space: Literal["global", "constant"]
    type: CType
    shape: tuple[int, ...]
    size: int  # in bytes


@dataclass(frozen=True)
class Binary:
    """Lines, here and in the PTX's `.loc` for the file `filename`, count from 1 in `source`."""

    key: str  # covers all that the compile read
    arch: str
    filename: str
    source: str  # the user's text, with `defines` put in
    ptx: str
    cubin: bytes
    entries: Mapping[str, Entry]  # by source name
    variables: Mapping[str, Variable]  # every one that a kernel or the user can change, by source name
    templates: tuple[str, ...] = ()  # kernel templates, which need arguments before they are entries
    host_functions: tuple[str, ...] = ()  # host code that was set aside
    includes: Mapping[str, int] = field(default_factory=dict)  # a user header's `.file` → its #include line
