"""Puts a request together as the texts that NVRTC is given."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property

from kernellab.compiler.includes import safe_name
from kernellab.compiler.request import MAIN, Request
from kernellab.compiler.source import library
from kernellab.compiler.source.allowances import Allowances
from kernellab.compiler.source.defines import CONFIGURES, put_in, shadowed_spans
from kernellab.compiler.source.host import blank
from kernellab.compiler.source.outline import outline
from kernellab.compiler.source.tokens import (
    Directive,
    Edit,
    apply,
    clean,
    directives,
    line_of,
    replacing,
    tokenize,
    words,
)

LOCAL = "local/"  # before the names of the user's headers, so that none hides one of the toolkit's
ASSERT = "assert/standard.h"


class Program:
    """A request's files, with its defines put in. Their lines are the user's own."""

    def __init__(self, request: Request) -> None:
        self.request = request
        headers = request.headers or ()
        files = {MAIN: clean(request.code)} | {header.name: header.text for header in headers}
        self.written = files
        self.files, self.macros, self._edits = put_in(files, dict(request.defines))
        self.links = {link: header.name for header in headers for link in header.included_as}
        self.name = safe_name(request.filename)

    def as_written(self, file: str, offset: int) -> int:
        """The offset in the user's own text. Anywhere in a define's value is the start of what it replaced."""
        for start, end, new in sorted(self._edits[file]):
            if offset < start + len(new):
                return min(offset, start)
            offset -= len(new) - (end - start)
        return offset

    def file_named(self, reported: str) -> str | None:
        """The user's file that NVRTC means by this path."""
        reported = reported.removeprefix("/")
        if reported == self.name:
            return MAIN
        return reported.removeprefix(LOCAL) if reported.startswith(LOCAL) else None

    def includes(self, file: str) -> Iterator[tuple[Directive, str, str | None]]:
        """Each #include of a file: the directive, its path, and the user's header that it leads to."""
        for directive in directives(self.files[file]):
            if directive.keyword == "include" and (path := re.match(r'"[^"]*"|<[^>]*>', directive.argument)):
                yield directive, path[0][1:-1], self.links.get((file, path[0]))

    @cached_property
    def include_lines(self) -> dict[str, int]:
        """For each header, the user's or the toolkit's, the line of the user's code that leads to it."""
        lines: dict[str, int] = {}

        def visit(file: str, line: int | None) -> None:
            for directive, path, header in self.includes(file):
                if (header or f"<{path}>") not in lines:
                    here = lines[header or f"<{path}>"] = line or line_of(self.files[MAIN], directive.start)
                    if header:
                        visit(header, here)

        visit(MAIN, None)
        return dict.fromkeys(self.files.keys() - {MAIN}, 1) | lines


class Unit:
    """One attempt at a program."""

    def __init__(self, program: Program, allowances: Allowances, in_toolkit: Callable[[str], bool]) -> None:
        self.program = program
        self.allowances = allowances
        self._in_toolkit = in_toolkit
        self.files = {file: blank(file, text, allowances.aside) for file, text in program.files.items()}
        self.words = frozenset().union(*map(words, (*self.files.values(), *program.request.name_expressions)))
        self.words = self.words.union(*(words(value) for _, value in program.request.defines))
        self.early_macros = {
            name: value for name, value in program.macros.items() if CONFIGURES.fullmatch(name)
        }
        self._macros = {
            name: value for name, value in program.macros.items() if name not in self.early_macros
        }
        paths = {path for file in self.files for _, path, header in program.includes(file) if not header}
        self._host_headers = frozenset(filter(self._is_left_out, paths))
        self.supplies = [] if program.request.as_cupy else self._find_supplies(paths - self._host_headers)
        self.toolkit_headers = (paths - self._host_headers) | {s.header for s in self.supplies if s.header}

    @cached_property
    def preamble(self) -> str:
        """The toolkit headers that can be read first, and so be precompiled. None of the user's is among them."""
        lines: list[str] = []
        self._hoist(MAIN, lines, set())
        lines += [f"#include <{supply.header}>" for supply in self.supplies if supply.header]
        return "".join(f"{line}\n" for line in dict.fromkeys(lines))

    @cached_property
    def source(self) -> str:
        code = f'#line 1 "{self.program.name}"\n{self._rewrite(MAIN)}'
        return f"{self.preamble}#pragma nv_hdrstop\n{self._prelude()}{code}\n\n{self._postlude()}"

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
            texts |= library.FOR_TOOLKIT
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

    def _find_supplies(self, toolkit_headers: set[str]) -> list[library.Supply]:
        from_std: set[str] = set()
        for text in self.files.values() if "std" in self.words else ():
            from_std.update(words(text).intersection(re.findall(r"(?<!cuda::)\bstd\s*::\s*(\w+)", text)))
        texts = self.files.values() if "std" in self.words and self._host_headers else ()
        if any(re.search(r"using\s+namespace\s+std\b", text) for text in texts):
            # NVRTC's own `min` and `sqrt` are in scope already.
            called = {
                name for text in texts for name in re.findall(r"(?<![\w.:>])(\w+)\s*(?:<[\w\s,]+>|\()", text)
            }
            from_std.update(name for name in called & self.words - {"min", "max"} if not self._is_own(name))
        usage = library.Usage(
            self.words, frozenset(from_std), self._host_headers, frozenset(toolkit_headers), self._is_own
        )
        return [
            s for s in library.supplies(usage, self._in_toolkit) if s.name not in self.allowances.withheld
        ]

    def _is_own(self, name: str) -> bool:
        """Whether the program declares `name`, or would compile differently if the lab did."""
        if name in self.program.macros:
            return True
        for text in (text for text in self.files.values() if name in words(text)):
            tests = (d for d in directives(text) if d.keyword.startswith(("if", "elif")))
            if not self._host_headers and any(name in words(test.argument) for test in tests):
                return True
            if any(d.keyword == "define" and d.subject == name for d in directives(text)):
                return True
            if any(name in d.names and not d.scope and not d.conditional for d in outline(text)):
                return True
        return False

    def _hoist(self, file: str, lines: list[str], seen: set[str]) -> bool:
        """Collect leading toolkit includes. False once something is met that a later header might depend on."""
        text = self.files[file]
        targets = {directive: (path, header) for directive, path, header in self.program.includes(file)}
        if not targets and file == MAIN:
            return True
        first_code = next((token.start for token in tokenize(text) if token.kind != "directive"), len(text))
        found = directives(text)
        depth = -1 if file != MAIN and _has_guard(found) else 0
        for directive in found:
            depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
            path, header = targets.get(directive, ("", None))
            if file == MAIN and directive.start > first_code:
                return False
            if directive.keyword in ("define", "undef") and CONFIGURES.fullmatch(directive.subject):
                if _has_guard(found) and directive is found[1]:
                    continue
                if depth > 0 or directive.keyword == "undef":
                    return False
                lines.append(f"#define {directive.argument}")
            elif header and header not in seen and depth <= 0:
                seen.add(header)
                if not self._hoist(header, lines, seen):
                    return False
            elif header and header not in seen:
                return False
            elif path and not header and depth <= 0 and not self._is_left_out(path):
                if not self._in_toolkit(path):
                    return False
                lines.append(f"#include <{path}>")
        return True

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


def _has_guard(found: tuple[Directive, ...]) -> bool:
    keywords = [directive.keyword for directive in found[:2] + found[-1:]]
    return keywords == ["ifndef", "define", "endif"] and found[0].subject == found[1].subject
