"""The winning configuration, as something to launch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernellab import compiler
from kernellab.errors import ArgumentError
from kernellab.hardware.gpus import Geometry
from kernellab.kernel import RawKernel
from kernellab.trials import Trial
from kernellab.trials.arguments import Arguments, bind
from kernellab.trials.launch import Dims
from kernellab.tuning.formulas import Formula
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


def _numbers(size: object) -> set[object]:
    return set(size) if isinstance(size, tuple) else {size}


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
        self._outside = {formula.label: formula.outside() for formula in shape}

    def __call__(
        self, args: Sequence[object], *more: object, grid: Dims | None = None, timeout: float = 30
    ) -> None:
        if more:
            raise ArgumentError("A tuned kernel knows its grid and block. Call it as kernel((a, b, ...)).")
        self.raw(*self._launch(args, grid), timeout=timeout)

    def direct(self, args: Sequence[object], *, grid: Dims | None = None, stream: Any = None) -> None:
        self.raw.direct(*self._launch(args, grid), stream=stream)

    def trial(self, args: Sequence[object], *, grid: Dims | None = None, **keywords: Any) -> Trial:
        return self.raw.trial(*self._launch(args, grid), **keywords)

    def profile(self, args: Sequence[object], *, grid: Dims | None = None, **keywords: Any) -> Any:
        return self.raw.profile(*self._launch(args, grid), **keywords)

    @property
    def source(self) -> str:
        source, name = compiler.standalone(self.raw.module.request), self.raw.name
        if "<" not in name:
            return source
        values = dict(self.raw.module.request.defines)
        instance = re.sub(r"\w+", lambda word: values.get(word[0], word[0]), name)
        return f"{source}\n// Give CuPy name_expressions=[{instance!r}].\n"

    def _launch(self, args: Sequence[object], grid: Dims | None) -> tuple[Dims, Dims, Sequence[object], int]:
        arguments = by_parameter(self.raw, args)
        if grid is None:
            self._refuse_sizes_it_cannot_follow(args, self._shape.grid.others(arguments))
        tuned_grid, block, shared_mem = self._tuned.geometry
        return (
            self._work_out(self._shape.grid, tuned_grid, arguments) if grid is None else grid,
            self._work_out(self._shape.block, block, arguments),
            args,
            self._work_out(self._shape.shared_mem, shared_mem, arguments),
        )

    def _work_out(self, formula: Formula, tuned: object, arguments: dict[str, object]) -> Any:
        """What a formula closes over may have changed, so one that names no parameter keeps its value."""
        if not formula.others(arguments):
            return tuned
        then = self._outside[formula.label]
        now = formula.outside() if then else {}
        if changed := [name for name in then if now.get(name) != then[name]]:
            raise ArgumentError(
                f"{formula.label} uses the variable {changed[0]}, which has changed since the search. Set it "
                f"back, or tune with a {formula.label} that takes all its sizes from the kernel's parameters."
            )
        return formula(self.config, arguments)

    def _refuse_sizes_it_cannot_follow(self, args: Sequence[object], named: list[str]) -> None:
        """A grid that names `n` may still have taken `m` from the notebook, at the size that was tuned."""
        fixed = {size for shape in self._outside["grid"].values() for size in shape}
        if named and not fixed:
            return
        given, tuned = sizes(self.raw, bind(self.raw.signature, args)), self._tuned.sizes
        followed = {size for name in named for size in _numbers(tuned.get(name))}
        for name in (name for name in tuned if name not in named and given.get(name) != tuned[name]):
            old = _numbers(tuned[name]) - _numbers(given.get(name))
            old -= followed if isinstance(tuned[name], tuple) else set()
            if not named or old & fixed:
                lack = f"does not name {name}" if named else "names no parameter"
                raise ArgumentError(
                    f"{self.raw.name} was tuned with {name} as {tuned[name]}, not {given.get(name)}, and its "
                    f"grid {lack}, so it cannot follow. "
                    "Pass grid=, or tune with a grid that names its sizes: lambda TILE, n: kl.cdiv(n, TILE)."
                )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "raw":
            raise AttributeError(name)
        return getattr(self.raw, name)

    def __repr__(self) -> str:
        return f"<{self.raw.name}, tuned: {spell(self.config)}>"
