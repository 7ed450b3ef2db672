"""NVRTC's and ptxas's log, as messages in the compiler's own terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kernellab.compiler.binary import Resources
from kernellab.errors import Severity

_FRONT_END = re.compile(
    r"^(?:(?P<file>\S.*?)\((?P<line>\d+)\)|At end of source): (?P<severity>[a-z ]*error|warning|remark|note)"
    r"(?: #(?P<number>\d+)(?:-D)?)?: (?P<message>.*)(?P<rest>(?:\n[ \t].*)*)",
    re.MULTILINE,
)
_BACK_END = re.compile(
    r"^ ?(?:ptxas(?: application ptx input, line (?P<line>\d+);)? |nvrtc: |Command-line |<unnamed>.*?: )?"
    r"(?P<severity>[Ee]rror|[Ww]arning|fatal) *(?:#[\w-]+)?: (?P<message>.*)",
    re.MULTILINE,
)
_CARET = re.compile(r"\n  (.*)\n  ([ \t]*)\^")
_RESOURCES = re.compile(
    r"Compiling entry function '(?P<symbol>[^']+)'(?s:.*?)(?P<frame>\d+) bytes stack frame, "
    r"(?P<spills>\d+) bytes spill stores(?s:.*?)Used (?P<registers>\d+) registers(?P<rest>.*)"
)
_ABOUT_PRECOMPILING = re.compile("PCH|precompiled header|hdrstop")


@dataclass(frozen=True)
class Message:
    severity: Severity
    text: str
    file: str = ""
    line: int = 0  # in `file`, or else in the PTX
    byte: int = 0  # how far into the line
    context: tuple[tuple[str, int, str], ...] = ()  # instantiations, innermost first: file, line and what


def messages(log: str) -> Iterator[Message]:
    for match in _FRONT_END.finditer(log):
        if match["severity"] == "warning" and _ABOUT_PRECOMPILING.search(match["message"]):
            continue
        rest, file = match["rest"], match["file"] or "<end>"
        caret = _CARET.search(rest)
        details = (rest[: caret.start()] if caret else rest.partition("detected during")[0]).split("\n")
        context = []
        for what, line, where in re.findall(r"(?:during |\n +)(\w[^\n]*?) at line (\d+)(?: of (.*))?", rest):
            context.append((where or file, int(line), what))
        yield Message(
            "error"
            if "error" in match["severity"]
            else "warning"
            if match["severity"] == "warning"
            else "note",
            "\n  ".join([match["message"].strip(), *filter(None, map(str.strip, details))]),
            file,
            int(match["line"] or 0),
            len(caret[2]) if caret else 0,
            tuple(context),
        )
    for match in _BACK_END.finditer(_FRONT_END.sub("", log)):
        if not re.search("aborted due to errors|Conflicting options --device-debug", match["message"]):
            severity: Severity = "warning" if match["severity"].lower() == "warning" else "error"
            yield Message(severity, match["message"].strip(), line=int(match["line"] or 0))


def resources(log: str) -> dict[str, Resources]:
    """By symbol, from ptxas's report."""
    found = {}
    for match in _RESOURCES.finditer(log):
        sizes = {
            what: int(size) for size, what in re.findall(r"(\d+) bytes (smem|cumulative)", match["rest"])
        }
        local = max(int(match["frame"]), sizes.get("cumulative", 0))
        found[match["symbol"]] = Resources(
            int(match["registers"]), sizes.get("smem", 0), local, int(match["spills"])
        )
    return found
