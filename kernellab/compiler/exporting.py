"""Taking a kernel elsewhere: its source for plain CuPy, and the line that launches it."""

from kernellab.compiler.binary import Entry
from kernellab.compiler.builds import submit
from kernellab.compiler.includes import pinned
from kernellab.compiler.request import Request
from kernellab.compiler.source.tokens import split_at_commas, tokenize


def standalone(request: Request) -> str:
    """Source that CuPy compiles to the same kernels: with defines and headers in, and host code out."""
    from kernellab.compiler.nvrtc.toolkit import find_header
    from kernellab.compiler.source.program import Program
    from kernellab.compiler.source.unit import Unit

    request = pinned(request)
    build = submit(request)
    build.wait()
    assert build.outcome
    return Unit(Program(request), build.outcome.allowances, find_header).standalone()


def launch_hint(entry: Entry) -> str:
    """Such as `scale["float", 4](grid, block, (x, n))`."""
    name, _, arguments = entry.name.partition("<")
    call = name.partition("(")[0].rpartition("::")[2]
    if arguments:
        spelled = [arguments[p[0].start : p[-1].end] for p in split_at_commas(tokenize(arguments[:-1])) if p]
        call += "[" + ", ".join(text if text.isdigit() else f'"{text}"' for text in spelled) + "]"
    names = [parameter.name for parameter in entry.signature.parameters]
    return f"{call}(grid, block, ({', '.join(names)}{',' * (len(names) == 1)}))"


def version() -> str:
    """NVRTC's, such as "13.0"."""
    from kernellab.compiler.nvrtc import toolkit

    return toolkit.version()
