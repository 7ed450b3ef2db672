"""Checks each thing that the lab needs. Imports wait until their check, since any of them may be missing."""

from __future__ import annotations

import platform
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path

REINSTALL = "Install the lab again, from its clone: pip install --force-reinstall ."
ONLY_LINUX = {
    "Darwin": "macOS has no NVRTC, so nothing can be compiled here. Run the lab in a Linux container, "
    "such as Docker's python:3.12 image; the CPU device needs no GPU.",
    "Windows": "The lab's workers need Linux. Run it under WSL 2.",
}


class Problem(Exception):
    """The text says what is wrong, and the remedy."""


def examine() -> bool:
    """Print one line for each check, and return whether all passed."""
    python = f"Python {platform.python_version()}"
    print(f"kernellab {metadata.version('kernellab')}, {python}, {platform.platform()}")
    if platform.system() != "Linux":
        print(ONLY_LINUX.get(platform.system(), "The lab runs only on Linux."))
        return False
    checks = {
        "driver": _driver,
        "NVRTC": _nvrtc,
        "CuPy": _cupy,
        "device": _device,
        "extension": _extension,
        "cache": _cache,
        "kernel": _kernel,
    }
    passed = [_report(name, check) for name, check in checks.items()]
    return all(passed)


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        passed, text = True, check()
    except Exception as error:
        passed, text = False, f"{error}. {REINSTALL}" if isinstance(error, ImportError) else str(error)
    print(f"{'ok' if passed else 'FAILED':7}{name:11}{text}", flush=True)
    return passed


def _driver() -> str:
    from kernellab.devices.discovery import gpus

    if not (found := gpus()):
        return "no GPU, so kernels run on the CPU device"
    major, minor = divmod(found[0].driver, 1000)
    return f"CUDA {major}.{minor // 10}: {', '.join(gpu.name for gpu in found)}"


def _nvrtc() -> str:
    import kernellab as kl
    from kernellab import compiler

    try:
        kernel = kl.RawKernel(
            "#include <mma.h>\n#include <cuda/std/version>\n__global__ void k() {}", "k", arch="sm_80"
        )
        instructions = kernel.sass
    except kl.Error as error:
        raise Problem(f"{error}\n{REINSTALL}") from None
    return f"{compiler.version()}, with the toolkit's headers{' and nvdisasm' * bool(instructions)}"


def _cupy() -> str:
    from kernellab.devices.discovery import gpu_count

    if not util.find_spec("cupy"):
        if gpu_count():
            raise Problem("missing, and the GPU needs it. From the lab's clone, run: pip install '.[cu13]'")
        return "not installed; only a GPU needs it"
    builds = set(metadata.packages_distributions().get("cupy", ()))
    if len(builds) > 1:
        raise Problem(
            f"{' and '.join(sorted(builds))} overwrite each other. Uninstall both, then install one."
        )
    import cupy

    if int(cupy.__version__.split(".")[0]) < 14:
        raise Problem(f"{cupy.__version__} is too old. Upgrade to CuPy 14 or later.")
    return " ".join((cupy.__version__, *(f"({build})" for build in builds)))


def _device() -> str:
    from kernellab.devices.discovery import device

    return repr(device())


def _extension() -> str:
    from jupyter_core.paths import jupyter_path

    installed = (Path(folder, "kernellab", "package.json") for folder in jupyter_path("labextensions"))
    found = next(filter(Path.exists, installed), None)
    if not found:
        raise Problem(f"not where JupyterLab looks, under {sys.prefix}. {REINSTALL}")
    if found.read_bytes() != Path(__file__).with_name("labextension").joinpath("package.json").read_bytes():
        raise Problem(f"{found.parent} is from another version of the lab. {REINSTALL}")
    return f"installed for JupyterLab {metadata.version('jupyterlab')}"


def _cache() -> str:
    from kernellab import compiler

    directory = compiler.cache_directory()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise Problem(
            f"{directory}: {error.strerror}. Set KERNELLAB_CACHE_DIR to a writable folder."
        ) from None
    size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    return f"{directory}, {size / 2**20:.1f} MiB"


def _kernel() -> str:
    import numpy as np

    import kernellab as kl

    square = kl.RawKernel(
        "__global__ void square(int* y) { y[threadIdx.x] = threadIdx.x * threadIdx.x; }", "square"
    )
    trial = square.trial(1, 64, (np.zeros(64, np.int32),), expect={"y": np.arange(64) ** 2})
    if trial.status != "ok":
        raise Problem(repr(trial))
    return f"compiled, ran and gave the right answer on {trial.device}"
