"""Loads and stores of every width in every space, under each pattern of addresses, against NumPy's views."""

import functools

import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.effort import seeded

THREADS, BYTES = 64, 1024
NUMPY = {"b": "u", "u": "u", "s": "i", "f": "u"}
TYPES = ("u8", "s8", "b16", "s16", "u32", "s32", "f32", "b64", "s64", "f64")
# Type, vector length and register width. A register wider than the type is extended or cut.
ACCESSES = [
    (kind, count, register)
    for kind in TYPES
    for count in (1, 2, 4)
    for register in (16, 32, 64)
    if count * int(kind[1:]) <= 128
    if register == max(int(kind[1:]), 16) or (register > int(kind[1:]) and kind[0] in "us" and count < 4)
]
# The modifiers of a load, those of a store, and the memory that a thread uses.
SPACES = {
    "global": (".global", ".global", "far"),
    "shared": (".shared", ".shared", "near"),
    "local": (".local", ".local", "own"),
    "generic": ("", "", "(t % 3 == 0 ? far : t % 3 == 1 ? near : own)"),
    "constant": (".const", None, "fixed"),
    "read-only": (".global.nc.L2::128B", None, "data"),
    "volatile": (".volatile.shared", ".volatile.shared", "near"),
    "streaming": (".global.cs", ".global.wt", "far"),
    "ordered": (".acquire.gpu", ".release.gpu", "far"),
}
CONVERSIONS = {"shared": "shared", "local": "local", "const": "constant", "global": "global"}


def access(opcode, modifiers, kind, count, register):
    """One instruction, which moves `v` from or to this thread's slot, by way of a negative offset."""
    size = count * int(kind[1:]) // 8
    space = next((name for word, name in CONVERSIONS.items() if word in modifiers), None)
    address = f"__cvta_generic_to_{space}(base)" if space else "(size_t)base"
    values = ", ".join(f"%{i}" for i in range(count))
    values, vector = (f"{{{values}}}", f".v{count}") if count > 1 else (values, "")
    operands = f"{values}, [%{count}+-16]" if opcode == "ld" else f"[%{count}+-16], {values}"
    c, letter = {16: ("short", "h"), 32: ("int", "r"), 64: ("long long", "l")}[register]
    outputs = ", ".join(f'"+{letter}"(v[{i}])' for i in range(count))
    return f"""unsigned {c} v[{count}];
        for (int i = 0; i < {count}; i++) v[i] = mine[i];
        if (slot >= 0) asm volatile("{opcode}{modifiers}{vector}.{kind} {operands};"
            : {outputs} : "l"({address} + slot * {size} + 16) : "memory");"""


@functools.cache
def module(space):
    load, store, memory = SPACES[space]
    loads = "".join(
        f"{{ {access('ld', load, *a)}"
        f" for (int i = 0; i < {a[1]}; i++) out[({n} * {THREADS} + t) * 4 + i] = v[i]; }}"
        for n, a in enumerate(ACCESSES)
    )
    stores = "".join(
        f"{{ {access('st', store, *a)}"
        f" collect(base, out + {n * BYTES // 8}, slot, {a[1] * int(a[0][1:]) // 8}); }}"
        for n, a in enumerate(ACCESSES)
        if store is not None
    )
    return kl.RawModule(f"""
    typedef unsigned long long u64;
    const int WORDS = {BYTES // 8};
    __device__ __align__(16) u64 far[WORDS];
    __constant__ __align__(16) u64 fixed[WORDS];
    __shared__ __align__(16) u64 near[WORDS];
    #define START(value) \\
        int t = threadIdx.x, slot = slots[t]; \\
        const u64* mine = values + 4 * t; \\
        __align__(16) u64 own[WORDS]; \\
        _Pragma("unroll 1") for (int i = 0; i < WORDS; i++) own[i] = value; \\
        for (int i = t; i < WORDS; i += {THREADS}) far[i] = near[i] = value; \\
        u64* base = (u64*){memory}; \\
        __syncthreads();

    // Moves what was stored to `out`, with whatever strayed into the words around it.
    __device__ __noinline__ void collect(u64* base, u64* out, int slot, int size) {{
        int word = max(slot, 0) * size / 8, first = max(word - 2, 0), last = min(word + 4, WORDS);
        __syncthreads();
        for (int i = first; i < last; i++) atomicOr(out + i, base[i]);
        __syncthreads();
        for (int i = first; i < last; i++) base[i] = 0;
        __syncthreads();
    }}
    __global__ void loads(const u64* data, const int* slots, const u64* values, u64* out) {{
        START(data[i]) {loads}
    }}
    __global__ void stores(const u64* data, const int* slots, const u64* values, u64* out) {{
        START(0) {stores}
    }}
    """)


