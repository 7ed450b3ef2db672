"""Shuffles, votes, matches and reductions, in warps that are split into teams and scattered over branches."""

import operator
import random
from functools import reduce

import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.values import S32, U32

THREADS = 8 * 32 - 5
THREAD = np.dtype([(name, np.uint32) for name in ("mask", "a", "b", "c", "path", "delay", "leaves")])


def source_lane(mode, lane, b, c):
    """The lane that a shuffle reads, or None if that is out of range."""
    b, clamp, segment = b % 32, c % 32, c >> 8 & 31
    last = lane & segment | clamp & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[mode]
    return source if (source >= last if mode == "up" else source <= last) else None


def mask_of(lanes):
    return sum(1 << lane for lane in lanes)


def shuffle(mode):
    def reference(team, lane, b, c):
        source = source_lane(mode, lane, b, c)
        return (team[lane], 0) if source is None else (team.get(source), 1)

    return reference


def vote(decide, negated):
    return lambda team, *_: (0, decide([value % 2 != negated for value in team.values()]))


def ballot(negated):
    return lambda team, *_: (mask_of(lane for lane, value in team.items() if value % 2 != negated), 0)


def match_any(team, lane, *_):
    return mask_of(other for other, value in team.items() if value == team[lane]), 0


def match_all(team, *_):
    return (mask_of(team), 1) if len(set(team.values())) == 1 else (0, 0)


def reduction(kind, function):
    return lambda team, *_: (U32.encode(reduce(function, map(kind.decode, team.values()))), 0)


# Each reference takes the values of the team's live lanes, and gives the register %0 and the predicate p.
# `odd` is the lowest bit of the value, and `wide` has the value in its upper word alone.
COLLECTIVES = {
    **{f"shfl.sync.{m}.b32 %0|p, %2, %3, %4, %5": shuffle(m) for m in ("up", "down", "bfly", "idx")},
    **{
        f"vote.sync.{name}.pred p, {'!' * negated}odd, %5": vote(decide, negated)
        for name, decide in {"all": all, "any": any, "uni": lambda votes: len(set(votes)) == 1}.items()
        for negated in (0, 1)
    },
    **{f"vote.sync.ballot.b32 %0, {'!' * negated}odd, %5": ballot(negated) for negated in (0, 1)},
    "match.any.sync.b32 %0, %2, %5": match_any,
    "match.any.sync.b64 %0, wide, %5": match_any,
    "match.all.sync.b32 %0|p, %2, %5": match_all,
    "match.all.sync.b64 %0|p, wide, %5": match_all,
    **{
        f"redux.sync.{f.__name__}.{kind} %0, %2, %5": reduction(kind, f)
        for f in (operator.add, min, max)
        for kind in (U32, S32)
    },
    **{
        f"redux.sync.{n}.b32 %0, %2, %5": reduction(U32, getattr(operator, f"__{n}__"))
        for n in ("and", "or", "xor")
    },
}

SETUP = (
    ".reg .pred p, odd; .reg .b32 bit; .reg .b64 wide; mov.pred p, 0; mov.b32 %0, 0;"
    "and.b32 bit, %2, 1; setp.ne.u32 odd, bit, 0; mov.b64 wide, {7, %2};"
)
# The comment with the path's number keeps the compiler from merging the branches.
STEPS = "".join(
    rf"""asm volatile("{{ {SETUP} {text}; selp.u32 %1, 1, 0, p; }} /* " #path " */"
    : "=r"(d), "=r"(p) : "r"(a), "r"(me.b), "r"(me.c), "r"(me.mask));
    out[{2 * i}] = d; out[{2 * i + 1}] = p;"""
    for i, text in enumerate(COLLECTIVES)
).replace("\n", " ")
CODE = f"""
struct Thread {{ unsigned mask, a, b, c, path, delay, leaves; }};
#define STEPS(path) {{ unsigned d, p; {STEPS} }}
__device__ __noinline__ void elsewhere(Thread me, unsigned a, unsigned* out) STEPS(2)
__global__ void collectives(const Thread* threads, unsigned* out) {{
    Thread me = threads[threadIdx.x];
    out += threadIdx.x * {2 * len(COLLECTIVES)};
    unsigned a = me.a;
    #pragma unroll 1
    for (unsigned i = 0; i < me.delay; i++) a = a * 3 + 1;
    if (me.path == 0) {{
        if (me.leaves) return;
        STEPS(0)
    }} else if (__builtin_expect(me.path == 1, 0)) {{
        if (me.leaves) return;
        STEPS(1)
    }} else if (!me.leaves) {{
        elsewhere(me, a, out);
    }}
}}"""


