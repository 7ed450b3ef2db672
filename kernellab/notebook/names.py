"""The Python names that `%%cuda` cells bind."""

from __future__ import annotations

import json
import keyword
import re
from collections import Counter
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NoReturn

from kernellab import compiler
from kernellab.compiler import Binary
from kernellab.errors import ArgumentError, Error
from kernellab.kernel import RawKernel, RawModule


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
        self._kernels: dict[str, str | None] = {}  # by source name, the cell that last bound it
        self._modules: dict[str, str | None] = {}

    def bind(self, cell: str | None, module: RawModule, module_name: str | None) -> None:
        """For a module that has compiled."""
        names = _kernel_names(module.binary)
        self._put_kernels(self._bound_by(cell) - names, _gone, lambda old: isinstance(old, RawKernel))
        self._put_kernels(names, lambda name: RawKernel.of(module, name), replaces=lambda _: True)
        self._kernels |= dict.fromkeys(names, cell)
        if module_name:
            self._namespace[module_name] = module
            self._modules[module_name] = cell

    def promise(self, cell: str | None, module: RawModule, module_name: str | None) -> None:
        """For a module that is compiling or has failed. Its names will wait for it, or raise its error."""
        replaces = _is_ours if module.status == "failed" else lambda _: True
        names = self._names_at_stake(cell, module.code)
        self._put_kernels(names, lambda name: RawKernel.of(module, name), replaces)
        self._kernels |= dict.fromkeys(names, cell)
        if module_name and replaces(self._namespace.get(module_name)):
            self._namespace[module_name] = module
            self._modules[module_name] = cell

    def add_missing(self, module: RawModule) -> None:
        """Kernels that macros declare are known only once they have compiled."""
        names = _kernel_names(module.binary)
        self._put_kernels(names, lambda name: RawKernel.of(module, name), replaces=lambda old: old is None)
        self._kernels = dict.fromkeys(names) | self._kernels

    def refuse(self, cell: str | None, code: str, error: Error) -> None:
        names = self._names_at_stake(cell, code)
        for name, owner in self._modules.items():
            module = self._namespace.get(name)
            if isinstance(module, RawModule) and (owner == cell if cell else _declared(module.code) & names):
                self._namespace[name] = Refused(error)
        self._put_kernels(names, lambda _: Refused(error), _is_ours)

    def _names_at_stake(self, cell: str | None, code: str) -> set[str]:
        """What the code declares, and what its cell bound before a typing slip hid the declaration."""
        if not (earlier := self._bound_by(cell)):
            called = set(re.findall(r"(\w+)\s*\(", code))
            earlier = {name for name in self._kernels if name.rpartition("::")[2] in called}
        return earlier | _declared(code)

    def _bound_by(self, cell: str | None) -> set[str]:
        return {name for name, owner in self._kernels.items() if cell and owner == cell}

    def _put_kernels(
        self, names: Iterable[str], make: Callable[[str], object], replaces: Callable[[object], bool]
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
    return Refused(ArgumentError(f"The cell that defined {name} no longer does. {remedy}"))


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
