"""A request's files, and how they include one another."""

import re
from collections.abc import Iterator
from functools import cached_property

from kernellab.compiler.includes import safe_name
from kernellab.compiler.request import MAIN, Request
from kernellab.compiler.source.defines import put_in
from kernellab.compiler.source.tokens import Directive, clean, directives, line_of

LIBRARY_SIZE = 200_000  # characters
LOCAL = "local/"  # before the names of the user's headers, so that none hides one of the toolkit's


class Program:
    """A request's files, with its defines put in. Their lines are the user's own."""

    def __init__(self, request: Request) -> None:
        self.request = request
        headers = request.headers or ()
        files = {MAIN: clean(request.code)} | {header.name: header.text for header in headers}
        self.written = files
        self.files, self.macros, self._edits = put_in(files, dict(request.defines), request.name_expressions)
        self.links = {link: header.name for header in headers for link in header.included_as}
        self.name = safe_name(request.filename)

    @cached_property
    def own_files(self) -> list[str]:
        """Those worth reading closely. A large library that knows NVRTC, like CUTLASS, needs no help."""
        headers = [text for file, text in self.files.items() if file != MAIN]
        is_library = sum(map(len, headers)) > LIBRARY_SIZE and any("__CUDACC_RTC__" in h for h in headers)
        return [MAIN] if is_library else list(self.files)

    def as_written(self, file: str, offset: int) -> int:
        """The offset in the user's own text. All of a define's value is at the start of the old one."""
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
