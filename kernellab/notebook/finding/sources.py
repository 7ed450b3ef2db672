"""Each piece of CUDA that running the notebook would compile, with the settings it would get."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from kernellab.errors import ArgumentError
from kernellab.notebook.cell import CudaCell, parse_settings
from kernellab.notebook.finding.literals import Literal, take_literals
from kernellab.notebook.finding.scopes import Scopes
from kernellab.notebook.finding.statements import CONSTRUCTORS, Statement, parse_statements
from kernellab.notebook.finding.text import Span, Text, Unknown
from kernellab.notebook.finding.values import Evaluator, Imported

_FOREIGN_CELL = re.compile(r"\s*%%(?!(?:time|timeit|capture|prun)\b)")
_PYTHON_VALUE = re.compile(r"[${]")
_KERNEL = re.compile(r"\b__global__\b")
_POSITIONAL = {
    "RawKernel": ("code", "name", "options", "backend", "translate_cucomplex"),
    "RawModule": ("code",),
}
_UNCHECKED_FLAGS = ("jitify", "translate_cucomplex")


@dataclass(frozen=True)
class Source:
    cell: str  # the one that would compile it
    code: Text
    options: tuple[str, ...] = ()
    name_expressions: tuple[str, ...] = ()
    defines: tuple[tuple[str, object], ...] = ()
    arch: str | None = None
    as_cupy: bool = False
    kernel: Text | None = None  # the name given to a RawKernel
    header: str | None = None  # the name given to `%%cuda --header`

    @cached_property
    def cells(self) -> frozenset[str]:
        """Every cell that has a hand in it."""
        return frozenset({self.cell, *(piece.span.cell for piece in self.code.pieces)})


@dataclass(frozen=True)
class Unchecked:
    cell: str
    reason: str
    mistake: Span | None = None  # set when running the cell would fail for the same reason


def find_sources(cells: Mapping[str, str]) -> list[Source | Unchecked]:
    """`cells` maps ids to text, in the notebook's order."""
    found: list[Source | Unchecked] = []
    python = []
    for cell, text in cells.items():
        magic = CudaCell.read(text)
        if magic and not _PYTHON_VALUE.search(magic.line):
            found.append(_read_magic(cell, magic, magic.line))
        elif magic or not _FOREIGN_CELL.match(text):
            python.append((cell, text))
    return found + _read_python(tuple(python))


@lru_cache(maxsize=1024)
def _read_magic(cell: str, magic: CudaCell, line: str) -> Source | Unchecked:
    top = Span(cell, 0, magic.body_start - magic.blank_lines.endswith("\n"))
    try:
        settings = parse_settings(line)
    except ArgumentError as error:
        return Unchecked(cell, str(error), top)
    code = Text(
        Text.made(magic.blank_lines, top).pieces + Text.typed(magic.body, cell, magic.body_start).pieces
    )
    return Source(cell, code, settings.options, (), settings.defines, settings.arch, header=settings.header)


def _expand(cell: str, line: str, evaluator: Evaluator) -> str:
    """A magic's line, with `$name` and `{expression}` filled in as IPython will."""
    if "$" in line and ("'" in line or "$$" in line):
        raise Unknown("its first line")
    braced = Text.typed(re.sub(r"\$([\w.]+)", r"{\1}", line), cell, 0)
    return evaluator.fill(braced).value


@lru_cache(maxsize=1024)
def _parse_cell(cell: str, text: str) -> tuple[list[Statement], list[Literal]]:
    try:
        skeleton, literals = take_literals(cell, text)
    except Unknown:
        return [], []
    return list(parse_statements(skeleton)), literals