def arrange(rng, split, scattered):
    """The threads, and the value that each holds once its delay is over."""
    threads, values = np.zeros(THREADS, THREAD), []
    for first in range(0, THREADS, 32):
        warp = threads[first : first + 32]
        teams = [rng.randrange(rng.choice((2, 5)) if split else 1) for _ in warp]
        pool = [U32.draw(rng) for _ in range(rng.choice((1, 2, 3, 32)))]
        uniform = rng.randrange(40), (32 - rng.choice((1, 2, 4, 8, 16, 32))) << 8 | rng.choice((0, 31))
        varied = rng.random() < 0.5
        for lane, team in enumerate(teams):
            values.append(a := rng.choice(pool))
            delay = rng.randrange(4)
            for _ in range(delay):
                a = (a - 1) * pow(3, -1, 2**32) % 2**32
            b, c = (rng.randrange(64), rng.getrandbits(13)) if varied else uniform
            mask = mask_of(other for other in range(len(warp)) if teams[other] == team)
            path = rng.randrange(3) if scattered else team % 3
            warp[lane] = mask, a, b, c, path, delay, split and rng.random() < 0.1
    return threads, values


@pytest.mark.parametrize("scattered", [False, True], ids=["together", "scattered"])
@pytest.mark.parametrize("split", [False, True], ids=["whole", "teams"])
@seeded(6)
def test_collectives(device, split, scattered, seed):
    threads, values = arrange(random.Random(seed), split, scattered)
    out = np.zeros((THREADS, len(COLLECTIVES), 2), np.uint32)
    kl.RawKernel(CODE, "collectives")(1, THREADS, (threads, out))

    for t, (mask, _, b, c, _, _, leaves) in enumerate(threads.tolist()):
        first, lane = t - t % 32, t % 32
        team = {i: values[first + i] for i in range(32) if mask >> i & 1 and not threads["leaves"][first + i]}
        for (text, reference), (d, p) in zip(COLLECTIVES.items(), out[t].tolist(), strict=True):
            wanted = (0, 0) if leaves else reference(team, lane, b, c)
            if wanted[0] is not None:  # a shuffle from outside the team is undefined
                assert (d, p) == wanted, f"{text} in lane {lane} of {team}, with b={b} and c={c:#x}"


@seeded(4)
def test_special_registers_and_counting_barriers(device, seed):
    rng = np.random.default_rng(seed)
    block, grid = tuple(rng.integers(1, (12, 8, 5)).tolist()), tuple(rng.integers(1, 4, 3).tolist())
    names = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
    names += ["laneid", *(f"lanemask_{relation}" for relation in ("eq", "lt", "le", "gt", "ge"))]
    reads = "".join(f'asm("mov.u32 %0, %%{name};" : "=r"(out[{i}]));' for i, name in enumerate(names))
    code = f"""__global__ void whoami(const bool* votes, unsigned* out) {{
        int i = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        i = ((i * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out += 21 * i;
        {reads}
        out[18] = __syncthreads_count(votes[i]);
        out[19] = __syncthreads_and(votes[i]) != 0;
        out[20] = __syncthreads_or(votes[i]) != 0;
    }}"""
    blocks, threads = np.prod(grid), np.prod(block)
    votes = rng.random((blocks, threads)) < rng.choice((0, 0.02, 0.5, 0.98, 1), (blocks, 1))
    out = np.zeros((blocks, threads, 21), np.uint32)
    kl.RawKernel(code, "whoami")(grid, block, (votes, out))

    for b, t in np.ndindex(blocks, threads):
        bit = 1 << t % 32
        places = *np.unravel_index(t, block, order="F"), *block, *np.unravel_index(b, grid, order="F"), *grid
        masks = map(U32.encode, (bit, bit - 1, 2 * bit - 1, -2 * bit, -bit))
        assert out[b, t].tolist() == [*places, t % 32, *masks, votes[b].sum(), votes[b].all(), votes[b].any()]
