"""A compiled unit's kernels and variables, with the types that the compiler gave them.

A mangled symbol spells a kernel's parameter types. Where there is none, a probe's symbol does: the probe is a
kernel template that is declared, named with the type as its argument, and never defined, so it adds nothing
to the binary. What a name cannot tell, such as a struct's fields, comes from debugging information.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from kernellab.compiler.binary import CType, Entry, Parameter, Resources, Signature, Variable
from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface import types
from kernellab.compiler.interface.dwarf import DebugInfo
from kernellab.compiler.interface.names import demangle, split_function, variable_name
from kernellab.compiler.request import MAIN, canonical_name
from kernellab.compiler.source.outline import Declaration, kernels_in, outline
from kernellab.compiler.source.tokens import line_of
from kernellab.compiler.source.unit import Unit

PROBE = "template <class> __global__ void __kernellab_probe();\n"
_LIBRARY_SYMBOL = re.compile(
    r"_ZZ?N(\d+_INTERNAL_\w+?)?(4cuda|3cub|6thrust|18cooperative_groups|3std)|_Z[TG]|\$"
)
_BYTE = CType("unsigned char", "scalar", 1, 1, "uint8")


def _probe(name: str) -> str:
    return f"__kernellab_probe<decltype({name})>"


class Interface:
    def __init__(
        self, unit: Unit, ptx: str, lowered: Mapping[str, str], debug_ptx: Callable[[], str]
    ) -> None:
        self._unit = unit
        self._ptx = ptx
        self._lowered = lowered
        self._debug_ptx = debug_ptx

    @staticmethod
    def probes(unit: Unit) -> list[str]:
        """Name expressions for the kernels and variables that surely exist, and whose symbols tell no type."""
        names = []
        for file, text in unit.files.items():
            if file != MAIN and not unit.words & {"__constant__", "__managed__", "extern"}:
                continue
            for declared in outline(text):
                if declared.template is not None or (declared.conditional and file == MAIN):
                    continue
                if "__global__" in declared.specifiers:
                    names += [declared.qualified_name] * ('"C"' in text and declared.body is not None)
                elif declared.parameters is None and declared.specifiers & {
                    "__device__",
                    "__constant__",
                    "__managed__",
                }:
                    names += ["::".join((*declared.scope, name)) for name in declared.names]
        return [_probe(name) for name, count in Counter(names).items() if count == 1]

    def entries(self, resources: Mapping[str, Resources]) -> dict[str, Entry]:
        expressions = self._unit.program.request.name_expressions
        kernels = [function for function in assembly.functions(self._ptx) if function.is_kernel]
        kernels = [
            k for k in kernels if not _LIBRARY_SYMBOL.match(k.symbol) or k.symbol in self._lowered.values()
        ]
        plain = {kernel.symbol: split_function(demangle(kernel.symbol))[0] for kernel in kernels}
        uses = Counter(plain.values())
        entries = []
        for kernel in kernels:
            names = [canonical_name(name) for name in expressions if self._lowered[name] == kernel.symbol]
            own = plain[kernel.symbol]
            if uses[own] > 1:  # overloads go by their parameters
                own = canonical_name(f"{own}({', '.join(t.spelling for t in self._types(kernel))})")
            line, declared = self._origin(kernel, plain[kernel.symbol])
            if declared and own == kernel.symbol:  # an `extern "C"` symbol leaves its namespace out
                own = declared.qualified_name
            parameters = self._parameters(kernel, declared)
            used = resources[kernel.symbol]
            for name in names or [own]:
                entries.append(
                    Entry(name, kernel.symbol, line, Signature(name, parameters), used, kernel.max_threads)
                )
        return {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.line)}

    def templates(self) -> tuple[str, ...]:
        kernels = (kernel for text in self._unit.files.values() for kernel in kernels_in(text))
        return tuple(dict.fromkeys(kernel.qualified_name for kernel in kernels if kernel.template))

    def variables(self) -> dict[str, Variable]:
        found: dict[str, Variable] = {}
        for storage in assembly.variables(self._ptx):
            if _LIBRARY_SYMBOL.match(storage.symbol):
                continue
            name = variable_name(storage.symbol)
            own = re.findall(r"\w+", name.rpartition("::")[2])[0]
            if own in self._constants or (
                own.startswith(("__", "precalc_", "mrg32k3a")) and own not in self._unit.words
            ):
                continue
            ctype, shape = self._variable_type(name, storage)
            if not ctype.const or storage.space == "const":
                name = (
                    f"{name}#{len(found)}" if name in found else name
                )  # static in two blocks of one function
                space: Literal["constant", "global"] = "constant" if storage.space == "const" else "global"
                found[name] = Variable(name, storage.symbol, space, ctype, shape, storage.size)
        return found

    @cached_property
    def _debug(self) -> DebugInfo:
        return DebugInfo(self._debug_ptx())

    @cached_property
    def _constants(self) -> set[str]:
        """NVRTC gives each constant a place in memory, though nothing can change it."""
        pattern = r"\bconst(?:expr)?\b[^;(){}*=]*?(\w+)\s*(?:\[[^;=]*\]\s*)?[={]"
        texts = self._unit.files.values()
        declared = [d for text in texts for d in outline(text) if d.parameters is None and not d.is_type]
        fixed = [
            d for d in declared if "constexpr" in d.specifiers or d.specifiers & {"const", "*"} == {"const"}
        ]
        others = {name for d in declared if d not in fixed for name in d.names}
        statics = {
            name
            for text in texts
            for name in re.findall(r"\bstatic\s+(?!const)[^;(){}=]*?(\w+)\s*[\[=;{]", text)
        }
        inner = {name for text in texts for name in re.findall(pattern, text)}
        return (inner | {name for d in fixed for name in d.names}) - others - statics

    def _probed(self, name: str) -> str | None:
        symbol = self._lowered.get(_probe(name))
        return symbol and demangle(symbol).partition("<")[2].rpartition(">")[0].strip()

    def _variable_type(self, name: str, storage: assembly.Storage) -> tuple[CType, tuple[int, ...]]:
        element, bracket, extents = (self._probed(name) or "").partition("[")
        if ctype := types.parse(element) if element else None:
            shape = tuple(map(int, re.findall(r"\d+", bracket + extents)))
        elif storage.symbol.startswith("_ZZ"):
            ctype, shape = self._static_type(name.rpartition("::")[2], storage)
        else:
            ctype, shape = self._debug.variable(storage.symbol) or (_BYTE, ())
        return (ctype, shape) if ctype.size * math.prod(shape) == storage.size else (_BYTE, (storage.size,))

    def _static_type(self, name: str, storage: assembly.Storage) -> tuple[CType, tuple[int, ...]]:
        """No probe reaches into a function, and debugging information leaves its statics out."""
        pattern = rf"\bstatic\s+(?:(?:__\w+__|volatile)\s+)*([\w ]+?)\s+{re.escape(name)}\s*([\[=;,{{])"
        found = {match for text in self._unit.files.values() for match in re.findall(pattern, text)}
        spelling, mark = found.pop() if len(found) == 1 else ("", "")
        ctype = types.named("unsigned int" if spelling == "unsigned" else spelling) or _BYTE
        return ctype, (storage.size // ctype.size,) if mark == "[" and ctype.size else ()

    def _origin(self, kernel: assembly.Function, name: str) -> tuple[int, Declaration | None]:
        """The user's line for a kernel, and its declaration unless a macro wrote that."""
        program = self._unit.program
        number, line = kernel.location
        reported = assembly.files(self._ptx).get(number, "")
        file = MAIN if reported == program.request.filename else reported
        text = self._unit.files.get(file, "")
        bare = name.partition("<")[0].rpartition("::")[2]
        namesakes = (declared for declared in kernels_in(text) if declared.names == (bare,))
        declared = next(
            (d for d in namesakes if line_of(text, d.start) <= line <= line_of(text, d.end)), None
        )
        return line if file == MAIN else program.include_lines.get(file, 1), declared

    def _parameters(self, kernel: assembly.Function, declared: Declaration | None) -> tuple[Parameter, ...]:
        names = declared.parameter_names if declared else ()
        if len(names) != len(kernel.parameters) or len(set(names)) < len(names):
            described = self._debug.parameters(kernel.symbol) or []
            given = [name for name, _ in described] + [None] * len(kernel.parameters)
            names = tuple(
                name if name and given.count(name) == 1 else f"arg{n}" for n, name in enumerate(given)
            )
        return tuple(map(Parameter, names, self._types(kernel)))

    def _types(self, kernel: assembly.Function) -> list[CType]:
        spelled = split_function(demangle(kernel.symbol))[1]
        if spelled is None:
            scoped = (
                name
                for name in self._lowered
                if name.endswith((f"({kernel.symbol})>", f"::{kernel.symbol})>"))
            )
            probed = self._probed(next(scoped, "").partition("(")[2][:-2])
            spelled = split_function(probed)[1] if probed else None
        known = [ctype for ctype in map(types.parse, spelled or ()) if ctype]
        if [ctype.size for ctype in known] == [storage.size for storage in kernel.parameters]:
            return known
        described = [ctype for _, ctype in self._debug.parameters(kernel.symbol) or ()]
        if len(described) != len(kernel.parameters):
            described = [types.VOID] * len(kernel.parameters)
        return [
            _as_passed(ctype, storage) for ctype, storage in zip(described, kernel.parameters, strict=True)
        ]


def _as_passed(ctype: CType, storage: assembly.Storage) -> CType:
    """The PTX has the last word on size and alignment. A copy's own `const` is nothing to its caller."""
    if ctype.size != storage.size:
        return CType(f"char[{storage.size}]", "struct", storage.size, storage.alignment)
    spelling = ctype.spelling if ctype.pointee else ctype.spelling.removeprefix("const ")
    return replace(ctype, spelling=spelling, const=False, alignment=storage.alignment)
