"""What a program's device code asks of the standard library, and what it has of its own."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from kernellab.compiler.source.outline import outline
from kernellab.compiler.source.tokens import directives, words


@dataclass(frozen=True)
class Usage:
    texts: Collection[str]
    words: frozenset[str]
    macro_names: frozenset[str]
    host_headers: frozenset[str]
    toolkit_headers: frozenset[str]

    @property
    def from_std(self) -> set[str]:
        if "std" not in self.words:
            return set()
        names = self._find(r"(?<!cuda::)\bstd\s*::\s*(\w+)")
        if self.host_headers and self._find(r"using\s+namespace\s+(std)\b"):
            # NVRTC has a `min` and a `max` of its own, which take mixed types.
            called = self._find(r"(?<![\w.:>])(\w+)\s*(?:<[\w\s,]+>|\()") - {"min", "max"}
            names.update(name for name in called if not self.is_own(name))
        texts = (text for text in self.texts if re.search(r"namespace\s+std\s*\{", text))
        return names.difference(*(d.names for text in texts for d in outline(text) if d.scope == ("std",)))

    def is_own(self, name: str) -> bool:
        """Whether the program declares `name`, or would compile differently if the lab did."""
        if name in self.macro_names:
            return True
        for text in (text for text in self.texts if name in words(text)):
            tests = (d for d in directives(text) if d.keyword.startswith(("if", "elif")))
            if not self.host_headers and any(name in words(test.argument) for test in tests):
                return True
            if any(name in d.names and not d.scope and not d.conditional for d in outline(text)):
                return True
        return False

    def _find(self, pattern: str) -> set[str]:
        return {name for text in self.texts for name in re.findall(pattern, text) if name in words(text)}
