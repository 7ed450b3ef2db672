"""Taking a kernel elsewhere: its source for plain CuPy, and the compiler's version."""

from kernellab.compiler.builds import submit
from kernellab.compiler.includes import pinned
from kernellab.compiler.request import Request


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


def version() -> str:
    """NVRTC's, such as "13.0"."""
    from kernellab.compiler.nvrtc import toolkit

    return toolkit.version()
