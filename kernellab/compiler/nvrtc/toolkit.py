"""The installed NVRTC and its headers. Nothing here loads the driver."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cuda import pathfinder
from cuda.bindings import nvrtc

from kernellab.compiler.outcome import Stamp, stamp

PROGRAM = "kernellab.cu"  # the lines before the user's own


class Result(NamedTuple):
    status: str  # NVRTC's name for it, such as "NVRTC_ERROR_COMPILATION"
    log: str
    ptx: str = ""
    cubin: bytes = b""
    lowered: Mapping[str, str] = {}

    @property
    def ok(self) -> bool:
        return self.status == "NVRTC_SUCCESS"


@cache
def version() -> str:
    return "{1}.{2}".format(*nvrtc.nvrtcVersion())


@cache
def architectures() -> list[str]:
    return [f"sm_{number}" for number in nvrtc.nvrtcGetSupportedArchs()[1]]


@cache
def include_paths() -> tuple[str, ...]:
    """In CuPy's order. Where CuPy is installed its CCCL comes first, so that both compile the same code."""
    cupy = importlib.util.find_spec("cupy")
    own = os.path.join(os.path.dirname(cupy.origin), "_core", "include") if cupy and cupy.origin else ""
    bundled = [os.path.join(own, "cupy", "_cccl", part) for part in ("cub", "thrust", "libcudacxx") if own]
    paths = (*bundled, *_toolkit_paths(), own)
    return tuple(dict.fromkeys(path for path in paths if path and os.path.isdir(path)))


def _toolkit_paths() -> list[str | None]:
    paths = [pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl")]
    if not any(Path(path, "crt").is_dir() for path in paths if path):
        paths.append(pathfinder.find_nvidia_header_directory("nvcc"))  # CUDA 12 keeps crt/ apart
    return paths


@cache
def library_path(name: str) -> str | None:
    """The headers of a device library that is installed apart, such as cuRAND."""
    path: str | None = pathfinder.find_nvidia_header_directory(name)
    return path


@cache
def find_header(path: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, path) for folder in include_paths())), None)


@cache
def stamps() -> tuple[Stamp, ...]:
    """Files that change with the compiler or its headers: checking them costs far less than loading it."""
    versions = ("cuda_runtime_api.h", "cub/version.cuh", "crt/mma.h", "cupy/complex.cuh")
    files = [os.path.join(folder, name) for folder in include_paths() for name in versions]
    library = pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path
    return tuple(stamp(file) for file in (library, *files) if os.path.exists(file))


def reserve_for_precompiled_headers(size: int) -> None:
    nvrtc.nvrtcSetPCHHeapSize(size)


def run(source: str, headers: Mapping[str, str], options: Sequence[str], names: Sequence[str]) -> Result:
    texts, paths = [_bytes(text) for text in headers.values()], [_bytes(path) for path in headers]
    _, program = nvrtc.nvrtcCreateProgram(_bytes(source), _bytes(PROGRAM), len(headers), texts, paths)
    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, _bytes(name))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [_bytes(option) for option in options])
        log = _text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status:
            return Result(status.name, log)
        return Result(
            status.name,
            log,
            _text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
            _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
            {name: _text(nvrtc.nvrtcGetLoweredName(program, _bytes(name))[1] or b"") for name in names},
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, measure: Callable[..., Any], copy: Callable[..., Any]) -> bytes:
    # Never `b" " * size`: at size 1 that is an object which all of Python shares.
    if buffer := bytearray(measure(program)[1] or 0):
        copy(program, buffer)
    return bytes(buffer)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _text(data: bytes) -> str:
    return data.replace(b"\0", b"").decode(errors="replace")
