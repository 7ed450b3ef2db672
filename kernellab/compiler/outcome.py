"""What one compile comes to. A failure is a value, and is cached like a binary."""

import os
from dataclasses import dataclass, field

from kernellab.compiler.binary import Binary
from kernellab.compiler.source.allowances import Allowances
from kernellab.errors import CompileError, Diagnostic

Stamp = tuple[str, int, int]


@dataclass(frozen=True)
class Outcome:
    binary: Binary | None
    diagnostics: tuple[Diagnostic, ...]
    allowances: Allowances = field(default_factory=Allowances)
    toolkit: tuple[Stamp, ...] = ()  # the compiler's own files, as they were
    lasting: bool = True  # False when the source may not be at fault: such an outcome is never kept
    seconds: float = 0.0  # of the worker's time

    @classmethod
    def failure(cls, message: str, *, lasting: bool = False) -> "Outcome":
        return cls(None, (Diagnostic("error", 1, 1, message),), lasting=lasting)


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return path, 0, 0
    return path, status.st_size, status.st_mtime_ns


def exceeds_shared_memory(error: CompileError) -> bool:
    """Whether all that is wrong is more static shared memory than a block may have."""
    errors = [diagnostic.message for diagnostic in error.diagnostics if diagnostic.severity == "error"]
    return bool(errors) and all("uses too much shared data" in message for message in errors)
