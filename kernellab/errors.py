"""Everything the lab raises or warns about."""

from __future__ import annotations

import site
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Diagnostic:
    """One compiler message. `line` and `column` count characters from 1, in the text the user wrote."""

    severity: Severity
    line: int
    column: int
    message: str
    source_line: str = ""

    def __str__(self) -> str:
        head = f"line {self.line}: {self.severity}: {self.message}"
        if not self.source_line:
            return head
        indent = "".join(c if c == "\t" else " " for c in self.source_line[: self.column - 1])
        return f"{head}\n    {self.source_line}\n    {indent}^"


class Error(Exception):
    """The base of the lab's errors.

    >>> issubclass(kl.KernelFault, kl.Error)
    True
    """

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the message and the user's own call, without the lab's frames."""
        libraries = (str(Path(__file__).parent), sysconfig.get_path("stdlib"), *site.getsitepackages())
        frames = traceback.extract_tb(self.__traceback__)[1:]
        calls = [
            f
            for f in frames
            if not f.filename.startswith(libraries) and "get_ipython()" not in (f.line or "")
        ]
        shown = [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]
        if calls and not isinstance(self, CompileError):
            shown.append(f"\x1b[2mCalled from Python line {calls[-1].lineno}: {calls[-1].line}\x1b[0m")
        return shown


class CompileError(Error):
    """The source did not compile. `diagnostics` holds the compiler's messages.

    >>> try:
    ...     kl.RawModule(code="__global__ void k() { x = 1; }").wait()
    ... except kl.CompileError as error:
    ...     error.diagnostics[0].column
    23
    """

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class ArgumentError(Error):
    """An argument does not fit what takes it.

    >>> try:
    ...     kl.RawKernel("__global__ void k(int n) {}", "k")(1, 1, (1.5,))
    ... except kl.ArgumentError:
    ...     print("refused")
    refused
    """


class NoSuchName(ArgumentError, KeyError):
    """For mappings, whose `get` and `in` rely on a KeyError."""

    __str__ = ArgumentError.__str__


class LaunchError(Error):
    """The device cannot start this launch, or cannot be used at all.

    >>> try:
    ...     kl.RawKernel("__global__ void k() {}", "k")(1, 2048, ())
    ... except kl.LaunchError:
    ...     print("too many threads")
    too many threads
    """


class SourceError(Error):
    """An error that belongs to a `line` of the kernel's source, where that is known."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class KernelFault(SourceError):
    """The kernel did something illegal, at `line`. The caller's arrays are untouched.

    >>> try:
    ...     kl.RawKernel("__global__ void k(int* y) { *y = 1; }", "k")(1, 1, (None,))
    ... except kl.KernelFault as fault:
    ...     fault.line
    1
    """


class KernelTimeout(SourceError):
    """The kernel was stopped at its `timeout`. The caller's arrays are untouched.

    >>> spin = kl.RawKernel("__global__ void k(volatile int* y) { while (!*y); }", "k")
    >>> try:
    ...     spin(1, 1, (np.zeros(1, np.int32),), timeout=0.2)
    ... except kl.KernelTimeout:
    ...     print("stopped")
    stopped
    """


class UnsupportedError(SourceError):
    """The lab cannot do this, and will not guess.

    >>> try:
    ...     kl.RawModule(code="", backend="nvcc")
    ... except kl.UnsupportedError:
    ...     print("refused")
    refused
    """


class RaceWarning(UserWarning):
    """Two threads touched the same shared memory with no barrier between them.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", kl.RaceWarning)  # launches in here raise on a race
    """
