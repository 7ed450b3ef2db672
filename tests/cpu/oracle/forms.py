"""Runs many small computations in one kernel, and holds each against its reference."""

import functools
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.values import F32, F64, Integer, Limited, Packed, Real

ROWS = 200  # random rows in a launch; the last warp is partial


@dataclass(frozen=True)
class Form:
    """C++ statements that set `d` from the operands `a`, `b`, `c`, `e` and `g`.

    `reference` takes the operands. It gives a value, a `Near`, a list of answers that are all allowed,
    or None where the documentation leaves the result open.
    """

    name: str
    code: str
    result: object
    operands: tuple
    reference: Callable
    ptx: str = ""


@dataclass(frozen=True)
class Near:
    value: float
    error: float


def unlimited(kind):
    return kind.kind if isinstance(kind, Limited) else kind


def c_type(kind):
    kind = unlimited(kind)
    if kind in (F32, F64):
        return "float" if kind == F32 else "double"
    name = {8: "short", 16: "short", 32: "int", 64: "long long"}[kind.bits]
    return name if isinstance(kind, Integer) and kind.signed else f"unsigned {name}"


def constraint(kind):
    return {F32: "f", F64: "d"}.get(unlimited(kind)) or {8: "h", 16: "h", 32: "r", 64: "l"}[kind.bits]


def ptx(text, result, operands, reference):
    """One instruction by its spelling, or several, with %0 as the result and %1… as the operands."""
    whole = text if "%0" in text else f"{text} {', '.join(f'%{i}' for i in range(len(operands) + 1))};"
    inputs = ", ".join(f'"{constraint(kind)}"({name})' for kind, name in zip(operands, "abceg", strict=False))
    code = f'asm volatile("{{ {whole} }}" : "={constraint(result)}"(d) : {inputs});'
    return Form(text, code, result, tuple(operands), reference, whole)


def call(text, result, operands, reference):
    """A function by its name, or a C++ expression of the operands."""
    whole = text if "(" in text else f"{text}({', '.join('abce'[: len(operands)])})"
    return Form(text, f"d = {whole};", result, tuple(operands), reference)


def each_part(function):
    """The reference for packed operands, from the one for their parts."""
    return lambda *operands: tuple(map(function, *operands))


def spellings(*choices):
    """Every opcode made of one choice from each list, with the set of its modifiers. "" leaves one out."""
    for parts in itertools.product(*([c] if isinstance(c, str) else c for c in choices)):
        text = ".".join(filter(None, map(str, parts)))
        yield text, frozenset(text.split("."))


def agrees(got, wanted):
    if wanted is None:
        return True
    if isinstance(wanted, list):
        return any(agrees(got, choice) for choice in wanted)
    if isinstance(wanted, tuple):
        return all(agrees(*pair) for pair in zip(got, wanted, strict=True))
    if isinstance(wanted, Near):
        return abs(got - wanted.value) <= wanted.error
    if isinstance(got, float):
        if math.isnan(wanted):
            return math.isnan(got)
        return got == wanted and math.copysign(1, got) == math.copysign(1, wanted)
    return got == wanted


def edge_rows(operands):
    """Each edge value at least once, and every combination of the sharpest few."""
    few = {1: 0, 2: 14, 3: 7, 4: 4}[len(operands)]
    longest = max(len(kind.edges) for kind in operands)
    spread = [
        tuple(kind.edges[(i + 3 * j) % len(kind.edges)] for j, kind in enumerate(operands))
        for i in range(longest)
    ]
    return spread + list(itertools.product(*(kind.edges[:few] for kind in operands)))


def random_row(operands, rng):
    row = [rng.choice(kind.edges) if rng.random() < 0.1 else kind.draw(rng) for kind in operands]
    kind = operands[0]
    if len(row) > 1 and operands[-1] == kind and not isinstance(kind, Limited) and rng.random() < 0.2:
        # Operands that nearly or wholly cancel.
        near = row[0]
        if isinstance(kind, Real) and operands == (kind,) * 3:
            near = kind.round(row[0] * row[1])
        sign = rng.getrandbits(1) << kind.bits - 1
        row[-1] = kind.decode((kind.encode(near) ^ sign) + rng.randint(-1, 1))
    return tuple(row)


