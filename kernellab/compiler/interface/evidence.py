"""Where the compiler states types.

A mangled symbol spells a kernel's parameter types. Where there is none, a probe's symbol does: the probe is
a kernel template that is declared, named with the type as its argument, and never defined, so it adds nothing
to the binary. What a name cannot tell, such as a struct's fields, comes from debugging information.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from kernellab.compiler.interface.dwarf import DebugInfo
from kernellab.compiler.interface.names import demangle
from kernellab.compiler.request import MAIN
from kernellab.compiler.source.outline import outline
from kernellab.compiler.source.tokens import words
from kernellab.compiler.source.unit import Unit

PROBE = "__kernellab_probe"
PROBE_DECLARATION = f"template <class> __global__ void {PROBE}();\n"
# What the toolkit's headers leave in a binary, and the compiler's own tables and strings.
LIBRARY_SYMBOL = re.compile(
    r"_ZZ?N(\d+_INTERNAL_\w+?)?(4cuda|3cub|6thrust|18cooperative_groups|3std)|_Z[TG]|\$"
)
_SPACES = frozenset({"__device__", "__constant__", "__managed__"})


def probes(unit: Unit) -> list[str]:
    """Name expressions for the kernels and variables that surely exist, and whose symbols tell no type."""
    files = unit.program.own_files
    names = Counter(name for file in files for name in _untyped(unit.files[file], file == MAIN))
    return [_probe(name) for name, count in names.items() if count == 1]


def _untyped(text: str, is_main: bool) -> Iterator[str]:
    has_c_linkage = '"C"' in text
    for declared in outline(text) if has_c_linkage or words(text) & _SPACES else ():
        # All of a header is inside its include guard, so there an #if says little.
        if declared.template is not None or (declared.conditional and is_main):
            continue
        if "__global__" in declared.specifiers:
            if has_c_linkage and declared.body is not None:
                yield declared.qualified_name
        elif declared.parameters is None and declared.specifiers & _SPACES:
            yield from ("::".join((*declared.scope, name)) for name in declared.names)


def _probe(name: str) -> str:
    return f"{PROBE}<decltype({name})>"


class Evidence:
    """A unit that compiled, and what came of it."""

    def __init__(
        self, unit: Unit, ptx: str, lowered: Mapping[str, str], debug_ptx: Callable[[], str]
    ) -> None:
        self.unit = unit
        self.ptx = ptx
        self.lowered = lowered
        self._debug_ptx = debug_ptx

    @cached_property
    def debug(self) -> DebugInfo:
        return DebugInfo(self._debug_ptx())

    def probed(self, name: str) -> str:
        """The type of what the source calls `name`, or "" if it was not probed."""
        return demangle(self.lowered.get(_probe(name), "")).partition("<")[2].rpartition(">")[0].strip()