def patterns(rng):
    """Each thread's slot, or -1 if it takes no part."""
    straight = np.arange(THREADS)
    for slots in (straight, straight[::-1], np.roll(straight, 1), rng.permutation(THREADS)):
        yield slots
        yield np.where(rng.random(THREADS) < 0.6, slots, -1)
    yield np.where(straight < rng.integers(THREADS), straight, -1)


def types_of(kind, register):
    return np.dtype(f"{NUMPY[kind[0]]}{int(kind[1:]) // 8}"), np.dtype(f"u{register // 8}")


@pytest.mark.parametrize("space", SPACES)
@seeded(1)
def test_loads(device, space, seed):
    rng = np.random.default_rng(seed)
    data, held = (rng.integers(0, 2**64, shape, np.uint64) for shape in (BYTES // 8, (THREADS, 4)))
    if space == "constant":
        module(space).globals["fixed"] = data
    for slots in (
        *patterns(rng),
        np.full(THREADS, 5),
        np.arange(THREADS) // 4,
        rng.integers(0, THREADS, THREADS),
    ):
        out = np.zeros((len(ACCESSES), THREADS, 4), np.uint64)
        module(space).get_function("loads")(1, THREADS, (data, slots.astype(np.int32), held, out))
        for (kind, count, register), got in zip(ACCESSES, out, strict=True):
            stored, loaded = types_of(kind, register)
            values = data.view(stored).reshape(-1, count)[slots].astype(loaded)
            wanted = np.where(slots[:, None] >= 0, values, held[:, :count].astype(loaded))
            assert np.array_equal(got[:, :count], wanted), f"{count} × {kind} to {register} bits, at {slots}"


@pytest.mark.parametrize("space", [name for name, (_, store, _) in SPACES.items() if store is not None])
@seeded(1)
def test_stores(device, space, seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 2**64, (THREADS, 4), np.uint64)
    for slots in patterns(rng):
        out = np.zeros((len(ACCESSES), BYTES // 8), np.uint64)
        module(space).get_function("stores")(1, THREADS, (values.copy(), slots.astype(np.int32), values, out))
        for (kind, count, register), got in zip(ACCESSES, out, strict=True):
            wanted = np.zeros_like(got).view(types_of(kind, register)[0]).reshape(-1, count)
            wanted[slots[slots >= 0]] = values[slots >= 0, :count]
            assert got.tobytes() == wanted.tobytes(), f"{count} × {kind} from {register} bits, at {slots}"


@pytest.mark.parametrize(("cache", "size"), [("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)])
@seeded(2)
def test_asynchronous_copies_fill_with_zeros(device, cache, size, seed):
    copy = f"cp.async.{cache}.shared.global [%0], [%1], {size}"
    code = f"""typedef unsigned char u8;
    __global__ void copy(const u8* data, const int* slots, const int* lengths, u8* out) {{
        __shared__ __align__(16) u8 tile[3][{THREADS}][{size}];
        int t = threadIdx.x;
        for (int i = 0; i < 3 * {size}; i++) tile[i / {size}][t][i % {size}] = 255;
        auto to = [&](int i) {{ return (unsigned)__cvta_generic_to_shared(tile[i][t]); }};
        size_t from = __cvta_generic_to_global(data + slots[t] * {size});
        asm volatile("{copy};" :: "r"(to(0)), "l"(from) : "memory");
        asm volatile("{copy}, %2;" :: "r"(to(1)), "l"(from), "r"(lengths[t]) : "memory");
        asm volatile("{{ .reg .pred p; setp.eq.u32 p, %2, 0; {copy}, p; }}"
                     :: "r"(to(2)), "l"(from), "r"(t % 3) : "memory");
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        for (int i = t; i < sizeof tile; i += {THREADS}) out[i] = ((u8*)tile)[i];
    }}"""
    rng = np.random.default_rng(seed)
    data = rng.integers(1, 255, (THREADS, size), np.uint8)
    slots, lengths = (rng.integers(0, end, THREADS, np.int32) for end in (THREADS, size + 1))
    out = np.zeros((3, THREADS, size), np.uint8)
    kl.RawKernel(code, "copy")(1, THREADS, (data, slots, lengths, out))
    kept = True, np.arange(size) < lengths[:, None], np.arange(THREADS)[:, None] % 3 != 0
    np.testing.assert_array_equal(out, [data[slots] * each for each in kept])
