"""The Python names that `%%cuda` cells bind."""

from __future__ import annotations

import json
import keyword
import re
from collections import Counter
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from kernellab import compiler
from kernellab.compiler import Binary
from kernellab.errors import ArgumentError, Error
from kernellab.kernel import RawKernel, RawModule

ALIKE = 0.8  # the share of their words that two versions of a cell have in common


class Namespace(SimpleNamespace):
    """A C++ namespace: `ns::k` is `ns.k`."""


class Refused:
    """Stands for a kernel or module whose cell was refused before it could compile, or has dropped it."""

    def __init__(self, error: Error) -> None:
        self._error = error

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise self._error.with_traceback(None)

    __getitem__ = __call__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # IPython's and pickle's inquiries
            raise AttributeError(name)
        self()

    def __repr__(self) -> str:
        return f"<not compiled: {self._error}>"


class _Origin(NamedTuple):
    cell: str | None
    run: int
    code: str  # only if a macro or a header declares the kernel, so that its name is not in the code

    def made_by_the_like_of(self, code: str) -> bool:
        """Without an id, a cell is known again by its text."""
        old, new = (re.findall(r"\w+", text) for text in (self.code, code))
        return bool(self.code) and SequenceMatcher(None, old, new).quick_ratio() > ALIKE


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def expression(name: str, binary: Binary) -> str:
    """The shortest Python for one of a cell's kernels, once the cell has bound them."""
    base = _base(name)
    path = _path(base)
    is_unique = sum(_path(other)[-1] == path[-1] for other in _kernel_names(binary)) == 1
    bound = path[-1] if is_unique else ".".join(path)
    if name == base:
        return bound
    if "(" in name:  # one of several overloads
        return f'{bound}.module.get_function("{name}")'
    inside = name[len(base) + 1 : -1]
    arguments = [inside] if "<" in inside else inside.split(", ")
    return f"{bound}[{', '.join(a if a.isdigit() else json.dumps(a) for a in arguments)}]"


class Names:
    """`cell` is the id of the notebook's cell, where the front end gives one."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._kernels: dict[str, _Origin] = {}  # by source name
        self._modules: dict[str, str | None] = {}
        self._placed: dict[str | None, list[tuple[dict[str, Any], str, object]]] = {}
        self._latest: dict[str | None, int] = {}

    def begin(self, cell: str | None) -> int:
        """A cell starts to run, so no name may stand for the kernels of its last run. Numbers the run."""
        self._latest[cell] = max(self._latest.values(), default=0) + 1
        placed = self._placed.pop(cell, [])
        for scope, leaf, kernel in placed if cell else ():
            if scope.get(leaf) is kernel:
                scope[leaf] = _gone(leaf)
        return self._latest[cell]

    def bind(self, cell: str | None, module: RawModule, module_name: str | None) -> None:
        """For a module that has compiled."""
        self._put_module(cell, module, _kernel_names(module.binary), module_name, lambda _: True)

    def promise(self, cell: str | None, module: RawModule, module_name: str | None) -> None:
        """For a module that is compiling or has failed. Its names will wait for it, or raise its error."""
        replaces = _is_ours if module.status == "failed" else lambda _: True
        self._put_module(cell, module, self._names_at_stake(cell, module.code), module_name, replaces)

    def add_missing(self, cell: str | None, module: RawModule, run: int) -> None:
        """Kernels that macros or headers declare are known only once they have compiled."""
        later = {name for name, origin in self._kernels.items() if origin.run > run}
        if self._latest.get(cell) == run or not cell:
            self._put_module(cell, module, _kernel_names(module.binary) - later, None, _is_ours, run)

    def refuse(self, cell: str | None, code: str, error: Error) -> None:
        names = self._names_at_stake(cell, code)
        for name, owner in self._modules.items():
            module = self._namespace.get(name)
            if isinstance(module, RawModule) and (owner == cell if cell else _declared(module.code) & names):
                self._namespace[name] = Refused(error)
        self._put_kernels(cell, names, lambda _: Refused(error), _is_ours)

    def _names_at_stake(self, cell: str | None, code: str) -> set[str]:
        """What the code declares, and what its cell bound before a typing slip hid the declaration."""
        earlier = {name for name, origin in self._kernels.items() if cell and origin.cell == cell}
        if not earlier:
            called = set(re.findall(r"(\w+)\s*\(", code))
            earlier = {
                name
                for name, origin in self._kernels.items()
                if name.rpartition("::")[2] in called or (not cell and origin.made_by_the_like_of(code))
            }
        return earlier | _declared(code)

    def _put_module(
        self,
        cell: str | None,
        module: RawModule,
        names: set[str],
        module_name: str | None,
        replaces: Callable[[object], bool],
        run: int | None = None,
    ) -> None:
        self._put_kernels(cell, names, lambda name: RawKernel.of(module, name), replaces)
        declared, run = _declared(module.code), run or self._latest[cell]
        self._kernels |= {n: _Origin(cell, run, "" if n in declared else module.code) for n in names}
        if module_name and replaces(self._namespace.get(module_name)):
            self._namespace[module_name] = module
            self._modules[module_name] = cell

    def _put_kernels(
        self,
        cell: str | None,
        names: Iterable[str],
        make: Callable[[str], object],
        replaces: Callable[[object], bool],
    ) -> None:
        paths = {name: _path(name) for name in names}
        leaves = Counter(path[-1] for path in paths.values())
        for name, (*outer, leaf) in paths.items():
            kernel = make(name)
            scopes = [self._scope(outer)]
            if outer and leaves[leaf] == 1:
                scopes.append(self._namespace)
            for scope in scopes:
                if replaces(scope.get(leaf)):
                    scope[leaf] = kernel
                    self._placed.setdefault(cell, []).append((scope, leaf, kernel))

    def _scope(self, path: list[str]) -> dict[str, Any]:
        scope = self._namespace
        for part in path:
            inner = scope.setdefault(part, Namespace())
            if not isinstance(inner, Namespace):  # `namespace cuda` must not cost the user `numba.cuda`
                return {}
            scope = vars(inner)
        return scope


def _gone(name: str) -> Refused:
    remedy = "To keep a version, give it a cell or a Python name of its own before you edit."
    return Refused(
        ArgumentError(f"The cell that defined {name} no longer does, or has more than one. {remedy}")
    )


def _is_ours(value: object) -> bool:
    """A cell that fails takes no name from the user's own data."""
    return value is None or isinstance(value, RawKernel | RawModule | Refused)


def _declared(code: str) -> set[str]:
    return {kernel.name for kernel in compiler.declared_kernels(code)}


def _kernel_names(binary: Binary) -> set[str]:
    return set(map(_base, (*binary.entries, *binary.templates)))


def _base(name: str) -> str:
    """An instance of a template is reached through the template."""
    return re.split("[<(]", name)[0]


def _path(name: str) -> list[str]:
    return list(map(python_name, name.split("::")))
