"""One call of NVRTC for a unit: its options, its probes and its precompiled header."""

import os
import re
from collections.abc import Sequence
from typing import Literal

from kernellab.compiler.includes import is_toolkit
from kernellab.compiler.interface.evidence import PROBE, PROBE_DECLARATION, probes
from kernellab.compiler.nvrtc import log, toolkit
from kernellab.compiler.nvrtc.precompiled import PrecompiledHeaders
from kernellab.compiler.options import parse_options
from kernellab.compiler.outcome import stamp
from kernellab.compiler.request import Request
from kernellab.compiler.source.unit import Unit

Output = Literal["cubin", "ptx", "debug ptx"]

# Without --no-cache NVRTC loads the driver. The rest are CuPy's, and follow the user's as they do there.
_FIXED = ("--no-cache", "-ftz=true", "--device-as-default-execution-space", "--ptxas-options=-v")
# What -minimal leaves out of NVRTC's built-in header, which is a fifth of a small kernel's compile.
_NOT_MINIMAL = re.compile(r"(?i:cuda)|^_*(tex|surf|CU|libraryProperty)|^M..OR_VERSION|^PATCH_LEVEL")
# How far CCCL unrolls its own type lists, which changes no meaning. It picks 10 for nvcc and 16 for NVRTC,
# and expanding the macros for 16 is over half of the time that CUB or cooperative groups take.
_UNROLLING = "_CCCL_META_UNROLL_LIMIT"
_BACK_END = re.compile("--?(Xptxas|ptxas-options|dopt|Ofc|Ofast-compile|maxrregcount|lineinfo|generate-line)")
_ABOUT_PROBE = re.compile(rf"(?m)^{log.NAME_MAP}.*\n.*{PROBE}.*\n.*\n")
_ABOUT_FILES = re.compile("(catastrophic|internal) error:.*(PCH|precompiled|temporary|mapped|while writing)")


class Invoker:
    def __init__(self) -> None:
        self._precompiled = PrecompiledHeaders()

    def compile(self, unit: Unit) -> toolkit.Result:
        """With probes, whose own errors are nothing to the user."""
        result = self.run(unit, "cubin", probes(unit))
        if result.ok or not _ABOUT_PROBE.search(result.log):
            return result
        rest = _ABOUT_PROBE.sub("", result.log)
        if any(message.severity == "error" for message in log.messages(rest)):
            return result._replace(log=rest)
        return self.run(unit, "cubin")

    def run(self, unit: Unit, output: Output, extra_names: Sequence[str] = ()) -> toolkit.Result:
        paths = _include_paths(unit)
        flags = [*_flags(unit, output), *(f"-I{path}" for path in paths)]
        files = (os.path.join(path, header) for path in paths for header in sorted(unit.toolkit_headers))
        stamps = (found for found in map(stamp, files) if found[1])
        precompiling = self._precompiled.options(unit.preamble, (*flags, *stamps))
        # The probe goes first, where no macro or unfinished declaration of the user's can reach it.
        source = unit.source(PROBE_DECLARATION)
        names = [*unit.program.request.name_expressions, *extra_names]
        result = toolkit.run(source, unit.headers, flags + precompiling, names)
        if precompiling and _ABOUT_FILES.search(result.log):
            self._precompiled.clear()
            return toolkit.run(source, unit.headers, flags, names)
        return result


def other_toolkits(request: Request) -> list[str]:
    """Those that the user's -I options name."""
    paths = parse_options(request.options).include_paths
    return [path for path in paths if os.path.isabs(path) and is_toolkit(path)]


def _include_paths(unit: Unit) -> list[str]:
    paths = [*other_toolkits(unit.program.request), *toolkit.include_paths()]
    if any(header.startswith("curand") for header in unit.toolkit_headers):
        paths += filter(None, [toolkit.library_path("curand")])
    return paths


def _flags(unit: Unit, output: Output) -> list[str]:
    request = unit.program.request
    flags = list(parse_options(request.options).flags)
    flags += [f"-D{name}={value}" for name, value in unit.early_macros.items()]
    used = unit.words.union(*(re.findall(r"\w+", flag[2:]) for flag in flags))
    if output == "debug ptx":
        flags = [*(flag for flag in flags if not _BACK_END.match(flag)), "-G"]
    if not any(re.match("--?std=", flag) for flag in flags):
        flags.append("--std=c++17")
    if not {"-G", "--device-debug"}.intersection(flags):
        flags.append("-lineinfo")
    if unit.toolkit_headers and _UNROLLING not in used:
        flags.append(f"-D{_UNROLLING}=10")
    if not (unit.toolkit_headers or any(map(_NOT_MINIMAL.search, used))):
        flags.append("-minimal")
    arch = request.arch if output == "cubin" else request.arch.replace("sm", "compute")
    return [*flags, *_FIXED, f"-arch={arch}"]
