"""Compiles source as it stands, and departs from it only as far as NVRTC's errors demand."""

import re
from collections.abc import Callable
from dataclasses import replace

from kernellab.compiler.nvrtc import log, toolkit
from kernellab.compiler.nvrtc.diagnostics import offset_of
from kernellab.compiler.request import MAIN
from kernellab.compiler.source.allowances import Allowances, Place
from kernellab.compiler.source.host import HostCode, surely_has_host_code
from kernellab.compiler.source.program import Program
from kernellab.compiler.source.tokens import words
from kernellab.compiler.source.unit import Unit

ROUNDS = 8
_MISSING = r'(?:identifier|has no member) "(\w+)"'
Attempt = tuple[Unit, toolkit.Result]


def settle(program: Program, compile_unit: Callable[[Unit], toolkit.Result]) -> Attempt:
    """The first attempt that compiles, or else the one whose errors are the user's to mend."""

    def attempt(allowances: Allowances) -> Attempt:
        unit = Unit(program, allowances, toolkit.find_header)
        return unit, compile_unit(unit)

    if program.request.as_cupy:
        return attempt(Allowances())
    start = Allowances(withheld=_needless(program))
    first = None if surely_has_host_code(program.files[MAIN]) else attempt(start)
    if first and first[1].ok:
        return first
    host = HostCode(program)
    last = _mend(first or attempt(replace(start, aside=host.unreached(frozenset()))), host, attempt)
    if first and first[0].supplies and any(error.file != program.name for error in _errors(last[1])):
        # What the lab supplied may be what broke a header that compiles without it.
        untouched = attempt(Allowances(withheld=start.withheld | {s.name for s in first[0].supplies}))
        return untouched if untouched[1].ok else last
    return last


def _needless(program: Program) -> frozenset[str]:
    """A library that knows NVRTC uses host names only in branches that NVRTC skips."""
    if len(program.own_files) == len(program.files):
        return frozenset()
    return frozenset().union(*map(words, program.files.values())) - words(program.files[MAIN])


def _mend(latest: Attempt, host: HostCode, attempt: Callable[[Allowances], Attempt]) -> Attempt:
    """Set aside what device code does not name, and then, round by round, host code that it only seems to."""
    rejected: dict[Place, tuple[tuple[str, ...], Attempt]] = {}  # with its names, and where it failed
    for _ in range(ROUNDS):
        unit, errors = latest[0], _errors(latest[1])
        blamed = _blames(host, unit.program, errors) if errors and host.is_present else {}
        missing = {name for error in errors for name in re.findall(_MISSING, error.text)}
        cause = next((earlier for names, earlier in rejected.values() if missing.intersection(names)), latest)
        if cause is not latest and not blamed:
            return cause  # device code needs it after all, so its error was a real one
        withheld = (unit.allowances.withheld - missing) | _clashes(unit, errors)
        # A slip inside a kernel is the commonest error by far, and needs no second compile.
        is_slip = not blamed and all(unit.program.file_named(error.file) is not None for error in errors)
        keeps = is_slip or not host.is_present
        aside = unit.allowances.aside if keeps else host.unreached(frozenset(rejected))
        if Allowances(aside, withheld) == unit.allowances:
            if not blamed.keys() - rejected.keys():
                break
            rejected |= {place: (names, cause) for place, names in blamed.items()}
            aside = host.unreached(frozenset(rejected))
        latest = attempt(Allowances(aside, withheld))
    return latest


def _errors(result: toolkit.Result) -> list[log.Message]:
    """The front end's: by the time ptxas has any, the source has been accepted."""
    return [message for message in log.messages(result.log) if message.severity == "error" and message.file]


def _blames(host: HostCode, program: Program, errors: list[log.Message]) -> dict[Place, tuple[str, ...]]:
    """The declarations, not marked as device code, that these errors lie in."""
    found = {}
    for error in errors:
        places = [
            (error.file, error.line, error.byte),
            *((file, line, 1 << 20) for file, line, _ in error.context),
        ]
        for reported, line, byte in places:
            if (file := program.file_named(reported)) is not None:
                if culprit := host.blame(file, offset_of(program.files[file], line, byte)):
                    found[culprit[0]] = culprit[1].names
                break
    return found


def _clashes(unit: Unit, errors: list[log.Message]) -> set[str]:
    """The names that the lab supplied, and that the program turns out to have in another sense."""
    supplied = {supply.name for supply in unit.supplies}
    found = set()
    for error in errors:
        file = unit.program.file_named(error.file)
        if file is not None and re.search(
            "redeclar|already been|ambiguous|expected an identifier", error.text
        ):
            text = unit.files[file]
            found |= supplied & words(text[offset_of(text, error.line, 0) :].partition("\n")[0])
        elif error.file == toolkit.PROGRAM:
            found |= supplied & words(unit.source("\n").split("\n")[error.line - 1])
    return found
