"""`atom` and `red`: their arithmetic in each space, and that threads which collide take turns."""

import operator
import random
from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.forms import PRELUDE, Family, Form, c_type, constraint, each_part
from tests.cpu.oracle.references import rounded
from tests.cpu.oracle.values import F16, F16X2, F32, F64, S32, S64, U16, U32, U64

# By spelling: the type, and what memory holds afterwards.
OPERATIONS = {
    **{f"add.{t}": (t, operator.add) for t in (U32, S32, U64)},
    **{f"{pick.__name__}.{t}": (t, pick) for pick in (min, max) for t in (U32, S32, U64, S64)},
    **{
        f"{n}.b{t.bits}": (t, getattr(operator, f"__{n}__")) for n in ("and", "or", "xor") for t in (U32, U64)
    },
    "inc.u32": (U32, lambda old, x: 0 if old >= x else old + 1),
    "dec.u32": (U32, lambda old, x: x if old == 0 or old > x else old - 1),
    **{f"exch.b{t.bits}": (t, lambda old, x: x) for t in (U32, U64)},
    **{f"cas.b{t.bits}": (t, lambda old, x, new: new if old == x else old) for t in (U16, U32, U64)},
    "add.f32": (F32, partial(rounded, "add", (), F32)),
    "add.f64": (F64, partial(rounded, "add", (), F64)),
    "add.noftz.f16": (F16, partial(rounded, "add", (), F16)),
    "add.noftz.f16x2": (F16X2, each_part(partial(rounded, "add", (), F16))),
}
# The instruction's state space, and where the cell really is.
PLACES = [(".global", "global"), (".shared", "shared"), ("", "global"), ("", "shared")]
ORDERS = ["", ".relaxed.gpu", ".release.cta", ".relaxed.sys"]


def instruction(opcode, order, space, place, operation):
    """Applies `operation` with `b` (and `c`) at `p`; `atom` leaves the old value in `old`."""
    kind = OPERATIONS[operation][0]
    address = f"__cvta_generic_to_{place}(p)" if space else "p"
    operands = "%0, " * (opcode == "atom") + "[%1], %2" + ", %3" * operation.startswith("cas")
    letter = constraint(kind)
    inputs = f'"l"({address}), "{letter}"(b)' + f', "{letter}"(c)' * operation.startswith("cas")
    text = f"{opcode}{order}{space}.{operation} {operands};"
    return f'asm volatile("{text}" : "+{letter}"(old) : {inputs} : "memory");'


def uses():
    for operation, opcode, (space, place) in product(OPERATIONS, ("atom", "red"), PLACES):
        if opcode == "atom" or not operation.startswith(("exch", "cas")):
            yield opcode, random.Random(operation + opcode + space).choice(ORDERS), space, place, operation


def on_own_cell(opcode, order, space, place, operation):
    kind, reference = OPERATIONS[operation]
    if operation == "add.f32" and place == "global":
        reference = partial(rounded, "add", {"ftz"}, F32)
    operands, c = (kind,) * (3 if operation.startswith("cas") else 2), c_type(kind)
    cell = "in_shared[threadIdx.x]" if place == "shared" else "in_global[i]"
    code = f"{c} old = 0, *p = ({c}*)&{cell}; *p = a; {instruction(opcode, order, space, place, operation)}"
    name = f"{opcode}{order}{space}.{operation} in {place} memory"
    yield Form(name, f"{code} d = *p;", kind, operands, reference)
    if opcode == "atom":
        yield Form(f"what {name} returns", f"{code} d = old;", kind, operands, lambda old, *_: old)


ALONE = Family(
    [form for use in uses() for form in on_own_cell(*use)],
    prelude="__device__ unsigned long long in_global[1024]; __shared__ unsigned long long in_shared[64];",
)


@seeded(2)
def test_arithmetic(device, seed):
    ALONE.check(seed, rows=100)


THREADS, CELLS = 80, 4


def colliding(place):
    blocks = []
    for number, (operation, (kind, _)) in enumerate(OPERATIONS.items()):
        c = c_type(kind)
        blocks.append(f"""{{
            {c} old = 0, *p = ({c}*)&cells[{number * CELLS} + choice];
            {c} b = from_bits<{c}>(x[{number * THREADS} + t]), c = b + 1;
            if (choice < {CELLS}) {instruction("atom", "", "." + place, place, operation)}
            x[{number * THREADS} + t] = to_bits(old);
        }}""")
    count = CELLS * len(OPERATIONS)
    return f"""{PRELUDE}
    __global__ void collide(bits* memory, bits* x, const int* choices) {{
        __shared__ bits near[{count}];
        bits* cells = {"near" if place == "shared" else "memory"};
        int t = threadIdx.x, choice = choices[t];
        for (int i = t; i < {count}; i += blockDim.x) cells[i] = memory[i];
        __syncthreads();
        {"".join(blocks)}
        __syncthreads();
        for (int i = t; i < {count}; i += blockDim.x) memory[i] = cells[i];
    }}"""


@pytest.mark.parametrize("place", ["global", "shared"])
@seeded(4)
def test_colliding_threads_take_turns(device, place, seed):
    """In any order of turns, each value that is written is the one that exactly one other thread reads."""
    rng = random.Random(seed)

    def draw(operation, kind):
        if kind in (F16, F32, F64):
            return kind.round(rng.uniform(1, 9))
        if kind == F16X2:
            return draw(operation, F16), draw(operation, F16)
        return rng.randrange(6) if operation.startswith(("cas", "inc", "dec")) else kind.draw(rng)

    def table(width):
        rows = [
            [kind.encode(draw(name, kind)) for _ in range(width)] for name, (kind, _) in OPERATIONS.items()
        ]
        return np.array(rows, np.uint64)

    def only(allowed):
        return (
            tuple(map(only, allowed))
            if isinstance(allowed, tuple)
            else allowed[0]
            if isinstance(allowed, list)
            else allowed
        )

    spread = rng.choice((1, CELLS, CELLS + 2))  # a choice past the cells sits the round out
    choices = np.array([rng.randrange(spread) for _ in range(THREADS)], np.int32)
    before, given = table(CELLS), table(THREADS)
    after, returned = before.copy(), given.copy()
    kl.RawKernel(colliding(place), "collide")(1, THREADS, (after, returned, choices))

    for (i, (name, (kind, reference))), cell in product(enumerate(OPERATIONS.items()), range(CELLS)):
        read, written = (
            Counter([kind.decode(int(after[i, cell]))]),
            Counter([kind.decode(int(before[i, cell]))]),
        )
        for t in np.flatnonzero(choices == cell):
            old, x = kind.decode(int(returned[i, t])), kind.decode(int(given[i, t]))
            new = reference(old, x, x + 1) if name.startswith("cas") else only(reference(old, x))
            read[old] += 1
            written[kind.decode(kind.encode(new))] += 1
        assert read == written, name
