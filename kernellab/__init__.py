"""A Jupyter lab for writing, understanding and tuning CUDA kernels, with or without a GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernellab.devices.discovery import device as device
    from kernellab.devices.discovery import use as use
    from kernellab.errors import ArgumentError as ArgumentError
    from kernellab.errors import CompileError as CompileError
    from kernellab.errors import Error as Error
    from kernellab.errors import KernelFault as KernelFault
    from kernellab.errors import KernelTimeout as KernelTimeout
    from kernellab.errors import LaunchError as LaunchError
    from kernellab.errors import RaceWarning as RaceWarning
    from kernellab.errors import UnsupportedError as UnsupportedError
    from kernellab.hardware.gpus import cdiv as cdiv
    from kernellab.kernel import RawKernel as RawKernel
    from kernellab.kernel import RawModule as RawModule
    from kernellab.notebook.live import tune as tune
    from kernellab.notebook.status import status as status
    from kernellab.trials import Trial as Trial
    from kernellab.tuning import TuneResult as TuneResult
    from kernellab.tuning import compare as compare
    from kernellab.tuning import load as load
    from kernellab.tuning import replay as replay

# Loaded on first use, so that importing the lab costs nothing and a worker loads only its own part.
_HOMES = {
    name: home
    for home, names in {
        "kernel": "RawKernel RawModule",
        "trials": "Trial",
        "tuning": "TuneResult compare load replay",
        "notebook.live": "tune",
        "notebook.status": "status",
        "devices.discovery": "device use",
        "hardware.gpus": "cdiv",
        "errors": "Error ArgumentError CompileError KernelFault KernelTimeout LaunchError RaceWarning "
        "UnsupportedError",
    }.items()
    for name in names.split()
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kernellab' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"kernellab.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import_module("kernellab.notebook.extension").load(shell)


def unload_ipython_extension(shell: Any) -> None:
    import_module("kernellab.notebook.extension").unload(shell)


def _jupyter_labextension_paths() -> list[dict[str, str]]:
    return [{"src": "labextension", "dest": "kernellab"}]
