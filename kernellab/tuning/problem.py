"""What is being tuned: the way from a configuration to a kernel, a launch and its criteria."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from kernellab import compiler
from kernellab.compiler import Priority
from kernellab.errors import ArgumentError
from kernellab.kernel import RawKernel, RawModule
from kernellab.kernel.requests import spell as spell_in_cpp
from kernellab.trials import Criteria, Launch
from kernellab.trials.arguments import check_count
from kernellab.trials.arrays import as_array
from kernellab.tuning.formulas import Formula
from kernellab.tuning.rows import Config, Value
from kernellab.tuning.space import Restriction, Space, read_tunables

KEPT_ARGUMENTS = 4  # sets of arrays, where `args` or `expect` is a function


class Shape(NamedTuple):
    """A launch's geometry, as formulas."""

    grid: Formula
    block: Formula
    shared_mem: Formula


def by_parameter(kernel: RawKernel, args: Sequence[object]) -> dict[str, object]:
    check_count(signature := kernel.signature, args)
    return {parameter.name: arg for parameter, arg in zip(signature.parameters, args, strict=True)}


class Problem:
    """`given` holds the user's `args`, `grid`, `block`, `shared_mem` and `expect`."""

    def __init__(
        self,
        kernel: RawKernel,
        tunables: Mapping[str, Iterable[Value]],
        where: object,
        given: Mapping[str, object],
        criteria: Callable[[Any], Criteria],
    ) -> None:
        if not isinstance(kernel, RawKernel):
            remedy = (
                "Pick one with get_function" if isinstance(kernel, RawModule) else "Wrap it in kl.RawKernel"
            )
            raise ArgumentError(
                f"tune takes one of the lab's kernels, not a {type(kernel).__name__}. {remedy}."
            )
        values, types = read_tunables(tunables)
        self.kernel = kernel = _instance(kernel, values)
        formulas = {label: Formula(label, formula, types) for label, formula in given.items()}
        self.shape = Shape(formulas["grid"], formulas["block"], formulas["shared_mem"])
        self._args = _remembered(formulas["args"], _with_digests)
        self.criteria = _remembered(formulas["expect"], criteria)

        self.compiled = [name for name in values if _reaches_compiler(kernel, name)]
        self._launched = {name for formula in (*self.shape, formulas["args"]) for name in formula.names}
        if unused := [name for name in values if name not in {*self.compiled, *self._launched}]:
            raise ArgumentError(
                f"Nothing uses the tunable {' or '.join(unused)}: it is not a macro, constant or template "
                f"argument that {kernel.name} reads, nor a parameter of grid, block, shared_mem or args. "
                "Check its spelling, or leave it out."
            )
        self.space = Space(values, _restrictions(where, types))
        self.tunes_types = any(isinstance(value, str) for name in self.compiled for value in values[name])

    def variant(self, config: Config, arch: str | None, priority: Priority = Priority.WAITED) -> RawKernel:
        defines = {name: config[name] for name in self.compiled if name in config}
        return self.kernel.variant(defines, priority=priority, arch=arch)

    def prepare(self, variant: RawKernel, config: Config) -> Launch:
        args, digested = self._args(config)
        arguments = by_parameter(variant, args)
        grid, block, shared_mem = (formula(config, arguments) for formula in self.shape)
        return variant.prepare(grid, block, digested, shared_mem)

    def as_written(self) -> Config | None:
        """The source's own values, where it has any, with the space's first for the other tunables."""
        request = self.kernel.module.request
        texts = {name: compiler.written_value(request, name) for name in self.compiled}
        written = {name: _value(text, self.space.values[name]) for name, text in texts.items() if text}
        config = {name: values[0] for name, values in self.space.values.items()} | written
        # A formula cannot work with an expression from the source, such as `(2 * WARP)`.
        foreign = {name for name, value in written.items() if value not in self.space.values[name]}
        if any(isinstance(written[name], str) for name in foreign & self._launched) or (
            self.compiled and not written
        ):
            return None
        return config if len(written) == len(config) or self.space.allows(config) else None


def _template_parameters(kernel: RawKernel) -> tuple[str, ...]:
    bare = kernel.name.partition("<")[0]
    declared = (found for found in compiler.declared_kernels(kernel.code) if found.name == bare)
    return next((found.template_parameters or () for found in declared), ())


def _instance(kernel: RawKernel, tunables: Mapping[str, object]) -> RawKernel:
    """A bare template takes the tunables that its leading parameters name."""
    if "<" in kernel.name or not (parameters := _template_parameters(kernel)):
        return kernel
    leading = tuple(itertools.takewhile(tunables.__contains__, parameters))
    if not leading or not set(tunables).isdisjoint(parameters[len(leading) :]):
        raise ArgumentError(
            f"{kernel.name} is a template, and {parameters[len(leading)]} is not a tunable. Add it to the "
            f"space, or give its value: {kernel.name}{list(parameters)}, with that name replaced."
        )
    return kernel[leading]


def _reaches_compiler(kernel: RawKernel, name: str) -> bool:
    request = kernel.module.request
    if name in re.findall(r"\w+", kernel.name.partition("<")[2]):
        return True
    if name in _template_parameters(kernel):  # which the kernel's name has already given a value
        return compiler.written_value(request, name) is not None
    return compiler.mentions(request, name)


def _value(text: str, values: Sequence[Value]) -> Value:
    """A value from the source, as the space would spell it."""
    bare = text.strip().strip("()")
    for value in values:
        if spell_in_cpp(value) == bare:
            return value
    with contextlib.suppress(ValueError, SyntaxError):
        if isinstance(number := ast.literal_eval(bare.rstrip("uUlL")), int | float):
            return number
    return text


def _restrictions(where: object, tunables: Mapping[str, Mapping[Value, object]]) -> list[Restriction]:
    several = isinstance(where, list | tuple)
    restrictions = []
    for at, rule in enumerate(where if isinstance(where, list | tuple) else () if where is None else [where]):
        label = f"where[{at}]" if several else "where"
        if not callable(rule):
            raise ArgumentError(
                f"{label} is {rule!r}. Give a function, as in where=lambda X, Y: X * Y <= 1024."
            )
        formula = Formula(label, rule, tunables)
        formula.others()
        restrictions.append(Restriction(*formula.positional(), label))
    return restrictions


def _with_digests(args: Any) -> tuple[Any, Any]:
    """The arguments as given, and with each array wrapped so that it is hashed only once."""
    return args, [as_array(arg) or arg for arg in args] if isinstance(args, tuple | list) else args


def _remembered(formula: Formula, convert: Callable[[Any], Any]) -> Callable[[Config], Any]:
    formula.others()

    @lru_cache(KEPT_ARGUMENTS)
    def evaluate(*values: Value) -> Any:
        return convert(formula(dict(zip(formula.names, values, strict=True))))

    if not formula.names:
        evaluate()  # mistakes show before anything compiles
    return lambda config: evaluate(*(config[name] for name in formula.names))
