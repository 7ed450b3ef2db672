"""`kl.status()`: the modules, the workers and the device, live."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

from kernellab import compiler, workers
from kernellab.compiler import Build
from kernellab.devices.discovery import device
from kernellab.errors import Error
from kernellab.views import status as views
from kernellab.views.html import View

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
        import ipywidgets

        _widget = ipywidgets.HTML()
        threading.Thread(target=_follow, args=(_widget,), name="kernellab status", daemon=True).start()
    _widget.value = _snapshot().html
    return _widget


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
    builds = compiler.recent()[::-1]
    return views.status(
        device_text,
        f"NVRTC {compiler.version()}",
        [_module(build) for build in builds[:MODULES_SHOWN]],
        [views.Worker(worker.recipe.role, worker.pid, worker.state) for worker in workers.running()],
        compiler.queued(),
    )


def _module(build: Build) -> views.Module:
    state = build.status
    errors = [f"line {d.line}: {d.message}" for d in build.diagnostics if d.severity == "error"]
    names = ", ".join(kernel.name for kernel in compiler.declared_kernels(build.request.code))
    defines = " ".join(f"{name}={value}" for name, value in build.request.defines)
    seconds, origin = (None, "") if state == "compiling" else (build.seconds, build.origin)
    detail = " ".join(filter(None, (build.label, defines, build.request.arch)))
    return views.Module(names or build.request.filename, detail, state, seconds, origin, errors)
