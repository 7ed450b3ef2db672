"""The winning configuration, as something to launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernellab import compiler
from kernellab.errors import ArgumentError
from kernellab.hardware.gpus import Geometry
from kernellab.kernel import RawKernel
from kernellab.trials import Trial
from kernellab.trials.arguments import Arguments, bind
from kernellab.trials.launch import Dims
from kernellab.tuning.problem import Shape, by_parameter
from kernellab.tuning.rows import Config, spell

Sizes = dict[str, object]


class Footprint(NamedTuple):
    """The launch that a configuration was tried with."""

    geometry: Geometry
    sizes: Sizes


def sizes(kernel: RawKernel, arguments: Arguments) -> Sizes:
    """What a grid may have been worked out from: the arrays' shapes, and all values but floats."""
    found: Sizes = {}
    for parameter, item in zip(kernel.signature.parameters, arguments.items, strict=True):
        name, dtype = parameter.name, parameter.type.dtype or ""
        if name in arguments.arrays:
            found[name] = arguments.arrays[name][1].values.shape
        elif isinstance(item, bytes) and "float" not in dtype and dtype != "bool":
            whole = parameter.type.kind == "scalar"
            found[name] = (
                int.from_bytes(item, "little", signed=dtype.startswith("int")) if whole else item.hex()
            )
    return found


class Winner:
    """`winner(args)` launches it. `raw` is its `RawKernel`, whose other attributes it shares.

    >>> code = '''__global__ void fill(int* y, int n) {
    ...     int i = blockIdx.x * blockDim.x + threadIdx.x;
    ...     if (i < n) y[i] = 1;
    ... }'''
    >>> result = kl.tune(kl.RawKernel(code, "fill"), {"threads": [32]}, args=(np.zeros(64, np.int32), 64),
    ...                  grid=lambda threads, n: kl.cdiv(n, threads), block=lambda threads: threads)
    >>> result.kernel((y := np.zeros(100, np.int32), 100))
    >>> int(y.sum())
    100
    """

    def __init__(self, raw: RawKernel, config: Config, shape: Shape, tuned: Footprint) -> None:
        self.raw, self.config = raw, config
        self._shape, self._tuned = shape, tuned

    def __call__(self, args: Sequence[object], *, grid: Dims | None = None, timeout: float = 30) -> None:
        self.raw(*self._launch(args, grid), timeout=timeout)

    def direct(self, args: Sequence[object], *, grid: Dims | None = None, stream: Any = None) -> None:
        self.raw.direct(*self._launch(args, grid), stream=stream)

    def trial(self, args: Sequence[object], *, grid: Dims | None = None, **keywords: Any) -> Trial:
        return self.raw.trial(*self._launch(args, grid), **keywords)

    def profile(self, args: Sequence[object], *, grid: Dims | None = None, **keywords: Any) -> Any:
        return self.raw.profile(*self._launch(args, grid), **keywords)

    @property
    def source(self) -> str:
        return compiler.standalone(self.raw.module.request)

    def _launch(self, args: Sequence[object], grid: Dims | None) -> tuple[Dims, Dims, Sequence[object], int]:
        arguments = by_parameter(self.raw, args)
        if grid is None and not self._shape.grid.others(arguments):
            self._refuse_other_sizes(args)
        # A formula that names no parameter keeps its tuned value: what it closes over may have changed.
        worked_out, block, shared_mem = (
            formula(self.config, arguments) if formula.others(arguments) else tuned
            for formula, tuned in zip(self._shape, self._tuned.geometry, strict=True)
        )
        return worked_out if grid is None else grid, block, args, shared_mem  # type: ignore[return-value]

    def _refuse_other_sizes(self, args: Sequence[object]) -> None:
        given = sizes(self.raw, bind(self.raw.signature, args))
        for name, tuned in self._tuned.sizes.items():
            if given.get(name) != tuned:
                raise ArgumentError(
                    f"{self.raw.name} was tuned with {name} as {tuned}, not {given.get(name)}, and its "
                    "grid names no parameter, so it cannot follow. Pass grid=, or tune with a grid that "
                    "names one, such as lambda TILE, n: kl.cdiv(n, TILE)."
                )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "raw":
            raise AttributeError(name)
        return getattr(self.raw, name)

    def __repr__(self) -> str:
        return f"<{self.raw.name}, tuned: {spell(self.config)}>"
