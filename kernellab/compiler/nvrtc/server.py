"""The compile worker's one job: a request in, an outcome out."""

import hashlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import replace

from kernellab.compiler.binary import Binary
from kernellab.compiler.interface.evidence import Evidence
from kernellab.compiler.interface.kernels import entries, templates
from kernellab.compiler.interface.variables import variables
from kernellab.compiler.nvrtc import log, toolkit
from kernellab.compiler.nvrtc.attempts import settle
from kernellab.compiler.nvrtc.diagnostics import Translator, at_offset
from kernellab.compiler.nvrtc.invocation import Invoker, other_toolkits
from kernellab.compiler.outcome import Outcome, stamp
from kernellab.compiler.request import MAIN, Request
from kernellab.compiler.source.host import host_functions
from kernellab.compiler.source.program import Program
from kernellab.compiler.tunables import unused_defines
from kernellab.errors import Diagnostic

_NOT_THE_SOURCE = re.compile(r"(?im)^\S.*(out of memory|memory allocation|internal (compiler )?error)")


def serve() -> Callable[[tuple[str, Request]], Outcome]:
    os.chdir("/")  # NVRTC writes the working directory into line information
    invoker = Invoker()
    build(invoker, "", Request("__global__ void warm(int* x) { *x = 1; }", toolkit.architectures()[0]))

    def answer(job: tuple[str, Request]) -> Outcome:
        start = time.perf_counter()
        return replace(build(invoker, *job), seconds=time.perf_counter() - start)

    return answer


def build(invoker: Invoker, digest: str, request: Request) -> Outcome:
    if re.sub("[af]$", "", request.arch) not in toolkit.architectures():
        choices = ", ".join(toolkit.architectures())
        return Outcome.failure(f"NVRTC {toolkit.version()} has no arch {request.arch!r}. It has {choices}.")
    program = Program(request)
    if refusal := _refuse_nul(program):
        return Outcome(None, (refusal,))
    unit, result = settle(program, invoker.compile)
    messages = list(log.messages(result.log))
    if not result.ok and any(not message.file for message in messages):
        result = result._replace(ptx=invoker.run(unit, "ptx").ptx)  # what ptxas was complaining of
    ptx = _with_own_file_names(program, result.ptx)
    diagnostics = Translator(program, ptx).translate(messages)
    diagnostics += tuple(Diagnostic("warning", 1, 1, text) for text in unused_defines(request).values())
    stamps = toolkit.stamps() + tuple(map(stamp, other_toolkits(request)))
    if not result.ok:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            return Outcome.failure(f"NVRTC failed with {result.status}. {result.log.strip()[-2000:]}")
        # A header that is missing from the toolkit may be installed before the next try.
        is_unsure = _NOT_THE_SOURCE.search(result.log) or "open source file" in result.log
        return Outcome(None, diagnostics, unit.allowances, stamps, lasting=not is_unsure)
    evidence = Evidence(unit, ptx, result.lowered, lambda: invoker.run(unit, "debug ptx").ptx)
    binary = Binary(
        key=hashlib.sha256(f"{digest} {toolkit.version()} {stamps}".encode()).hexdigest()[:32],
        arch=request.arch,
        filename=request.filename,
        source=program.files[MAIN],
        ptx=ptx,
        cubin=result.cubin,
        entries=entries(evidence, log.resources(result.log)),
        variables=variables(evidence),
        templates=templates(unit),
        host_functions=host_functions(MAIN, program.files[MAIN], unit.allowances.aside),
        includes={file: line for file, line in program.include_lines.items() if file in program.files},
    )
    return Outcome(binary, diagnostics, unit.allowances, stamps)


def _with_own_file_names(program: Program, ptx: str) -> str:
    def rename(match: re.Match[str]) -> str:
        file = program.file_named(match[2])
        return match[0] if file is None else f'{match[1]}"{file or program.request.filename}"'

    return re.sub(r'(\.file\s+\d+ )"(.*?)"', rename, ptx)


def _refuse_nul(program: Program) -> Diagnostic | None:
    """NVRTC would stop reading there, and report success."""
    for file, text in program.written.items():
        if nuls := text.count("\0"):
            cause = "is UTF-16 or not text: save it as UTF-8" if nuls > 8 else "has a NUL: delete it"
            shown = program.written[MAIN].replace("\0", " ")
            return at_offset(
                "error", shown, 0 if file else text.index("\0"), f"{file or 'the source'} {cause}."
            )
    return None
