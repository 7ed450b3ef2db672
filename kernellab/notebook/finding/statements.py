"""Parses Python a statement at a time, so that a half-typed line costs no more than that line."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

CONSTRUCTORS = ("RawKernel", "RawModule")
MAX_MENDS = 24
FILENAME = "<being typed>"

# Python warns of such as `1or 2` as it parses, and the warning would land in whichever cell is running.
warnings.filterwarnings("ignore", module=FILENAME)

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKET = re.compile(r"[][(){}]")
_TIME_MAGIC = re.compile(r"^%time(?:it)?\s+")
_CLAUSE = re.compile(r"^(?:elif\b|(?:else|try|finally|except|match|case)\b[^:=]*(?=:))")
_CONSTRUCTOR = re.compile(rf"(?:\w+\.)?(?:{'|'.join(CONSTRUCTORS)})\(")
_TARGET = re.compile(r"\w+(?=\s*[-+*%]?=)")
# After a comma, an opening bracket, or a string that is not about to be formatted.
_CUT = re.compile(r'[,(\[{](?!")|(?<!\d)[,(\[{]|,"(?![\d]|\s*[.%])')
_SETTING = re.compile(r"\b(?:options|defines|backend)\b")


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the header of a block."""

    indent: int
    node: ast.stmt
    calls: tuple[ast.Call, ...]  # of a RawKernel or RawModule, from whichever library
    assigned: frozenset[str]
    mutated: frozenset[str]  # names that have a method called or an item set


def parse_statements(skeleton: str) -> Iterator[Statement]:
    """The statements of code whose literals have been taken out."""
    lines = [line for line in skeleton.replace("\\\n", " ").expandtabs().split("\n") if line.strip()]
    start = 0
    while start < len(lines):
        end = _end_of_brackets(lines, start)
        nodes = _parse(" ".join(lines[start:end]))
        if not nodes:
            end = _end_of_layout(lines, start)
            nodes = _mend(" ".join(lines[start:end]))
        yield from (_describe(node, _indent(lines[start])) for node in nodes)
        start = end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_brackets(lines: list[str], start: int) -> int:
    depth = 0
    for index in range(start, len(lines)):
        depth += sum(1 if bracket in _CLOSERS else -1 for bracket in _BRACKET.findall(lines[index]))
        if depth <= 0:
            return index + 1
    return start + 1


def _end_of_layout(lines: list[str], start: int) -> int:
    """Where a broken statement looks as if it ends."""
    if lines[start].rstrip().endswith(":") or not _missing_closers(lines[start]):
        return start + 1
    for index in range(start + 1, len(lines)):
        if _indent(lines[index]) <= _indent(lines[start]) and lines[index].lstrip()[0] not in ')]}"':
            return index
    return len(lines)


def _missing_closers(code: str) -> str:
    closers: list[str] = []
    for bracket in _BRACKET.findall(code):
        if bracket in _CLOSERS:
            closers.append(_CLOSERS[bracket])
        elif closers:
            closers.pop()
    return "".join(reversed(closers))


def _parse(code: str) -> list[ast.stmt]:
    code = _TIME_MAGIC.sub("", code.strip())
    code = _CLAUSE.sub(lambda clause: "if" if clause[0] == "elif" else "if ...", code)
    try:
        return ast.parse(f"{code} pass" if code.endswith(":") else code, FILENAME).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _mend(code: str) -> list[ast.stmt]:
    """As much of a broken statement as makes sense."""
    if nodes := _parse_longest_start(code):
        return nodes
    call = _CONSTRUCTOR.search(code)
    target = _TARGET.match(code.strip())
    calls = _parse_longest_start(code[call.start() :]) if call else []
    return calls + (_parse(f"{target[0]} = ...") if target else [])


def _parse_longest_start(code: str) -> list[ast.stmt]:
    cuts = [len(code), *reversed([match.end() for match in _CUT.finditer(code)])]
    for cut in islice(cuts, MAX_MENDS):
        if _SETTING.search(code, cut):  # compiling without it could give false errors
            break
        closed = code[:cut] + _missing_closers(code[:cut])
        if nodes := _parse(closed) or _parse(f"{closed}:"):
            return nodes
    return []


def _describe(statement: ast.stmt, indent: int) -> Statement:
    calls, assigned, mutated = [], set(), set()
    for node in ast.walk(statement):
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in CONSTRUCTORS:
                calls.append(node)
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                assigned.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                assigned.add(name)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name))):
                mutated.add(name)
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                mutated.add(name)
    return Statement(indent, statement, tuple(calls), frozenset(assigned), frozenset(mutated))
