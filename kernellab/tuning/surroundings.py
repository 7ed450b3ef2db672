"""The sizes that a function takes from the code around it, found without calling it."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from numbers import Integral
from types import CodeType, FunctionType
from typing import Any, NamedTuple

DEPTH = 4  # of helpers, attributes and keys


def surroundings(function: object, given: Collection[str]) -> dict[str, tuple[int, ...]]:
    """Integers and arrays' shapes, by the expression that reaches them. It is passed `given`."""
    if not inspect.isfunction(function):
        return {}
    found: dict[str, tuple[int, ...]] = {}
    spoken: set[object] = set()  # the attributes and keys that the code names

    def visit(path: str, value: Any, depth: int) -> None:
        shape = (int(value),) if isinstance(value, Integral) else getattr(value, "shape", value)
        if isinstance(shape, tuple | list) and len(shape) < 16 and all(type(n) is int for n in shape):
            found[path] = tuple(shape)
        elif depth > DEPTH or inspect.ismodule(value):
            return
        elif inspect.isfunction(value):
            if value.__globals__ is function.__globals__:  # the user's own helper
                spoken.update(_names_in(value.__code__).spoken)
                for name, inner in _variables(value, given if value is function else ()).items():
                    visit(name, inner, depth + 1)
        else:
            parts = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
            for key in spoken.intersection(parts):
                visit(f"{path}.{key}", parts[key], depth + 1)

    visit("", function, 0)
    return found


class _Names(NamedTuple):
    spoken: frozenset[str]
    globals: frozenset[str]


@lru_cache(256)  # a winner asks at every launch
def _names_in(code: CodeType) -> _Names:
    steps = list(_steps(code))
    return _Names(
        frozenset(step.argval for step in steps if type(step.argval) is str),
        frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL"),
    )


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _steps(step.argval) if isinstance(step.argval, CodeType) else (step,)


def _variables(function: FunctionType, given: Collection[str]) -> dict[str, object]:
    names = _names_in(function.__code__).globals
    parameters = inspect.signature(function).parameters.values()
    return {
        **{name: function.__globals__[name] for name in names if name in function.__globals__},
        **inspect.getclosurevars(function).nonlocals,
        **{p.name: p.default for p in parameters if p.default is not p.empty and p.name not in given},
    }
