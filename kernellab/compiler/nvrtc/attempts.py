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
Attempt = tuple[Unit, toolkit.Result]


def settle(program: Program, compile_unit: Callable[[Unit], toolkit.Result]) -> Attempt:
    """The first attempt that compiles, or else the one whose errors are the user's to mend."""

    def attempt(allowances: Allowances) -> Attempt:
        unit = Unit(program, allowances, toolkit.has_header)
        return unit, compile_unit(unit)

    latest = None
    if program.request.as_cupy or not surely_has_host_code(program.files[MAIN]):
        latest = attempt(Allowances())
        if latest[1].ok or program.request.as_cupy:
            return latest

    values = (value for _, value in program.request.defines)
    host = HostCode(program.files, words(" ".join((*program.request.name_expressions, *values))))
    if latest and not host.is_present:
        clashes = _clashes(latest[0], _errors(latest[1]))
        return attempt(Allowances(withheld=frozenset(clashes))) if clashes else latest
    rejected: dict[Place, tuple[tuple[str, ...], Attempt]] = {}  # with its names, and where it failed
    latest = latest or attempt(Allowances(host.unreached(frozenset())))
    for _ in range(ROUNDS):
        unit, result = latest
        if not (errors := _errors(result)):
            break
        blamed = _blames(host, program, errors)
        undefined = {name for error in errors for name in re.findall(r'"(\w+)" is undefined', error.text)}
        cause = next(
            (earlier for names, earlier in rejected.values() if undefined.intersection(names)), latest
        )
        if cause is not latest and not blamed:
            return cause  # device code needs it after all, so its error was a real one
        allowances = Allowances(
            host.unreached(frozenset(rejected)), unit.allowances.withheld | _clashes(unit, errors)
        )
        if allowances == unit.allowances:
            rejected |= {place: (names, cause) for place, names in blamed.items()}
            allowances = replace(allowances, aside=host.unreached(frozenset(rejected)))
        # A slip inside a kernel is the commonest error by far, and needs no second compile.
        is_slip = not blamed and all(program.file_named(error.file) is not None for error in errors)
        if allowances == unit.allowances or (is_slip and allowances.withheld == unit.allowances.withheld):
            break
        latest = attempt(allowances)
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
