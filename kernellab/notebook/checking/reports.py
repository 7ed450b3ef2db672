"""Turns a compile's result into underlines and lines, for each cell that the source was typed in."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernellab.compiler.binary import Binary, Entry
from kernellab.errors import ArgumentError, Diagnostic
from kernellab.kernel.names import resolve
from kernellab.notebook.checking.answers import Line, Mark, Phrase, Report
from kernellab.notebook.finding import Source, Span, Text, Unchecked
from kernellab.views.status import duration

NOTABLE_SECONDS = 0.25  # a smaller change in compile time is noise
DOT = Phrase(" · ", "quiet")

_TOKEN = re.compile(r"""\s*(\d[\w.]*|\w+|"(?:\\.|[^"\\])*"|<<<|::|->|\S)""")


class Outcome(NamedTuple):
    """A compile that succeeded. `seconds` is None if the cache had it."""

    binary: Binary
    seconds: float | None


def compiling(source: Source) -> dict[str, Report]:
    return dict.fromkeys(source.cells, Report("compiling"))


def header(source: Source) -> dict[str, Report]:
    line = Phrase(f"{source.header}  ", "name"), Phrase("header")
    return {source.cell: Report("ready", (line,))}


def unchecked(item: Unchecked) -> Report:
    if item.mistake:
        return Report(
            "failed", ((Phrase(item.reason, "error"),),), (Mark(item.mistake, "error", item.reason),)
        )
    return Report("unchecked", ((Phrase(f"not checked: {item.reason}", "quiet"),),))


def finished(
    source: Source,
    diagnostics: Sequence[Diagnostic],
    outcome: Outcome | None,
    before: Outcome | None,
    texts: Mapping[str, str],
) -> dict[str, Report]:
    if not source.code:
        return {}
    marks = [Mark(_locate(source.code, d.line, d.column), d.severity, d.message) for d in diagnostics]
    if outcome and source.kernel and (mistake := _misnamed(source, source.kernel.value, outcome.binary)):
        marks.append(Mark(source.kernel.span(0, len(source.kernel)), "error", mistake))
    has_errors = any(mark.severity == "error" for mark in marks)
    said = {}
    for cell in source.cells | {mark.span.cell for mark in marks}:
        own = tuple(mark for mark in marks if mark.span.cell == cell)
        listed = marks if cell == source.cell else own
        if errors := [_message_line(m, cell, texts) for m in listed if m.severity == "error"]:
            said[cell] = Report("failed", tuple(errors), own)
        elif outcome and not (has_errors and cell == source.cell):
            warnings = [_message_line(m, cell, texts) for m in listed if m.severity == "warning"]
            if lines := (*_kernel_lines(source, cell, outcome, before), *warnings):
                said[cell] = Report("ready", lines, own)
        elif own:
            said[cell] = Report(
                "failed", ((Phrase("part of a source that does not compile", "quiet"),),), own
            )
    return said


def _locate(code: Text, line: int, column: int) -> Span:
    """The token at a compiler's caret, or the line where the caret is past its end."""
    lines = code.value.split("\n")
    index = min(max(line, 1), len(lines)) - 1
    start = sum(map(len, lines[:index])) + index
    if token := _TOKEN.match(lines[index], max(column, 1) - 1):
        return code.span(start + token.start(1), start + token.end())
    # On an empty line, such as the end of the source, the last line with something on it.
    end = len(code.value[: start + len(lines[index])].rstrip())
    return (
        code.span(end - len(code.value[:end].rpartition("\n")[2].lstrip()), end) if end else code.span(0, 1)
    )


def _misnamed(source: Source, name: str, binary: Binary) -> str | None:
    """Why a RawKernel's name will not find its kernel."""
    if source.as_cupy and any(entry.symbol == name for entry in binary.entries.values()):
        return None
    try:
        resolve(binary, name)
    except ArgumentError as error:
        return str(error)
    return f'CuPy will not find {name} by this name. Declare it extern "C".' if source.as_cupy else None


def _message_line(mark: Mark, cell: str, texts: Mapping[str, str]) -> Line:
    number = texts[mark.span.cell].count("\n", 0, mark.span.start) + 1
    place = f"line {number}" if mark.span.cell == cell else f"line {number} of another cell"
    message = mark.message.partition("\n")[0]
    return Phrase(f"{place}: ", "quiet"), Phrase(message, "error" if mark.severity == "error" else "warning")


def _kernel_lines(source: Source, cell: str, outcome: Outcome, before: Outcome | None) -> list[Line]:
    binary = outcome.binary
    entries = list(binary.entries.values())
    if cell != source.cell:
        entries = [entry for entry in entries if _locate(source.code, entry.line, 1).cell == cell]
    earlier = before.binary.entries if before else {}
    lines = [
        (Phrase(f"{entry.name}  ", "name"), *_resources(entry, earlier.get(entry.name))) for entry in entries
    ]
    if cell == source.cell:
        instantiated = {name.partition("<")[0] for name in binary.entries}
        remark = Phrase("a template, checked in full when it is instantiated", "quiet")
        lines += [
            (Phrase(f"{name}  ", "name"), remark) for name in binary.templates if name not in instantiated
        ]
        lines = lines or [(Phrase("no kernel"),)]
        if binary.host_functions:
            lines.append((Phrase(f"host code, set aside: {', '.join(binary.host_functions)}", "quiet"),))
    if lines:
        lines[0] += (DOT, Phrase(_compile_time(outcome.seconds, before and before.seconds), "quiet"))
    return lines


def _resources(entry: Entry, earlier: Entry | None) -> Iterator[Phrase]:
    now, then = entry.resources, (earlier or entry).resources
    yield Phrase(f"{now.registers} registers")
    yield from _change(now.registers - then.registers, "")
    yield DOT
    yield Phrase(f"{now.shared_bytes:,} B shared" if now.shared_bytes else "no shared memory")
    yield from _change(now.shared_bytes - then.shared_bytes, " B")
    yield DOT
    yield Phrase(f"{now.spill_bytes:,} B spilled", "warning") if now.spill_bytes else Phrase("no spills")
    yield from _change(now.spill_bytes - then.spill_bytes, " B")


def _change(difference: int, unit: str) -> Iterator[Phrase]:
    if difference:
        yield Phrase(", ")
        yield Phrase(f"{difference:+,}{unit}".replace("-", "−"), "warning" if difference > 0 else "good")


def _compile_time(seconds: float | None, before: float | None) -> str:
    if seconds is None:
        return "from the cache"
    if before is None or abs(seconds - before) < NOTABLE_SECONDS:
        return f"compiled in {duration(seconds)}"
    sign = "+" if seconds > before else "−"
    return f"compiled in {duration(seconds)}, {sign}{duration(abs(seconds - before))}"
