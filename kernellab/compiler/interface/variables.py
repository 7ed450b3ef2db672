"""A binary's `__device__` and `__constant__` variables: those that a kernel or the user can change."""

import math
import re
from collections.abc import Collection
from typing import Literal

from kernellab.compiler.binary import CType, Variable
from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface import types
from kernellab.compiler.interface.evidence import LIBRARY_SYMBOL, Evidence
from kernellab.compiler.interface.names import variable_name
from kernellab.compiler.source.outline import outline
from kernellab.compiler.source.unit import Unit

_BYTE = CType("unsigned char", "scalar", 1, 1, "uint8")
_TOOLKIT_TABLES = ("__", "precalc_", "mrg32k3a")  # the math library's and cuRAND's
_CONSTANT = re.compile(r"\bconst(?:expr)?\b[^;(){}*=]*?(\w+)\s*(?:\[[^;=]*\]\s*)?[={]")
_STATIC = re.compile(r"\bstatic\s+(?!const)[^;(){}=]*?(\w+)\s*[\[=;{]")


def variables(evidence: Evidence) -> dict[str, Variable]:
    stored = list(assembly.variables(evidence.ptx))
    constants, changeable = _declared(evidence.unit) if stored else (set(), set())
    found: dict[str, Variable] = {}
    for storage in stored:
        name = variable_name(storage.symbol)
        bare = re.findall(r"\w+", name.rpartition("::")[2])[0]
        is_foreign = LIBRARY_SYMBOL.match(storage.symbol) or (
            bare.startswith(_TOOLKIT_TABLES) and bare not in evidence.unit.words
        )
        if (is_foreign and name not in changeable) or bare in constants:
            continue
        ctype, shape = _type(evidence, name, storage)
        if not ctype.const:
            if name in found:  # static in two blocks of one function
                name = f"{name}#{len(found)}"
            space: Literal["constant", "global"] = "constant" if storage.space == "const" else "global"
            found[name] = Variable(name, storage.symbol, space, ctype, shape, storage.size)
    return found


def _declared(unit: Unit) -> tuple[set[str], set[str]]:
    """The bare names that only constants have, and the full names of the variables at namespace scope.

    NVRTC gives every constant a place in memory. Knowing them from the text saves a compile.
    """
    texts = unit.files.values()
    constants = {name for text in texts for name in _CONSTANT.findall(text)}
    changeable: set[str] = set()
    for declared in (d for text in unit.own_texts for d in outline(text) if d.parameters is None):
        if "constexpr" in declared.specifiers or declared.specifiers & {"const", "*"} == {"const"}:
            constants.update(declared.names)
        else:
            changeable.update("::".join((*declared.scope, name)) for name in declared.names)
    statics = {name for text in texts for name in _STATIC.findall(text)}
    return constants - statics - {name.rpartition("::")[2] for name in changeable}, changeable


def _type(evidence: Evidence, name: str, storage: assembly.Storage) -> tuple[CType, tuple[int, ...]]:
    """Plain bytes, where nothing better is known."""
    element, _, extents = evidence.probed(name).partition("[")
    if ctype := types.parse(element):
        shape = tuple(map(int, re.findall(r"\d+", extents)))
    elif storage.symbol.startswith("_ZZ"):
        ctype, shape = _static_type(evidence.unit.files.values(), name.rpartition("::")[2], storage.size)
    else:
        ctype, shape = evidence.debug.variable(storage.symbol) or (_BYTE, ())
    return (ctype, shape) if ctype.size * math.prod(shape) == storage.size else (_BYTE, (storage.size,))


def _static_type(texts: Collection[str], name: str, size: int) -> tuple[CType, tuple[int, ...]]:
    """No probe reaches into a function, and debugging information leaves its statics out."""
    pattern = rf"\bstatic\s+(?:(?:__\w+__|volatile)\s+)*([\w ]+?)\s+{re.escape(name)}\s*([\[=;,{{])"
    found = {match for text in texts for match in re.findall(pattern, text)}
    spelling, mark = found.pop() if len(found) == 1 else ("", "")
    ctype = types.named("unsigned int" if spelling == "unsigned" else spelling) or _BYTE
    return ctype, (size // ctype.size,) if mark == "[" and ctype.size else ()