@lru_cache(maxsize=8)
def _read_python(cells: tuple[tuple[str, str], ...]) -> list[Source | Unchecked]:
    may_compile = any(word in text for _, text in cells for word in (*CONSTRUCTORS, "%%cuda"))
    found = list(_follow_calls(cells)) if may_compile else []
    covered = {cell for item in found for cell in (item.cells if isinstance(item, Source) else [item.cell])}
    for cell, text in cells:
        if cell not in covered and _KERNEL.search(text) and _holds_kernel(cell, text):
            found.append(Unchecked(cell, "no RawKernel or RawModule takes this string as it stands"))
    return found


def _holds_kernel(cell: str, text: str) -> bool:
    _, literals = _parse_cell(cell, text)
    return any(_KERNEL.search(literal.text.value) for literal in literals)


def _follow_calls(cells: tuple[tuple[str, str], ...]) -> Iterator[Source | Unchecked]:
    scopes = Scopes()
    for cell, text in cells:
        magic = CudaCell.read(text)
        statements, literals = ([], []) if magic else _parse_cell(cell, text)
        evaluator = Evaluator(scopes.names, literals)
        if magic:
            try:
                yield _read_magic(cell, magic, _expand(cell, magic.line, evaluator))
            except Unknown as unknown:
                yield _unresolved(cell, unknown)
        for statement in statements:
            scopes.enter(statement)
            for call in statement.calls:
                try:
                    if source := _read_call(cell, call, evaluator):
                        yield source
                except Unknown as unknown:
                    yield _unresolved(cell, unknown)
            scopes.apply(statement, evaluator)
        scopes.leave_blocks(0)


def _unresolved(cell: str, unknown: Unknown) -> Unchecked:
    return Unchecked(cell, f"it depends on {unknown}, which only running the cell would give")


def _read_call(cell: str, call: ast.Call, evaluator: Evaluator) -> Source | Unchecked | None:
    library, constructor = _callee(call, evaluator)
    if library not in ("cupy", "kernellab"):
        return None
    nodes = dict(zip(_POSITIONAL[constructor], call.args, strict=False))
    nodes |= {keyword.arg or "**": keyword.value for keyword in call.keywords}
    if "**" in nodes or any(isinstance(node, ast.Starred) for node in call.args):
        raise Unknown("unpacked arguments")
    if "code" not in nodes:
        return None

    def argument(name: str) -> object:
        return evaluator.value(nodes[name]) if name in nodes else None

    if _plain(argument("backend")) not in (None, "nvrtc") or any(map(argument, _UNCHECKED_FLAGS)):
        return Unchecked(cell, "only plain NVRTC compiles are checked")
    code, defines, arch = argument("code"), argument("defines") or {}, argument("arch")
    if not isinstance(code, Text) or not isinstance(defines, dict):
        raise Unknown("an argument")
    # These two only pick kernels out of the source, which can be checked without them.
    name_expressions: tuple[str, ...] = ()
    kernel = None
    with suppress(Unknown):
        name_expressions = _strings(argument("name_expressions"))
    with suppress(Unknown):
        kernel = argument("name")
    return Source(
        cell,
        code,
        _strings(argument("options")),
        name_expressions,
        tuple((name, _plain(value)) for name, value in defines.items()),
        arch.value if isinstance(arch, Text) else None,
        as_cupy=library == "cupy",
        kernel=kernel if isinstance(kernel, Text) and kernel else None,
    )


def _callee(call: ast.Call, evaluator: Evaluator) -> tuple[str, str]:
    with suppress(Unknown):
        if isinstance(callee := evaluator.value(call.func), Imported):
            library, _, constructor = callee.path.rpartition(".")
            if constructor in CONSTRUCTORS:
                return library, constructor
    return "", ""


def _plain(value: object) -> object:
    if not isinstance(value, Text | int | float | None):
        raise Unknown("an argument")
    return value.value if isinstance(value, Text) else value


def _strings(value: object) -> tuple[str, ...]:
    items = value or ()
    if not isinstance(items, tuple | list) or not all(isinstance(item, Text) for item in items):
        raise Unknown("an argument")
    return tuple(item.value for item in items)
