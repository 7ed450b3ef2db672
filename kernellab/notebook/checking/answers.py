"""What the browser draws for one cell. `frontend/src/protocol.ts` has the same shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from kernellab.errors import Severity
from kernellab.notebook.finding import Span

LINES_SHOWN = 6
# Where a cell holds several sources, the phase that comes first here is the cell's.
PHASES = ("compiling", "failed", "ready", "unchecked")
NO_ANSWER = {"phase": "none", "lines": [], "marks": []}


class Phrase(NamedTuple):
    text: str
    tone: Literal["plain", "name", "quiet", "good", "warning", "error"] = "plain"


Line = tuple[Phrase, ...]


class Mark(NamedTuple):
    span: Span
    severity: Severity
    message: str


class Report(NamedTuple):
    """What one source has to say to one cell."""

    phase: str
    lines: tuple[Line, ...] = ()
    marks: tuple[Mark, ...] = ()


def answer(reports: Sequence[Report], text: str) -> dict[str, Any]:
    reports = sorted(reports, key=lambda report: PHASES.index(report.phase))
    lines = list(dict.fromkeys(line for report in reports for line in report.lines))
    if len(lines) > LINES_SHOWN:
        lines[LINES_SHOWN - 1 :] = [(Phrase(f"and {len(lines) - LINES_SHOWN + 1} more", "quiet"),)]
    marks = [
        {
            "from": _utf16_length(text[: span.start]),
            "to": _utf16_length(text[: span.end]),
            "severity": "info" if severity == "note" else severity,
            "message": message,
        }
        for span, severity, message in dict.fromkeys(mark for report in reports for mark in report.marks)
    ]
    phrases = [[phrase._asdict() for phrase in line] for line in lines]
    return {"phase": reports[0].phase, "lines": phrases, "marks": marks}


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
