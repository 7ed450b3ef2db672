"""One kernel: launch it, try it, profile it, look inside it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from kernellab import compiler
from kernellab.compiler import Priority
from kernellab.compiler.binary import Binary, Entry, Resources, Signature
from kernellab.devices.contract import Mode
from kernellab.devices.discovery import CPU, device
from kernellab.errors import ArgumentError, CompileError, KernelTimeout, LaunchError, UnsupportedError
from kernellab.hardware.occupancy import Occupancy, occupancy
from kernellab.kernel import showing
from kernellab.kernel.module import RawModule
from kernellab.kernel.names import find_entry
from kernellab.kernel.requests import Defines, spell, with_kernel
from kernellab.trials import Criteria, Launch, Settings, Trial, run_trial, runner_for
from kernellab.trials.arguments import bind, check_tuple
from kernellab.trials.criteria import Check
from kernellab.trials.launch import Dims, as_geometry, as_timeout, syncs_grid
from kernellab.trials.once import run_for_report, run_once
from kernellab.trials.trial import describe_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kernellab.kernel.direct import Direct
    from kernellab.kernel.profile import Profile
    from kernellab.views.html import View


P = ParamSpec("P")
R = TypeVar("R")


def _takes_a_tuple(method: Callable[P, R]) -> Callable[P, R]:
    """Arguments written out, as in CUDA C++, get the remedy in place of Python's count of them."""

    @wraps(method)
    def checked(*given: P.args, **keywords: P.kwargs) -> R:
        if len(given) > 4:
            check_tuple(cast(RawKernel, given[0]).name, given[3])
        return method(*given, **keywords)

    return checked


