"""NVRTC's and ptxas's log, as messages in the compiler's own terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernellab.compiler.binary import Resources
from kernellab.errors import Severity

NAME_MAP = "__nv_name_map"  # the file that name expressions are said to be in
MOST_DETAILS = 6  # lines under one message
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
    found: list[Message] = []
    for message in map(_front_end_message, _FRONT_END.finditer(log)):
        if message.severity == "note" and found:  # it explains the message before it
            where = f" (line {message.line})" * (message.line != found[-1].line and "/" not in message.file)
            more = f"\n  {message.text}{where}" * (found[-1].text.count("\n") < MOST_DETAILS)
            found[-1] = replace(
                found[-1], text=found[-1].text + more, context=found[-1].context or message.context
            )
        elif message.severity == "error" or not _ABOUT_PRECOMPILING.search(message.text):
            found.append(message)
    yield from found
    for match in _BACK_END.finditer(_FRONT_END.sub("", log)):
        if not re.search("aborted due to errors|Conflicting options --device-debug", match["message"]):
            severity: Severity = "warning" if match["severity"].lower() == "warning" else "error"
            yield Message(severity, match["message"].strip(), line=int(match["line"] or 0))


def _front_end_message(match: re.Match[str]) -> Message:
    rest, file = match["rest"], match["file"] or "<end>"
    caret = _CARET.search(rest)
    details = (rest[: caret.start()] if caret else rest.partition("detected during")[0]).split("\n")
    steps = re.findall(r"\n +(?:detected during )?(\w.*?) at line (\d+)(?: of (.*))?", rest.partition("^")[2])
    return Message(
        "error" if "error" in match["severity"] else "warning" if match["severity"] == "warning" else "note",
        "\n  ".join([match["message"].strip(), *filter(None, map(str.strip, details))]),
        file,
        int(match["line"] or 0),
        len(caret[2]) if caret else 0,
        tuple((where or file, int(line), what) for what, line, where in steps),
    )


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