def wrapped(kind, wanted):
    """An integer reference may give the exact result, of which the register holds the low bits."""
    if isinstance(kind, Packed) and isinstance(wanted, tuple):
        return tuple(wrapped(kind.part, part) for part in wanted)
    return kind.decode(wanted) if isinstance(kind, Integer) and isinstance(wanted, int) else wanted


PRELUDE = """
typedef unsigned long long bits;
template <class T> __device__ T from_bits(bits x) { return (T)x; }
template <> __device__ float from_bits<float>(bits x) { return __uint_as_float((unsigned)x); }
template <> __device__ double from_bits<double>(bits x) { return __longlong_as_double(x); }
template <class T> __device__ bits to_bits(T x) { return (bits)x; }
__device__ bits to_bits(float x) { return __float_as_uint(x); }
__device__ bits to_bits(double x) { return __double_as_longlong(x); }
"""


def source(forms, columns, prelude):
    blocks = []
    for number, form in enumerate(forms):
        loads = "".join(
            f"{c_type(kind)} {name} = from_bits<{c_type(kind)}>(in[{columns[form.operands] + j}]); "
            for j, (kind, name) in enumerate(zip(form.operands, "abceg", strict=False))
        )
        blocks.append(f"{{ {loads}{c_type(form.result)} d; {form.code} out[{number}] = to_bits(d); }}")
    body = "\n".join(blocks)
    return f"""{prelude}{PRELUDE}
__global__ void forms(const bits* __restrict__ in, bits* __restrict__ out, int rows, int width) {{
int i = blockIdx.x * blockDim.x + threadIdx.x;
if (i >= rows) return;
in += i * width;
out += i * {len(forms)};
{body}
}}"""


def arch_from(since):
    """The architecture to compile for, given the first that has the instructions."""
    device = kl.device()
    if device.kind == "cpu":
        return f"sm_{since}"
    if int(device.arch.removeprefix("sm_")) < since:
        pytest.skip(f"needs sm_{since}")
    return None


class Family:
    """Forms that share one kernel. Forms with the same operand types see the same operands."""

    def __init__(self, forms, options=(), prelude=""):
        self.forms, self.options, self.prelude = list(forms), options, prelude
        signatures = list(dict.fromkeys(form.operands for form in self.forms))
        starts = itertools.accumulate(map(len, signatures), initial=0)
        self.columns = dict(zip(signatures, starts, strict=False))

    @functools.cached_property
    def code(self):
        return source(self.forms, self.columns, self.prelude)

    def check(self, seed, rows=ROWS, since=80):
        """Seed 0, which Hypothesis tries first, stands for the edge values."""
        rng = random.Random(seed)
        self.check_rows(
            {
                operands: [random_row(operands, rng) for _ in range(rows)] if seed else edge_rows(operands)
                for operands in self.columns
            },
            since,
        )

    def check_rows(self, tables, since=80):
        rows, width = max(map(len, tables.values())), sum(map(len, tables))
        given = np.zeros((rows, width), np.uint64)
        for operands, table in tables.items():
            encoded = [[kind.encode(v) for kind, v in zip(operands, row, strict=True)] for row in table]
            start = self.columns[operands]
            given[:, start : start + len(operands)] = np.resize(
                np.array(encoded, np.uint64), (rows, len(operands))
            )
        results = np.zeros((rows, len(self.forms)), np.uint64)
        kernel = kl.RawKernel(self.code, "forms", self.options, arch=arch_from(since))
        kernel(kl.cdiv(rows, 64), 64, (given, results, rows, width), timeout=240)

        complaints = []
        for form, column in zip(self.forms, results.T.tolist(), strict=True):
            wrong = [
                (row, got, wanted)
                for row, bits in zip(tables[form.operands], column, strict=False)
                if not agrees(
                    got := form.result.decode(bits), wanted := wrapped(form.result, form.reference(*row))
                )
            ]
            if wrong:
                row, got, wanted = wrong[0]
                complaints.append(f"{form.name} of {row} gave {got}, not {wanted} ({len(wrong)} such rows)")
        assert not complaints, f"{len(complaints)} of {len(self.forms)} forms differ:\n" + "\n".join(
            complaints
        )