class RawKernel:
    """The kernel `name` in `code`. It takes `cupy.RawKernel`'s arguments, and `defines` and `arch`.

    >>> double = kl.RawKernel("__global__ void twice(float* x) { x[threadIdx.x] *= 2; }", "twice")
    >>> x = np.arange(3, dtype=np.float32)
    >>> double(1, 3, (x,))
    >>> x.tolist()
    [0.0, 2.0, 4.0]
    """

    def __init__(
        self, code: str, name: str, options: Iterable[str] = (), backend: str = "nvrtc", **keywords: Any
    ) -> None:
        if not isinstance(name, str):
            raise ArgumentError(f"name is the kernel's name in the source, not {name!r:.40}.")
        keywords["name_expressions"] = with_kernel(keywords.get("name_expressions"), name)
        self._attach(RawModule(code, options=options, backend=backend, **keywords), name)

    @classmethod
    def of(cls, module: RawModule, name: str) -> RawKernel:
        """Like `module.get_function(name)`, but it does not wait."""
        kernel = cls.__new__(cls)
        kernel._attach(module, name)
        return kernel

    @classmethod
    def from_cupy(cls, kernel: Any) -> RawKernel:
        """The lab's kernel for a `cupy.RawKernel`. It needs no GPU.

        >>> import cupy
        >>> theirs = cupy.RawKernel('extern "C" __global__ void k(int n) {}', "k")
        >>> print(kl.RawKernel.from_cupy(theirs).signature)
        k(int n)
        """
        if not getattr(kernel, "code", None):
            raise ArgumentError("from_cupy takes a cupy.RawKernel that was made from source.")
        state = kernel.__getstate__()  # the only way to some of its settings
        return cls(
            kernel.code,
            kernel.name,
            kernel.options,
            kernel.backend,
            translate_cucomplex=state["translate_cucomplex"],
            jitify=state["jitify"],
            enable_cooperative_groups=kernel.enable_cooperative_groups,
            name_expressions=state["name_expressions"],
        )

    def _attach(self, module: RawModule, name: str) -> None:
        self.name = compiler.canonical_name(name)
        self.module = module.with_instance(self.name) if "<" in name else module
        self._directs: dict[int, Direct] = {}

    def __getitem__(self, arguments: object) -> RawKernel:
        """An instance of a template: `scale["float", 4]`."""
        if self.module.status == "ready" and self.name not in self.module.templates:
            raise ArgumentError(
                f"{self.name} is not a template. Launch it as {self.name}(grid, block, args)."
            )
        spelt = map(spell, arguments if isinstance(arguments, tuple) else (arguments,))
        return self.of(self.module, f"{self.name}<{', '.join(spelt)}>")

    __iter__ = None  # or Python would iterate through instances for ever

    def variant(
        self, defines: Defines, *, priority: Priority = Priority.WAITED, arch: str | None = None
    ) -> RawKernel:
        """This kernel with other values for some macros, constants or template arguments."""
        module = self.module.variant(defines, priority=priority, arch=arch)
        for name, complaint in compiler.unused_defines(module.request).items():
            if name in dict(defines):
                raise ArgumentError(complaint)
        return self.of(module, self.name)

    @property
    def binary(self) -> Binary:
        return self.module.binary

    @property
    def entry(self) -> Entry:
        return find_entry(self.binary, self.name)

    @property
    def code(self) -> str:
        return self.module.code

    def compile(self, log_stream: Any = None) -> None:
        """Wait for the compiler, as in CuPy."""
        self.module.compile(log_stream)

    def prepare(self, grid: Dims, block: Dims, args: Sequence[object], shared_mem: int = 0) -> Launch:
        binary = self.binary
        entry = find_entry(binary, self.name)
        arguments = bind(entry.signature, args)
        cooperative = self.module.enable_cooperative_groups or syncs_grid(binary.ptx, entry.symbol)
        variables = self.module.values.for_binary(binary)
        return Launch(binary, entry, as_geometry(grid, block, shared_mem), arguments, variables, cooperative)

    @_takes_a_tuple
    def __call__(
        self,
        grid: Dims,
        block: Dims,
        args: Sequence[object],
        shared_mem: int = 0,
        timeout: float = 30,
        *,
        stream: Any = None,
    ) -> None:
        """Run once in a worker, and write the results into `args`: all of them, or on an error none."""
        if stream is not None:
            stream.synchronize()
        with self.module.values.lock:
            launch = self.prepare(grid, block, args, shared_mem)
            if launch.geometry.blocks:
                keep = partial(self.module.values.keep, launch.binary)
                run_once(runner_for(device()), launch, as_timeout(timeout), keep)

    def direct(
        self, grid: Dims, block: Dims, args: Sequence[object], shared_mem: int = 0, *, stream: Any = None
    ) -> None:
        """A checked, asynchronous launch in this process, on the current CuPy or torch stream.

        A fault spoils this process's CUDA context. On the CPU device, or with arrays that are not on the
        GPU, it is an ordinary launch.

        >>> y = np.zeros(1, np.int32)
        >>> kl.RawKernel("__global__ void one(int* y) { *y = 1; }", "one").direct(1, 1, (y,))
        >>> y.tolist()
        [1]
        """
        info = device()
        if info.kind == "cuda":
            if info.index not in self._directs:
                self._directs[info.index] = self._load()
            if self._directs[info.index].launch(grid, block, args, shared_mem, stream):
                return
        self(grid, block, args, shared_mem, stream=stream)

    def to_cupy(self) -> Any:
        """The real `cupy.RawKernel`, unchecked and unguarded, with its own copy of today's `globals`.

        >>> kernel = kl.RawKernel("__global__ void k() {}", "k")
        >>> if kl.device().kind == "cuda":
        ...     kernel.to_cupy()((1,), (1,), ())
        """
        if device().kind != "cuda":
            raise LaunchError("to_cupy needs a GPU, and the CPU device is in use. Call the kernel itself.")
        return self._load().detach()

    def _load(self) -> Direct:
        from kernellab.kernel.direct import Direct

        return Direct(device(), self.module, self.entry)

    @_takes_a_tuple
    def trial(
        self,
        grid: Dims,
        block: Dims,
        args: Sequence[object],
        shared_mem: int = 0,
        *,
        expect: Mapping[str, object] | None = None,
        check: Check | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        repeats: int | None = None,
        timeout: float = 30,
        l2: str = "cold",
    ) -> Trial:
        """Run on private copies, check and measure. What the kernel does wrong is a result.

        `expect` maps parameter names to arrays, and `check` is a function of the outputs.

        >>> one = kl.RawKernel("__global__ void one(int* y) { y[threadIdx.x] = 1; }", "one")
        >>> one.trial(1, 4, (np.zeros(4, np.int32),), expect={"y": np.ones(4)}).status
        'ok'
        >>> one.trial(1, 5, (np.zeros(4, np.int32),)).status
        'fault'
        """
        criteria, settings, info = (
            Criteria(expect, check, rtol, atol),
            Settings(repeats, timeout, l2),
            device(),
        )
        try:
            launch = self.prepare(grid, block, args, shared_mem)
        except (CompileError, LaunchError) as error:
            status, message, line = describe_error(error)
            return Trial(status, info, message, line, kernel=self.name, source=self.code)
        return run_trial(runner_for(info), launch, criteria, settings)

    @_takes_a_tuple
    def profile(
        self,
        grid: Dims,
        block: Dims,
        args: Sequence[object],
        shared_mem: int = 0,
        *,
        blocks: int | None = None,
        timeout: float = 30,
    ) -> Profile:
        """Count each source line's work on the CPU device. `blocks` runs only a sample of the grid.

        >>> strided = kl.RawKernel("__global__ void k(float* y) { y[8 * threadIdx.x] = 1; }", "k")
        >>> int(strided.profile(1, 32, (np.zeros(256, np.float32),)).table.global_sectors.sum())
        32
        """
        from kernellab.kernel.profile import Profile

        if blocks is not None and (not isinstance(blocks, int) or blocks < 1):
            raise ArgumentError(f"blocks is {blocks!r}. Give a whole number, 1 or more.")
        launch = self.prepare(grid, block, args, shared_mem)
        if not launch.geometry.blocks:
            raise LaunchError("The grid has no blocks, so there is nothing to count. Round up with kl.cdiv.")
        mode = Mode(as_timeout(timeout), measure=True, cooperative=launch.cooperative, blocks=blocks)
        try:
            counts = run_for_report(runner_for(CPU), launch, mode).counts
        except KernelTimeout as error:
            raise KernelTimeout(f"{error}\nTo sample a large grid, pass blocks=.", error.line) from None
        except UnsupportedError:
            if launch.binary.arch == CPU.arch:
                raise
            older = self.variant({}, arch=CPU.arch)
            return older.profile(grid, block, args, shared_mem, blocks=blocks, timeout=timeout)
        assert counts
        return Profile(launch.binary, launch.entry, launch.geometry, counts)

    @property
    def signature(self) -> Signature:
        """The parameters, as compiled.

        >>> print(kl.RawKernel("typedef float real; __global__ void k(const real* x) {}", "k").signature)
        k(const float* x)
        """
        return self.entry.signature

    @property
    def resources(self) -> Resources:
        """`registers`, `shared_bytes`, `local_bytes` and `spill_bytes`, from ptxas.

        >>> kl.RawKernel("__global__ void k() {}", "k").resources.spill_bytes
        0
        """
        return self.entry.resources

    @property
    def ptx(self) -> str:
        """The PTX of the kernel's module, without its other kernels.

        >>> ".entry" in kl.RawKernel("__global__ void k() {}", "k").ptx
        True
        """
        return compiler.ptx(self.binary, self.entry)

    @property
    def sass(self) -> str:
        """The kernel's machine code.

        >>> "EXIT" in kl.RawKernel("__global__ void k() {}", "k").sass
        True
        """
        return compiler.sass(self.binary, self.entry)

    def occupancy(self, block: Dims, shared_mem: int = 0) -> Occupancy:
        """How many such blocks fit an SM at once, and what stops one more.

        >>> kl.RawKernel("__global__ void k() {}", "k", arch="sm_80").occupancy(32)
        Occupancy(blocks_per_sm=32, fraction=0.5, limited_by='blocks')
        """
        threads = as_geometry(1, block, shared_mem).threads
        return occupancy(device().limits_for(self.module.arch), self.resources, threads, shared_mem)

    def plot_occupancy(self, shared_mem: int = 0) -> Figure:
        """Occupancy against block size, coloured by what limits it.

        >>> figure = kl.RawKernel("__global__ void k() {}", "k").plot_occupancy()
        """
        return showing.occupancy_figure(self.binary, self.entry, as_geometry(1, 1, shared_mem).shared_mem)

    def explore(self, other: RawKernel | None = None) -> View:
        """Source, PTX and SASS side by side; or what differs in `other`.

        >>> code = "__global__ void k(float* x) { *x /= 3; }"
        >>> view = kl.RawKernel(code, "k").explore(kl.RawKernel(code, "k", ("--use_fast_math",)))
        """
        if other is None:
            return showing.explorer(self.binary, self.entry)
        if not isinstance(other, RawKernel):
            raise ArgumentError(f"explore compares with another kernel, not with a {type(other).__name__}.")
        return showing.difference(*((k.binary, k.entry, k.module.request) for k in (self, other)))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.module, self.name)

    def __repr__(self) -> str:
        if self.module.status == "ready" and self.name in self.binary.entries:
            return showing.card(self.binary, self.entry).text
        if self.module.status == "ready" and self.name in self.module.templates:
            return f"<RawKernel {self.name}, a template>"
        return f"<RawKernel {self.name}, {self.module.status}>"

    def _repr_html_(self) -> str:
        try:
            return showing.card(self.binary, self.entry).html
        except (CompileError, ArgumentError) as error:
            return showing.notice(self.name, str(error))
