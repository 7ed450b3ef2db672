"""What to compile. Plain data, hashable: it is the key of the memory cache."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernellab.compiler.source.tokens import WORD, clean
from kernellab.errors import ArgumentError

SOURCE_LIMIT = 4 << 20  # characters in one file
MAIN = ""  # stands for the request's own code, among the names of its headers


@dataclass(frozen=True)
class Header:
    """A user's header, as it was when it was read."""

    name: str  # unique in its request, and safe in an #include
    text: str
    included_as: tuple[tuple[str, str], ...]  # (the including file's name, what it wrote)


@dataclass(frozen=True)
class Request:
    code: str
    arch: str
    options: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    name_expressions: tuple[str, ...] = ()
    filename: str = "cell.cu"
    directory: str = ""  # where `#include "..."` looks; the working directory if empty
    as_cupy: bool = False  # judge the code as CuPy will: with no allowances for host code
    headers: tuple[Header, ...] | None = None  # None until `pinned` has read them

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], arch: str, **fields: Any) -> Request:
        file = Path(path).expanduser().absolute()
        try:
            code = read_source(file)
        except OSError as error:
            raise ArgumentError(f"Cannot read {file}: {error.strerror}.") from None
        return cls(code, arch, filename=file.name, directory=str(file.parent), **fields)


def read_source(path: Path) -> str:
    """A file's text. Reading stops just past the limit, which is enough for it to be refused."""
    if path.exists() and not path.is_file():
        raise ArgumentError(f"{path} is not a regular file. Give the path of a source file.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return clean(file.read(SOURCE_LIMIT + 1))


def define_pairs(defines: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    """Python values as C++ text, in one order."""
    for name in defines or ():
        if not (isinstance(name, str) and re.fullmatch(WORD, name)):
            raise ArgumentError(f"{name!r} cannot be defined: a macro's name is letters, digits and _.")
    return tuple(sorted((name, _spell(name, value)) for name, value in (defines or {}).items()))


def _spell(name: str, value: Any) -> str:
    if value is None:
        return "1"  # as a bare -D does
    if type(value).__name__ in ("bool", "bool_"):
        return "true" if value else "false"
    if isinstance(value, type) or hasattr(value, "itemsize"):
        from kernellab.compiler.interface.types import spelling_of

        if spelling := spelling_of(value):
            return spelling
    if isinstance(value, float) and not math.isfinite(value):
        return "(0.0 / 0.0)" if math.isnan(value) else f"({math.copysign(1, value)} / 0.0)"
    text = str(value)
    if not (isinstance(value, str) or hasattr(value, "real")) or re.search(r"[\r\n\0]|\\$", text):
        raise ArgumentError(
            f"{name} cannot be defined as {value!r}. Give a number, a dtype or one line of C++."
        )
    return text


def canonical_name(name: str) -> str:
    """One spelling of a kernel's name: `& scale< float,4 >` is `scale<float, 4>`."""
    if name.isidentifier():
        return name
    packed = re.sub(r" ?([^\w ]) ?", r"\1", " ".join(name.split()))
    return packed.removeprefix("&").removeprefix("::").replace(",", ", ")
