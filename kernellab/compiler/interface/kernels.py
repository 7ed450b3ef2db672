"""A binary's kernels, under their source names and with their signatures."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from kernellab.compiler.binary import CType, Entry, Parameter, Resources, Signature
from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface import types
from kernellab.compiler.interface.evidence import LIBRARY_SYMBOL, Evidence
from kernellab.compiler.interface.names import demangle, split_function
from kernellab.compiler.request import MAIN, canonical_name
from kernellab.compiler.source.outline import Declaration, kernels_in
from kernellab.compiler.source.tokens import line_of
from kernellab.compiler.source.unit import Unit


def templates(unit: Unit) -> tuple[str, ...]:
    kernels = (kernel for text in unit.files.values() for kernel in kernels_in(text))
    return tuple(dict.fromkeys(kernel.qualified_name for kernel in kernels if kernel.template))


def entries(evidence: Evidence, resources: Mapping[str, Resources]) -> dict[str, Entry]:
    program, files = evidence.unit.program, assembly.files(evidence.ptx)
    asked = [(canonical_name(name), evidence.lowered[name]) for name in program.request.name_expressions]
    kernels = [function for function in assembly.functions(evidence.ptx) if function.is_kernel]
    uses = Counter(split_function(demangle(kernel.symbol))[0] for kernel in kernels)
    found = []
    for kernel in kernels:
        reported, line = files.get(kernel.location[0], ""), kernel.location[1]
        file = MAIN if reported == program.request.filename else reported
        names = [name for name, symbol in asked if symbol == kernel.symbol]
        if not names and file not in program.files and LIBRARY_SYMBOL.match(kernel.symbol):
            continue
        own, spelled = split_function(demangle(kernel.symbol))
        declared = _declaration(evidence.unit.files.get(file, ""), line, own)
        if spelled is None:  # `extern "C"`: the symbol has neither types nor namespace
            own = declared.qualified_name if declared else own
            spelled = split_function(evidence.probed(own))[1]
        ctypes = _types(evidence, kernel, spelled)
        parameters = tuple(map(Parameter, _names(evidence, kernel, declared), ctypes))
        if uses[own] > 1:  # overloads go by their parameters
            own = canonical_name(f"{own}({', '.join(ctype.spelling for ctype in ctypes)})")
        line = line if file == MAIN else program.include_lines.get(file, 1)
        for name in names or [own]:
            signature = Signature(name, parameters)
            found.append(
                Entry(name, kernel.symbol, line, signature, resources[kernel.symbol], kernel.max_threads)
            )
    return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.line)}


def _declaration(text: str, line: int, name: str) -> Declaration | None:
    """None if a macro wrote the kernel."""
    bare = (name.partition("<")[0].rpartition("::")[2],)
    namesakes = (declared for declared in kernels_in(text) if declared.names == bare)
    return next((d for d in namesakes if line_of(text, d.start) <= line <= line_of(text, d.end)), None)


def _names(evidence: Evidence, kernel: assembly.Function, declared: Declaration | None) -> list[str]:
    count = len(kernel.parameters)
    names = declared.parameter_names if declared else ()
    if len(set(names)) == len(names) == count and evidence.unit.macro_names.isdisjoint(names):
        return list(names)
    given = [name for name, _ in evidence.debug.parameters(kernel.symbol)] + [None] * count
    return [name if name and given.count(name) == 1 else f"arg{n}" for n, name in enumerate(given[:count])]


def _types(evidence: Evidence, kernel: assembly.Function, spelled: list[str] | None) -> list[CType]:
    known = [ctype for ctype in map(types.parse, spelled or ()) if ctype]
    if [ctype.size for ctype in known] == [storage.size for storage in kernel.parameters]:
        return known
    described = [ctype for _, ctype in evidence.debug.parameters(kernel.symbol)]
    if len(described) != len(kernel.parameters):
        described = [types.VOID] * len(kernel.parameters)
    return list(map(_as_passed, described, kernel.parameters))


def _as_passed(ctype: CType, storage: assembly.Storage) -> CType:
    """The PTX has the last word on size and alignment. A copy's own `const` is nothing to its caller."""
    if ctype.size != storage.size:
        return CType(f"char[{storage.size}]", "struct", storage.size, storage.alignment)
    spelling = ctype.spelling if ctype.pointee else ctype.spelling.removeprefix("const ")
    return replace(ctype, spelling=spelling, const=False, alignment=storage.alignment)
