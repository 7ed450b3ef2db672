"""Work that can be done before anyone waits for it. Nothing here blocks or raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from kernellab import compiler
from kernellab.devices.discovery import device
from kernellab.errors import Error
from kernellab.trials import runner_for
from kernellab.trials.jobs import WarmCupy

_background = ThreadPoolExecutor(1, "kernellab warming")


def warm() -> None:
    """Start the compiler and the device's worker."""
    compiler.warm()
    with contextlib.suppress(Error):  # an unusable GPU is reported by whatever needs it
        runner_for(device()).warm()


def warm_cupy_cache(code: str, options: Iterable[str], name_expressions: Iterable[str] | None) -> None:
    """Have a worker compile `code` with CuPy, whose disk cache then serves the notebook's own CuPy."""
    if device().kind == "cuda":
        job = WarmCupy(code, tuple(options), tuple(name_expressions) if name_expressions else None)
        _background.submit(runner_for(device()).ask, job)
