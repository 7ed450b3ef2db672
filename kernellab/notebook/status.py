"""`kl.status()`: the modules, the workers and the device, live."""

from __future__ import annotations

import sys
import textwrap
import threading
import time
from functools import lru_cache
from typing import Any

from kernellab import compiler, workers
from kernellab.compiler import Build
from kernellab.devices.discovery import device
from kernellab.errors import Error
from kernellab.views import status as views
from kernellab.views.html import View

TYPED = "as typed"  # the label of a compile that the editor asked for
MODULES_SHOWN = 12
REFRESH_SECONDS = 0.25

_widget: Any = None


def status() -> Any:
    """Each module's state, compile time and errors, the workers and the device.

    In a notebook it is a widget that keeps itself up to date. Elsewhere it is text.

    >>> module = kl.RawModule(code="__global__ void watched() {}").wait()
    >>> "watched" in repr(kl.status())
    True
    """
    global _widget
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return _snapshot()
    if not (_widget and _widget.comm):  # every output shows the one widget
        _widget = _start_widget()
    _widget.value = _snapshot().html
    return _widget


def queue_text() -> str:
    return f"{compiler.queued() or 'nothing'} compiling"


def _start_widget() -> Any:
    import ipywidgets

    class Status(ipywidgets.HTML):  # type: ignore[misc]
        def __repr__(self) -> str:  # for front ends without widgets
            return _snapshot().text

    widget = Status()
    threading.Thread(target=_follow, args=(widget,), name="kernellab status", daemon=True).start()
    return widget


def _follow(widget: Any) -> None:
    """Workers and the device announce nothing, so it looks. A widget sends only what has changed."""
    while widget.comm:
        widget.value = _snapshot().html
        time.sleep(REFRESH_SECONDS)


def _snapshot() -> View:
    try:
        device_text = repr(device())
    except Error as error:
        device_text = f"No device. {error}"
    builds = _worth_showing(compiler.recent()[::-1])
    return views.status(
        device_text,
        queue_text(),
        tuple(map(_module, builds[:MODULES_SHOWN])),
        max(0, len(builds) - MODULES_SHOWN),
        tuple(views.Worker(worker.recipe.role, worker.pid, worker.state) for worker in workers.running()),
    )


def _worth_showing(builds: list[Build]) -> list[Build]:
    """The latest build of each request, and of all those that pauses in typing asked for."""
    latest: dict[object, Build] = {}
    for build in builds:
        latest.setdefault(TYPED if build.label == TYPED else build.request, build)
    return list(latest.values())


def _module(build: Build) -> views.Module:
    state, request = build.status, build.request
    errors = tuple(f"line {d.line}: {d.message}" for d in build.diagnostics if d.severity == "error")
    defines = " ".join(f"{name}={value}" for name, value in request.defines)
    seconds, origin = (None, "") if state == "compiling" else (build.seconds, build.origin)
    detail = " · ".join(filter(None, (build.label, defines, request.arch)))
    name = ", ".join(request.name_expressions) or _kernel_names(request.code) or request.filename
    return views.Module(textwrap.shorten(name, 80, placeholder=" …"), detail, state, seconds, origin, errors)


@lru_cache(maxsize=2 * MODULES_SHOWN)
def _kernel_names(code: str) -> str:
    return ", ".join(kernel.name for kernel in compiler.declared_kernels(code))
