"""A piece of CUDA source, compiling in the background."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

from kernellab import compiler
from kernellab.compiler import Build, Priority, Request
from kernellab.compiler.binary import Binary
from kernellab.devices.discovery import device
from kernellab.errors import CompileError, Diagnostic, UnsupportedError
from kernellab.kernel.names import resolve
from kernellab.kernel.requests import Defines, refuse_unsupported, request_for, spell_defines
from kernellab.kernel.variables import Globals, Values

if TYPE_CHECKING:
    from kernellab.kernel.kernel import RawKernel


class RawModule:
    """CUDA source. It returns at once and compiles in the background; whatever needs the binary waits.

    It takes `cupy.RawModule`'s arguments and two more. `defines` replaces the source's own macros and
    constants. `arch` fixes the architecture, which otherwise follows the device in use.

    >>> code = '''#define N 1
    ... __global__ void fill(int* y) { *y = N; }'''
    >>> module = kl.RawModule(code=code, defines={"N": 7})
    >>> y = np.zeros(1, np.int32)
    >>> module.get_function("fill")(1, 1, (y,))
    >>> y.tolist()
    [7]
    """

    def __init__(
        self,
        code: str | None = None,
        *,
        path: str | None = None,
        options: Iterable[str] = (),
        backend: str = "nvrtc",
        translate_cucomplex: bool = False,
        enable_cooperative_groups: bool = False,
        name_expressions: Iterable[str] | None = None,
        jitify: bool = False,
        defines: Defines | None = None,
        arch: str | None = None,
    ) -> None:
        refuse_unsupported(path, backend, translate_cucomplex, jitify)
        request = request_for(
            code, options=options, name_expressions=name_expressions, defines=defines, arch=arch
        )
        self._start(request, follows_device=not arch, cooperative=enable_cooperative_groups)

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, enable_cooperative_groups: bool = False, **keywords: Any
    ) -> RawModule:
        """The module in a `.cu` file, whose includes are found beside it. Takes the constructor's keywords.

        >>> with open("empty.cu", "w") as file:
        ...     print("__global__ void empty() {}", file=file)
        >>> list(kl.RawModule.from_file("empty.cu").kernels)
        ['empty']
        """
        unsupported = {"backend": "nvrtc", "translate_cucomplex": False, "jitify": False}
        refuse_unsupported(None, *(keywords.pop(name, default) for name, default in unsupported.items()))
        given = request_for("", **keywords)
        read = Request.from_file(path, given.arch)
        request = replace(given, code=read.code, filename=read.filename, directory=read.directory)
        module = cls.__new__(cls)
        module._start(request, follows_device=not keywords.get("arch"), cooperative=enable_cooperative_groups)
        return module

    @classmethod
    def from_request(
        cls, request: Request, *, label: str = "", follows_device: bool | None = None
    ) -> RawModule:
        module = cls.__new__(cls)
        follows = request.arch == device().arch if follows_device is None else follows_device
        module._start(request, follows_device=follows, label=label)
        return module

    def _start(
        self,
        request: Request,
        *,
        follows_device: bool,
        cooperative: bool = False,
        label: str = "",
        priority: Priority = Priority.WAITED,
        values: Values | None = None,
    ) -> None:
        # Pinned, so that a variant compiled later sees the headers that this compile saw.
        self._request = compiler.pinned(request)
        self._follows_device, self._label = follows_device, label
        self._builds = {request.arch: compiler.submit(self._request, priority, label)}
        self._instances: dict[str, RawModule] = {}
        self._kernels: dict[str, RawKernel] = {}
        self.enable_cooperative_groups = cooperative
        self.values = values or Values()

    def variant(
        self,
        defines: Defines = (),
        *,
        name_expressions: Iterable[str] = (),
        arch: str | None = None,
        priority: Priority = Priority.WAITED,
    ) -> RawModule:
        """This source with more defines or instances, or for another architecture. It shares `globals`."""
        request = self.request
        request = replace(
            request,
            arch=arch or request.arch,
            defines=spell_defines({**dict(request.defines), **dict(defines)}),
            name_expressions=tuple(dict.fromkeys((*request.name_expressions, *name_expressions))),
        )
        module = type(self).__new__(type(self))
        module._start(
            request,
            follows_device=self._follows_device and not arch,
            cooperative=self.enable_cooperative_groups,
            label=self._label,
            priority=priority,
            values=self.values,
        )
        return module

    def with_instance(self, name: str) -> RawModule:
        """A module in which the template instance `name` is a kernel."""
        if name in map(compiler.canonical_name, self._request.name_expressions):
            return self
        if self.status == "ready" and name in self.binary.entries:
            return self
        if name not in self._instances:
            self._instances[name] = self.variant(name_expressions=(name,))
        return self._instances[name]

    @property
    def request(self) -> Request:
        return replace(self._request, arch=self.arch)

    @property
    def arch(self) -> str:
        return device().arch if self._follows_device else self._request.arch

    @property
    def build(self) -> Build:
        if (arch := self.arch) not in self._builds:
            self._builds[arch] = compiler.submit(self.request, Priority.WAITED, self._label)
        return self._builds[arch]

    @property
    def binary(self) -> Binary:
        return self.build.wait()

    @property
    def code(self) -> str:
        return self._request.code

    @property
    def options(self) -> tuple[str, ...]:
        return self._request.options

    @property
    def status(self) -> str:
        """`compiling`, `ready` or `failed`. It does not wait.

        >>> kl.RawModule(code="__global__ void k() {}").wait().status
        'ready'
        """
        return self.build.status

    def wait(self) -> RawModule:
        """The module, once it has compiled. Raises `CompileError`.

        >>> module = kl.RawModule(code="__global__ void k() {}").wait()
        """
        self.build.wait()
        return self

    def compile(self, log_stream: TextIO | None = None) -> None:
        """CuPy's spelling of `wait`."""
        for diagnostic in self.diagnostics if log_stream else ():
            print(diagnostic, file=log_stream)
        self.wait()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The compiler's errors and warnings. It waits for them, and does not raise.

        >>> [(d.severity, d.line) for d in kl.RawModule(code="__global__ void k() { int x; }").diagnostics]
        [('warning', 1)]
        """
        with contextlib.suppress(CompileError):
            self.wait()
        return tuple(self.build.diagnostics)

    @property
    def kernels(self) -> dict[str, RawKernel]:
        """The kernels, by source name.

        >>> list(kl.RawModule(code="namespace ns { __global__ void k() {} }").kernels)
        ['ns::k']
        """
        return {name: self.get_function(name) for name in self.binary.entries}

    @property
    def templates(self) -> tuple[str, ...]:
        return self.binary.templates

    def get_function(self, name: str) -> RawKernel:
        """The kernel that the source calls `name`. A template is instantiated as needed.

        >>> module = kl.RawModule(code="template <class T> __global__ void zero(T* y) { *y = 0; }")
        >>> print(module.get_function("zero<double>").signature)
        zero<double>(double* y)
        """
        if name not in self._kernels:
            from kernellab.kernel.kernel import RawKernel

            self._kernels[name] = RawKernel.of(self, resolve(self.binary, name))
        return self._kernels[name]

    @property
    def globals(self) -> Globals:
        """The `__device__` and `__constant__` variables, as arrays. Every run starts from these values.

        >>> module = kl.RawModule(code="__constant__ float weights[3];")
        >>> module.globals["weights"] = [1, 2, 1]
        >>> module.globals["weights"]
        array([1., 2., 1.], dtype=float32)
        """
        return Globals(self.binary, self.values)

    def get_global(self, name: str) -> None:
        raise UnsupportedError(
            f"get_global would point into a worker. Read or assign module.globals[{name!r}]."
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy has its own variables, and finds its binary in the cache."""
        return {
            "request": self.request,
            "follows_device": self._follows_device,
            "cooperative": self.enable_cooperative_groups,
            "values": self.values,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(**state)

    def __repr__(self) -> str:
        names = [*self.binary.entries, *self.templates] if self.status == "ready" else []
        return f"<RawModule, {self.status} for {self.arch}{': ' if names else ''}{', '.join(names)}>"
