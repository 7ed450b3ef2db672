"""The compile worker's one job: a request in, an outcome out."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from kernellab.compiler.binary import Binary
from kernellab.compiler.includes import is_toolkit
from kernellab.compiler.interface.reader import PROBE, Interface
from kernellab.compiler.nvrtc import log, toolkit
from kernellab.compiler.nvrtc.attempts import settle
from kernellab.compiler.nvrtc.diagnostics import Translator, at_offset
from kernellab.compiler.nvrtc.precompiled import PrecompiledHeaders
from kernellab.compiler.options import parse_options
from kernellab.compiler.outcome import Outcome, stamp
from kernellab.compiler.request import MAIN, Request
from kernellab.compiler.source.host import host_functions
from kernellab.compiler.source.unit import Program, Unit
from kernellab.errors import Diagnostic

# Without --no-cache NVRTC loads the driver. The rest are CuPy's, and follow the user's as they do there.
FIXED = ("--no-cache", "-ftz=true", "--device-as-default-execution-space")
# What -minimal leaves out of NVRTC's built-in header, which is a fifth of a small kernel's compile.
_NOT_MINIMAL = re.compile(r"(?i:cuda)|^_*(tex|surf|CU|libraryProperty)|^M..OR_VERSION|^PATCH_LEVEL")
# How far CCCL unrolls its own type lists, which changes no meaning. It picks 10 for nvcc and 16 for NVRTC,
# and expanding the macros for 16 is two thirds of the time that CUB or cooperative groups take.
_UNROLLING = "_CCCL_META_UNROLL_LIMIT"
_BACK_END = re.compile(
    r"--?(Xptxas|ptxas-options|dopt|Ofc|Ofast-compile|maxrregcount|lineinfo|generate-line)"
)


def serve() -> Callable[[tuple[str, Request]], Outcome]:
    os.chdir("/")  # NVRTC writes the working directory into line information
    compiler = Compiler()
    compiler.build("", Request("__global__ void warm(int* x) { *x = 1; }", toolkit.architectures()[0]))

    def answer(job: tuple[str, Request]) -> Outcome:
        start = time.perf_counter()
        return replace(compiler.build(*job), seconds=time.perf_counter() - start)

    return answer


class Compiler:
    def __init__(self) -> None:
        self._precompiled = PrecompiledHeaders()

    def build(self, digest: str, request: Request) -> Outcome:
        if re.sub("[af]$", "", request.arch) not in toolkit.architectures():
            choices = ", ".join(toolkit.architectures())
            return Outcome.failure(
                f"NVRTC {toolkit.version()} has no arch {request.arch!r}. It has {choices}."
            )
        program = Program(request)
        if refusal := _refuse_nul(program):
            return Outcome(None, (refusal,))
        unit, result = settle(program, self._compile)
        messages = list(log.messages(result.log))
        if not result.ok and any(not message.file for message in messages):
            result = result._replace(ptx=self._run(unit, virtual=True).ptx)  # what ptxas was complaining of
        ptx = _with_own_file_names(program, result.ptx)
        diagnostics = Translator(program, ptx).translate(messages) + _about_options(request)
        stamps = toolkit.stamps() + tuple(map(stamp, _toolkit_paths(request)))
        if not result.ok:
            if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
                return Outcome.failure(f"NVRTC failed with {result.status}. {result.log.strip()[-2000:]}")
            lasting = not re.search("out of memory|Memory allocation|[Ii]nternal|PCH file", result.log)
            return Outcome(None, diagnostics, unit.allowances, stamps, lasting)
        interface = Interface(
            unit, ptx, result.lowered, lambda: self._run(unit, virtual=True, debug=True).ptx
        )
        binary = Binary(
            key=hashlib.sha256(f"{digest} {toolkit.version()} {stamps}".encode()).hexdigest()[:32],
            arch=request.arch,
            filename=request.filename,
            source=program.files[MAIN],
            ptx=ptx,
            cubin=result.cubin,
            entries=interface.entries(log.resources(result.log)),
            variables=interface.variables(),
            templates=interface.templates(),
            host_functions=host_functions(MAIN, program.files[MAIN], unit.allowances.aside),
            includes={file: line for file, line in program.include_lines.items() if file in program.files},
        )
        return Outcome(binary, diagnostics, unit.allowances, stamps)

    def _compile(self, unit: Unit) -> toolkit.Result:
        probes = Interface.probes(unit)
        result = self._run(unit, probes)
        if probes and not result.ok:
            errors = [message for message in log.messages(result.log) if message.severity == "error"]
            own = len(unit.program.request.name_expressions) + 1  # the line of the user's last expression
            is_probe = [error.file == "__nv_name_map" and error.line > own for error in errors]
            if errors and all(is_probe):
                return self._run(unit)
            return result._replace(
                log=re.sub(r"(?m)^__nv_name_map.*\n.*kernellab_probe.*\n.*\n", "", result.log)
            )
        return result

    def _run(
        self, unit: Unit, probes: Sequence[str] = (), *, virtual: bool = False, debug: bool = False
    ) -> toolkit.Result:
        request = unit.program.request
        flags = list(parse_options(request.options).flags)
        if debug:
            flags = [*(flag for flag in flags if not _BACK_END.match(flag)), "-G"]
        if not any(re.match("--?std=", flag) for flag in flags):
            flags.append("--std=c++17")
        if not {"-G", "--device-debug"}.intersection(flags):
            flags.append("-lineinfo")
        if unit.toolkit_headers and not any(
            _UNROLLING in text for text in (*flags, *unit.words, *unit.early_macros)
        ):
            flags.append(f"-D{_UNROLLING}=10")
        flags += [f"-D{name}={value}" for name, value in unit.early_macros.items()]
        flags += [*FIXED, f"-arch={request.arch.replace('sm', 'compute') if virtual else request.arch}"]
        paths = [*_toolkit_paths(request), *toolkit.include_paths()]
        if any(header.startswith("curand") for header in unit.toolkit_headers):
            paths += filter(None, [toolkit.library_path("curand")])
        flags += [f"-I{path}" for path in paths]
        if not (unit.toolkit_headers or any(map(_NOT_MINIMAL.search, unit.words | set(request.options)))):
            flags.append("-minimal")
        if unit.preamble:
            files = (os.path.join(path, header) for path in paths for header in sorted(unit.toolkit_headers))
            flags += self._precompiled.options(
                unit.preamble, (*flags, *(s for s in map(stamp, files) if s[1]))
            )
        # The probe goes first, where no macro or unfinished declaration of the user's can reach it.
        source = unit.source.replace("#pragma nv_hdrstop\n", f"#pragma nv_hdrstop\n{PROBE}", 1)
        names = [*request.name_expressions, *probes]
        return toolkit.run(source, unit.headers, [*flags, "--ptxas-options=-v"], names)


def _toolkit_paths(request: Request) -> list[str]:
    return [
        path
        for path in parse_options(request.options).include_paths
        if os.path.isabs(path) and is_toolkit(path)
    ]


def _with_own_file_names(program: Program, ptx: str) -> str:
    def rename(match: re.Match[str]) -> str:
        file = program.file_named(match[2])
        return match[0] if file is None else f'{match[1]}"{file or program.request.filename}"'

    return re.sub(r'(\.file\s+\d+ )"(.*?)"', rename, ptx)


def _refuse_nul(program: Program) -> Diagnostic | None:
    """NVRTC would stop reading there, and report success."""
    for file, text in program.files.items():
        if "\0" in text:
            cause = (
                "is UTF-16 or not text: save it as UTF-8" if text.count("\0") > 8 else "has a NUL: delete it"
            )
            offset = 0 if file else text.index("\0")
            shown = program.files[MAIN].replace("\0", " ")
            return at_offset("error", shown, offset, f"{file or 'the source'} {cause}.")
    return None


def _about_options(request: Request) -> tuple[Diagnostic, ...]:
    if any(re.fullmatch("--?ftz=false", flag) for flag in parse_options(request.options).flags):
        return (Diagnostic("warning", 1, 1, "-ftz=false has no effect: as in CuPy, -ftz=true follows it."),)
    return ()
