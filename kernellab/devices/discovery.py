"""Which devices there are, and which one is in use."""

from __future__ import annotations

import ctypes
import os
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata, util
from typing import Literal

from kernellab.errors import ArgumentError, LaunchError
from kernellab.hardware.gpus import Gpu, gpu_for

NO_GPU = (34, 100)  # cuInit's answers for a stub library and for no device
ATTRIBUTES = {"sm_count": 16, "l2_bytes": 38, "threads_per_sm": 39, "shared_per_sm": 81, "blocks_per_sm": 106}
CLOCK_KHZ, MEMORY_KHZ, BUS_BITS, MAJOR, MINOR = 13, 36, 37, 75, 76
OR_USE_THE_CPU = 'To work without the GPU, call kl.use("cpu") or set KERNELLAB_DEVICE=cpu.'


@dataclass(frozen=True)
class DeviceInfo:
    """A device. The CPU device takes its `limits` from the GPU that it models."""

    kind: Literal["cpu", "cuda"]
    index: int
    name: str
    limits: Gpu
    driver: int = 0  # 13000 for CUDA 13.0

    @property
    def id(self) -> str:
        return "cpu" if self.kind == "cpu" else f"cuda:{self.index}"

    @property
    def arch(self) -> str:
        return self.limits.arch

    @property
    def sm_count(self) -> int:
        return self.limits.sm_count

    def limits_for(self, arch: str) -> Gpu:
        """The limits on a binary for `arch`: a GPU's own, or those of the GPU that stands for `arch`."""
        return self.limits if self.kind == "cuda" and arch == self.arch else gpu_for(arch)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        model = f"models an {self.limits.name}, " if self.kind == "cpu" else ""
        return f"{self.name} ({model}{self.arch}, {self.sm_count} SMs)"


CPU = DeviceInfo("cpu", 0, "CPU device", gpu_for("sm_80"))
_chosen: DeviceInfo | None = None


@cache
def _driver() -> ctypes.CDLL | None:
    """The started driver, or None where there is no GPU."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        if not os.path.exists("/dev/nvidiactl"):
            return None
        raise LaunchError(
            f"There is an NVIDIA GPU, but no libcuda.so.1. Install the driver's libraries. {OR_USE_THE_CPU}"
        ) from None
    status = library.cuInit(0)
    if status and status not in NO_GPU:
        raise LaunchError(
            f"The NVIDIA driver did not start (CUDA error {status}). See what nvidia-smi says; "
            f"after a driver upgrade, reboot. {OR_USE_THE_CPU}"
        )
    return None if status else library


def _ask(function: str, *args: object) -> int:
    answer = ctypes.c_int()
    if status := getattr(_driver(), function)(ctypes.byref(answer), *args):
        raise LaunchError(f"The NVIDIA driver failed in {function} (CUDA error {status}). {OR_USE_THE_CPU}")
    return answer.value


def gpu_count() -> int:
    return _ask("cuDeviceGetCount") if _driver() else 0


@cache
def gpus() -> tuple[DeviceInfo, ...]:
    """Every GPU. Raises `LaunchError` with the remedy if they are there but cannot be used."""
    count = gpu_count()
    if not count:
        return ()
    driver = _ask("cuDriverGetVersion")
    needed = int(metadata.version("cuda-bindings").split(".")[0])
    if driver // 1000 < needed:
        raise LaunchError(
            f"The NVIDIA driver supports CUDA {driver // 1000}.{driver % 1000 // 10}, but CUDA {needed} is "
            f"installed. Upgrade the driver (580 for CUDA 13, 525 for CUDA 12), or install the lab's cu12 "
            f"extra in a new environment. {OR_USE_THE_CPU}"
        )
    if not util.find_spec("cupy"):
        raise LaunchError(
            f"There is a GPU, but no CuPy. Run: pip install cupy-cuda{needed}x. {OR_USE_THE_CPU}"
        )
    return tuple(_describe(index, driver) for index in range(count))


def _describe(index: int, driver: int) -> DeviceInfo:
    handle = _ask("cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    _driver().cuDeviceGetName(name, len(name), handle)  # type: ignore[union-attr]

    def attribute(code: int) -> int:
        return _ask("cuDeviceGetAttribute", code, handle)

    nominal = gpu_for(f"sm_{attribute(MAJOR)}{attribute(MINOR)}")
    limits = replace(
        nominal,
        name=name.value.decode(),
        clock_mhz=attribute(CLOCK_KHZ) // 1000,
        memory_gb_per_s=attribute(MEMORY_KHZ) * attribute(BUS_BITS) // 4_000_000 or nominal.memory_gb_per_s,
        **{field: attribute(code) for field, code in ATTRIBUTES.items()},  # type: ignore[arg-type]
    )
    return DeviceInfo("cuda", index, limits.name, limits, driver)


def find(name: str) -> DeviceInfo:
    if name == "cpu":
        return CPU
    match = re.fullmatch(r"cuda(?::(\d+))?", str(name))
    if not match:
        raise ArgumentError(f'{name!r} is not a device. Choose "cpu", "cuda" or "cuda:1".')
    index, found = int(match[1] or 0), gpus()
    if index >= len(found):
        raise LaunchError(f"There is no {name}: this machine has {len(found)} usable GPUs. {OR_USE_THE_CPU}")
    return found[index]


def use(name: str) -> DeviceInfo:
    """Run what follows on "cpu", "cuda" or "cuda:1". Existing modules compile again if they have to.

    >>> kl.use("cpu")
    CPU device (models an A100, sm_80, 108 SMs)
    """
    global _chosen
    _chosen = find(name)
    return _chosen


def device() -> DeviceInfo:
    """The device in use: that of `use`, else of KERNELLAB_DEVICE, else the first GPU, else the CPU device.

    >>> kl.device().limits.threads_per_sm >= 1024
    True
    """
    return _chosen or use(os.environ.get("KERNELLAB_DEVICE") or ("cuda" if gpu_count() else "cpu"))
