"""The outline of PTX text: its functions, its variables, and the user's line for each row."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_FUNCTION = re.compile(
    r"^(?:\.\w+ )*\.(?P<kind>entry|func)\s+(?:\([^)]*\)\s*)?(?P<symbol>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^;{]*)\{",
    re.MULTILINE,
)
_STORAGE = (
    r"(?:\.align (?P<alignment>\d+) )?\.[a-z]+(?P<bits>\d+)(?:\s+\.[\w.]+| \d+)* "
    r"(?P<symbol>[\w$]+)(?:\[(?P<count>\d+)\])?"
)
_PARAMETER = re.compile(rf"\.param {_STORAGE}")
_VARIABLE = re.compile(
    rf"^(?:\.(?:visible|weak|common) )?\.(?P<space>global|const) (?:\.attribute\S+ )?{_STORAGE}", re.M
)
_INLINE = re.compile(r"// begin inline asm[\s\S]*?// end inline asm")
_LOCATION = re.compile(r"\s*\.loc\s+(\d+) (\d+) (\d+)(?:.*inlined_at (\d+) (\d+) (\d+))?")


class Row(NamedTuple):
    text: str
    line: int | None  # in the user's source


class Storage(NamedTuple):
    symbol: str
    size: int
    alignment: int
    space: str = "param"


class Function(NamedTuple):
    symbol: str
    is_kernel: bool
    start: int
    end: int
    parameters: tuple[Storage, ...]
    max_threads: int | None
    location: tuple[int, int]  # the number of a file, and a line in it


def functions(ptx: str) -> Iterator[Function]:
    for match in _FUNCTION.finditer(ptx):
        end = end_of_body(ptx, match.end())
        bounds = re.search(r"\.(?:maxntid|reqntid) ([\d, ]+)", match["directives"])
        first = _LOCATION.search(ptx, match.end(), end)
        yield Function(
            match["symbol"],
            match["kind"] == "entry",
            match.start(),
            end,
            tuple(map(_storage, _PARAMETER.finditer(match["parameters"] or ""))),
            math.prod(map(int, bounds[1].split(","))) if bounds else None,
            (int(first[1]), int(first[2])) if first else (0, 0),
        )


def variables(ptx: str) -> Iterator[Storage]:
    return (_storage(match)._replace(space=match["space"]) for match in _VARIABLE.finditer(ptx))


def files(ptx: str) -> dict[int, str]:
    return {int(number): name for number, name in re.findall(r'\.file\s+(\d+) "(.*)"', ptx)}


def rows(ptx: str, filename: str, includes: Mapping[str, int], span: slice = slice(None)) -> list[Row]:
    """Code that was inlined from a header belongs to the user's line that called it."""
    names = files(ptx)
    text = without_drift(ptx[span])
    callers: dict[tuple[str | None, ...], int | None] = {}
    found: list[Row] = []
    line, heading = None, 0
    starts = {text.count("\n", 0, function.start) for function in functions(text)}
    for number, row in enumerate(text.split("\n")):
        if number in starts:
            line, heading = None, number
        if location := _LOCATION.match(row):
            name, here, caller = names.get(int(location[1]), ""), location.groups()[:3], location.groups()[3:]
            own = int(location[2]) if name == filename else callers.get(caller) or includes.get(name)
            line = callers[here] = own or line
            if line:
                found[heading:] = [Row(earlier.text, line) for earlier in found[heading:]]
                heading = len(text)
        found.append(Row(row, line))
    return found


def without_drift(ptx: str) -> str:
    """From sm_100, each line of an asm statement gets the next line's number, even if it is in a header."""
    return _INLINE.sub(lambda found: re.sub(r"\.loc\s.*", "", found[0]), ptx)


def end_of_body(ptx: str, start: int) -> int:
    """Just past the brace that closes the one before `start`."""
    depth = 1
    for brace in re.compile("[{}]").finditer(ptx, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(ptx)


def _storage(match: re.Match[str]) -> Storage:
    width = int(match["bits"]) // 8
    return Storage(match["symbol"], width * int(match["count"] or 1), int(match["alignment"] or width))
