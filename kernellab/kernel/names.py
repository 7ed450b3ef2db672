"""From the name that a user gives to the kernel that it means."""

from __future__ import annotations

import difflib

from kernellab.compiler import canonical_name
from kernellab.compiler.binary import Binary, Entry
from kernellab.errors import ArgumentError


def resolve(binary: Binary, name: str) -> str:
    """The source name of a kernel, of a template, or of an instance of one."""
    if not isinstance(name, str):
        raise ArgumentError(f"A kernel's name is a str, not {name!r:.40}.")
    wanted = canonical_name(name)
    if wanted in binary.entries or wanted.partition("<")[0] in binary.templates:
        return wanted
    for entry in binary.entries.values():
        if entry.symbol == name:
            return entry.name
    if name in binary.host_functions:
        raise ArgumentError(f"{name} is a host function, which the lab sets aside. {_choices(binary, name)}")
    raise ArgumentError(f"There is no kernel {name!r}. {_choices(binary, name)}")


def find_entry(binary: Binary, name: str) -> Entry:
    if entry := binary.entries.get(name) or binary.entries.get(resolve(binary, name)):
        return entry
    raise ArgumentError(f'{name} is a template. Give its arguments first, as in {name}["float", 4].')


def _choices(binary: Binary, name: str) -> str:
    names = [*binary.entries, *binary.templates]
    if not names:
        return "This source has no __global__ function."
    near = [known for known in names if known.endswith(f"::{name}")] or difflib.get_close_matches(
        name, names, 1
    )
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}The kernels are: {', '.join(names)}."
