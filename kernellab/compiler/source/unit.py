"""Puts a request together as the texts that NVRTC is given."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property

from kernellab.compiler.request import MAIN
from kernellab.compiler.source import library
from kernellab.compiler.source.allowances import Allowances
from kernellab.compiler.source.defines import CONFIGURES, shadowed_spans
from kernellab.compiler.source.host import blank
from kernellab.compiler.source.preamble import leading_lines
from kernellab.compiler.source.program import LOCAL, Program
from kernellab.compiler.source.tokens import (
    Edit,
    apply,
    directives,
    line_of,
    replacing,
    words,
)
from kernellab.compiler.source.usage import Usage

ASSERT = "assert/standard.h"


class Unit:
    """One attempt at a program."""

    def __init__(
        self, program: Program, allowances: Allowances, in_toolkit: Callable[[str], str | None]
    ) -> None:
        self.program = program
        self.allowances = allowances
        self._in_toolkit = in_toolkit
        self.files = {file: blank(file, text, allowances.aside) for file, text in program.files.items()}
        self.own_texts = [self.files[file] for file in program.own_files]
        self.words = frozenset().union(*map(words, (*self.files.values(), *program.request.name_expressions)))
        self.words = self.words.union(*(words(value) for _, value in program.request.defines))
        self.early_macros = {
            name: text for name, text in program.macros.items() if CONFIGURES.fullmatch(name)
        }
        self._macros = {name: text for name, text in program.macros.items() if name not in self.early_macros}
        found = (directive for text in self.files.values() for directive in directives(text))
        self.macro_names = frozenset(d.subject for d in found if d.keyword == "define").union(program.macros)

        paths = frozenset(path for file in self.files for _, path, own in program.includes(file) if not own)
        self._host_headers = frozenset(filter(self._is_left_out, paths))
        paths -= self._host_headers
        usage = Usage(self.own_texts, self.words, self.macro_names, self._host_headers, paths)
        offered = [] if program.request.as_cupy else library.supplies(usage, in_toolkit)
        self.supplies = [supply for supply in offered if supply.name not in allowances.withheld]
        self.toolkit_headers = paths | {supply.header for supply in self.supplies if supply.header}

    @cached_property
    def preamble(self) -> str:
        lines = leading_lines(self.program, self._is_left_out, self._in_toolkit)
        lines += [f"#include <{supply.header}>" for supply in self.supplies if supply.header]
        while lines and lines[-1].startswith("#define"):  # it configures nothing
            lines.pop()
        return "".join(f"{line}\n" for line in dict.fromkeys(lines))

    def source(self, declarations: str) -> str:
        code = f'#line 1 "{self.program.name}"\n{self._rewrite(MAIN)}'
        return (
            f"{self.preamble}#pragma nv_hdrstop\n{declarations}{self._prelude()}{code}\n\n{self._postlude()}"
        )

    @cached_property
    def headers(self) -> dict[str, str]:
        texts = {LOCAL + file: self._rewrite(file) for file in self.files if file != MAIN}
        for (file, spelling), header in self.program.links.items():
            if not any(d.argument.startswith(spelling) for d, _, _ in self.program.includes(file)) or any(
                "__has_include" in d.argument and spelling in d.argument for d in directives(self.files[file])
            ):
                texts[spelling[1:-1]] = f'#include "{LOCAL}{header}"\n'  # asked for by a macro or a test
        # NVRTC would open these itself, and a pipe would hold it for ever.
        unreadable = filter(os.path.isabs, self.toolkit_headers)
        texts |= dict.fromkeys(unreadable, "#error this is not a file that can be read\n")
        if self._host_headers:
            texts |= {ASSERT: library.ASSERT_HEADER}
        if any(supply.header == "cuda.h" for supply in self.supplies):
            texts |= library.for_cuda_h(self.toolkit_headers)
        return texts

    def standalone(self) -> str:
        """One text, with the user's headers in it, that CuPy compiles to the same kernels."""
        early = "".join(f"#define {name} {value}\n" for name, value in self.early_macros.items())
        supplied = "".join(dict.fromkeys(f"#include <{s.header}>\n" for s in self.supplies if s.header))
        code = self._rewrite(MAIN, inlining=(MAIN,))
        if self.allowances.aside:
            code = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)(?<![\\ ]) +$", "", code))
        return f"{early}{supplied}{self._prelude()}{code.rstrip()}\n{self._postlude()}"

    def _is_left_out(self, path: str) -> bool:
        return not self.program.request.as_cupy and library.is_host_header(path)

    def _prelude(self) -> str:
        supplied = "".join(f"{supply.text}\n" for supply in self.supplies if supply.text)
        return supplied + self._define(frozenset(self._macros))

    def _postlude(self) -> str:
        """Name expressions are read last, and may use a define that replaced a local constant."""
        used = words(re.sub(r"::\s*\w+", "", " ".join(self.program.request.name_expressions)))
        pairs = (
            (n, v) for n, v in self.program.request.defines if n in used and n not in self.program.macros
        )
        return "".join(f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in pairs)

    def _define(self, names: frozenset[str]) -> str:
        return "".join(f"#define {name} {value}\n" for name, value in self._macros.items() if name in names)

    def _rewrite(self, file: str, inlining: tuple[str, ...] = ()) -> str:
        text = self.files[file]
        macros = frozenset(self._macros)
        shadowed = list(shadowed_spans(text, macros))
        edits = []
        for directive, path, header in self.program.includes(file):
            if text[directive.start] != "#":
                continue  # it was inside host code
            if header:
                new = self._inline(header, inlining) if inlining else f'#include "{LOCAL}{header}"'
            elif not self._is_left_out(path):
                if macros and f"<{path}>" not in ("" if inlining else self.preamble):
                    shadowed.append((directive.start, directive.end, macros))
                continue
            elif path in ("assert.h", "cassert") and "NDEBUG" in self.words:
                new = library.ASSERT_HEADER if inlining else f'#include "{ASSERT}"'
            else:
                new = ""
            edits.append(replacing(text, directive.start, directive.end, new))

        def insert(offset: int, lines: str) -> Edit:
            indent = re.sub(r"[^\t]", " ", text[text.rfind("\n", 0, offset) + 1 : offset])
            resume = "" if inlining else f"#line {line_of(text, offset)}\n{indent}"
            return Edit(offset, offset, f"\n{lines}{resume}")

        for start, end, names in shadowed:
            edits += [insert(start, "".join(f"#undef {name}\n" for name in sorted(names)))]
            edits += [insert(end, self._define(names))]
        if shadowed and not inlining:  # a branch that is skipped takes its #line with it
            edits += [insert(d.end, "") for d in directives(text) if d.keyword.startswith(("el", "endif"))]
        return apply(text, edits)

    def _inline(self, header: str, inlining: tuple[str, ...]) -> str:
        if header in inlining:
            return ""
        text, once = re.subn(r"(?m)^\s*#\s*pragma\s+once\b.*", "", self._rewrite(header, (*inlining, header)))
        guard = "INCLUDED_" + re.sub(r"\W", "_", header).upper()
        return f"#ifndef {guard}\n#define {guard}\n{text.strip()}\n#endif" if once else text.strip()
