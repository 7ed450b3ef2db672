"""Tensor-core instructions against NumPy's products, with fragments laid out as the PTX ISA says.

The operands are small whole numbers, so that every order of summing gives the same result.
"""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.effort import seeded, some

LANE = np.arange(32)[:, None]
GROUP, MEMBER = LANE // 4, LANE % 4
REALS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
}


def width(kind):
    return 32 if kind == "tf32" else int(kind.lstrip("bfsu"))


def matrix(rng, kind, shape):
    if kind in REALS or kind == "s32":
        return rng.integers(-6, 7, shape) if kind != "s32" else rng.integers(-(2**30), 2**30, shape)
    return rng.integers(0, 2 ** width(kind), shape) - (kind[0] == "s") * 2 ** (width(kind) - 1)


def as_bytes(values, kind):
    """The rows of `values`, packed from the lowest bit up."""
    if kind in REALS:
        return np.ascontiguousarray(values.astype(REALS[kind])).view(np.uint8)
    bits = values[..., None] >> np.arange(width(kind)) & 1
    return np.packbits(bits.reshape(len(values), -1).astype(np.uint8), axis=1, bitorder="little")


def accumulated(opcode, a, b, c):
    total = c + ((a[..., None] ^ b).sum(-2) if "xor" in opcode else a @ b)
    return total.clip(-(2**31), 2**31 - 1) if "satfinite" in opcode else total


def mma_spellings():
    """(shape, layouts, modifier, types of D, A, B and C, suffix)"""
    for k in (8, 16):
        for c, a in (("f16", "f16"), ("f32", "f16"), ("f32", "bf16")):
            yield (16, 8, k), "row.col", "", (c, a, a, c), ""
        yield (16, 8, k // 2), "row.col", "", ("f32", "tf32", "tf32", "f32"), ""
    yield (8, 8, 4), "row.col", "", ("f64",) * 4, ""
    for a, b, (d, c) in product(
        ("row", "col"), ("row", "col"), (("f16", "f16"), ("f32", "f16"), ("f32", "f32"))
    ):
        yield (8, 8, 4), f"{a}.{b}", "", (d, "f16", "f16", c), ""
    for m, depth in ((8, 128), (16, 128), (16, 256)):
        for bits, a, b, modifier in product((8, 4), "su", "su", ("", ".satfinite")):
            if not modifier or a == b == "u":
                yield (
                    (m, 8, depth // bits),
                    "row.col",
                    modifier,
                    ("s32", f"{a}{bits}", f"{b}{bits}", "s32"),
                    "",
                )
        for operation in ("xor", "and"):
            yield (m, 8, depth), "row.col", "", ("s32", "b1", "b1", "s32"), f".{operation}.popc"


def places(role, shape, layouts, kind, operand_kind):
    """The index (product, row, column) of each element that each lane holds."""
    m, _, k = shape
    if shape == (8, 8, 4) and operand_kind == "f16":  # four products, each by two quads of lanes
        which, upper, i = GROUP % 4, LANE // 16 * 4, np.arange(4 if role in "ab" else 8)
        if role == "a":
            return (which, MEMBER + upper, i) if layouts.startswith("row") else (which, i + upper, MEMBER)
        if role == "b":
            return (which, MEMBER, i + upper) if layouts.endswith("row") else (which, i, MEMBER + upper)
        if kind == "f16":
            return which, MEMBER + upper, i
        return which, (LANE & 1) + (i & 2) + upper, (i & 4) + (LANE & 2) + (i & 1)
    if role in "cd":
        i = np.arange(m // 4)
        return 0, GROUP + i // 2 * 8, MEMBER * 2 + i % 2
    packed = max(32 // width(kind), 1)
    register, i = np.divmod(np.arange((m if role == "a" else 8) * k // 32), packed)
    if role == "a":
        return 0, GROUP + register % 2 * 8, MEMBER * packed + i + register // 2 * 4 * packed
    return 0, MEMBER * packed + i + register * 4 * packed, GROUP


class Mma:
    def __init__(self, shape, layouts, modifier, kinds, suffix):
        self.shape, self.kinds = shape, dict(zip("dabc", kinds, strict=True))
        self.opcode = (
            "mma.sync.aligned.m{}n{}k{}.".format(*shape) + f"{layouts}{modifier}.{'.'.join(kinds)}{suffix}"
        )
        self.places = {
            role: places(role, shape, layouts, kind, kinds[1]) for role, kind in self.kinds.items()
        }

    def code(self):
        """Runs on `lane`, which has 32 bytes for each of D, A, B and C."""
        groups, operands = [], []
        for i, (role, kind) in enumerate(self.kinds.items()):
            c, letter = {"f64": ("double", "d"), "f32": ("float", "f")}.get(kind, ("unsigned", "r"))
            count = np.broadcast(*self.places[role]).shape[1] * width(kind) // max(width(kind), 32)
            groups.append("{" + ", ".join(f"%{len(operands) + j}" for j in range(count)) + "}")
            operands += [f'"{"+" * (i == 0)}{letter}"((({c}*)lane[{i}])[{j}])' for j in range(count)]
        results = groups[0].count("%")
        outputs, inputs = ", ".join(operands[:results]), ", ".join(operands[results:])
        return f'asm("{self.opcode} {", ".join(groups)};" : {outputs} : {inputs});'

    def example(self, rng):
        m, n, k = self.shape
        a, b, c = (
            matrix(rng, self.kinds[role], (4, *size))
            for role, size in zip("abc", ((m, k), (k, n), (m, n)), strict=True)
        )
        if "satfinite" in self.opcode:
            c = 2**31 - 1 - rng.integers(0, 2 * (a @ b).mean(), c.shape)
        d = np.stack([accumulated(self.opcode, *each) for each in zip(a, b, c, strict=True)])
        lanes = np.zeros((32, 4, 32), np.uint8)
        for i, (role, values) in enumerate(zip("dabc", (d, a, b, c), strict=True)):
            fragment = as_bytes(values[self.places[role]], self.kinds[role])
            lanes[:, i, : fragment.shape[1]] = fragment
        return lanes


MMAS = [Mma(*spelling) for spelling in mma_spellings()]


@seeded(3)
def test_mma(device, seed):
    body = "".join(
        f"{{ auto lane = all[{i * 32} + threadIdx.x]; {mma.code()} }}\n" for i, mma in enumerate(MMAS)
    )
    code = f"__global__ void products(unsigned char* x) {{ auto all = (char (*)[4][32])x; {body} }}"
    rng = np.random.default_rng(seed)
    wanted = np.stack([mma.example(rng) for mma in MMAS])
    got = wanted.copy()
    got[:, :, 0] = 0
    kl.RawKernel(code, "products")(1, 32, (got,))
    assert [mma.opcode for mma, x, y in zip(MMAS, got, wanted, strict=True) if not np.array_equal(x, y)] == []


C_TYPES = {
    "f16": "half",
    "bf16": "__nv_bfloat16",
    "tf32": "precision::tf32",
    "f32": "float",
    "f64": "double",
    "s8": "signed char",
    "u8": "unsigned char",
    "s32": "int",
    **{kind: f"experimental::precision::{kind}" for kind in ("s4", "u4", "b1")},
}
WMMA = """
#include <mma.h>
using namespace nvcuda::wmma;
template <class Fragment> using Stored = typename Fragment::storage_element_type;
const int TILE = 4096;
__shared__ __align__(32) char near[4 * TILE];

template <int M, int N, int K, class In, class Sum, class LayoutA, class LayoutB>
__device__ void multiply(char* far, bool shared, layout_t in, layout_t out,
                         int lda, int ldb, int ldc, int ldd) {
    char* tiles = shared ? near : far;
    if (shared) for (int i = threadIdx.x; i < TILE / 4; i += 32) ((int4*)near)[i] = ((int4*)far)[i];
    __syncwarp();
    fragment<matrix_a, M, N, K, In, LayoutA> a;
    fragment<matrix_b, M, N, K, In, LayoutB> b;
    fragment<accumulator, M, N, K, Sum> c;
    load_matrix_sync(a, (Stored<decltype(a)>*)tiles, lda);
    load_matrix_sync(b, (Stored<decltype(b)>*)(tiles + TILE), ldb);
    load_matrix_sync(c, (Sum*)(tiles + 2 * TILE), ldc, in);
    if constexpr (K == 128) bmma_sync(c, a, b, c);
    else mma_sync(c, a, b, c);
    for (int i = 0; i < c.num_elements; i++) c.x[i] += (Sum)1;
    store_matrix_sync((Sum*)(tiles + 3 * TILE), c, ldd, out);
    __syncwarp();
    if (shared) for (int i = threadIdx.x; i < TILE / 4; i += 32) ((int4*)far)[i] = ((int4*)near)[i];
}
"""


def wmma_uses():
    """(shape, operand type, accumulator type, layouts of A, B, C and D, whether in shared memory)"""
    pairs = (("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32"))
    kinds = [(shape, *pair) for shape in ((16, 16, 16), (32, 8, 16), (8, 32, 16)) for pair in pairs]
    kinds += [((16, 16, 8), "tf32", "f32"), ((8, 8, 4), "f64", "f64")]
    kinds += [((8, 8, 32), "s4", "s32"), ((8, 8, 32), "u4", "s32"), ((8, 8, 128), "b1", "s32")]
    rng = np.random.default_rng(0)
    for shape, operand, total in kinds:
        layouts = [("row", "col")] if width(operand) < 8 else list(product(("row", "col"), repeat=2))
        for pair in some(rng.permutation(layouts).tolist(), 1):
            yield shape, operand, total, (*pair, *rng.choice(("row", "col"), 2)), bool(rng.integers(2))


def tile(values, kind, layout):
    """A matrix in memory, with 32 bytes after each row or column, and its leading dimension."""
    rows = np.pad(as_bytes(values if layout == "row" else values.T, kind), ((0, 0), (0, 32)))
    if rows.shape[1] % 16:
        rows = np.pad(rows, ((0, 0), (0, 8)))
    return np.pad(rows.ravel(), (0, 4096 - rows.size)), rows.shape[1] * 8 // width(kind)


@seeded(2)
def test_wmma(device, seed):
    rng, uses, wanted, calls = np.random.default_rng(seed), list(wmma_uses()), [], []
    for i, ((m, n, k), operand, total, layouts, shared) in enumerate(uses):
        a, b, c = matrix(rng, operand, (m, k)), matrix(rng, operand, (k, n)), matrix(rng, total, (m, n))
        d = accumulated("xor" if operand == "b1" else "", a, b, c) + 1
        tiles, strides = zip(*map(tile, (a, b, c, d), (operand, operand, total, total), layouts), strict=True)
        wanted.append(tiles)
        names = [f"{layout}_major" for layout in layouts]
        types = f"{m}, {n}, {k}, {C_TYPES[operand]}, {C_TYPES[total]}, {names[0]}, {names[1]}"
        arguments = f"(char*)all + {i} * 4 * TILE, {int(shared)}, mem_{names[2]}, mem_{names[3]}"
        calls.append(f"multiply<{types}>({arguments}, {', '.join(map(str, strides))});")
    code = f"{WMMA} __global__ void products(unsigned char* all) {{ {' '.join(calls)} }}"
    got = np.array(wanted)
    got[:, 3] = 0
    kl.RawKernel(code, "products", ("--std=c++17",))(1, 32, (got,))
    assert [use for use, x, y in zip(uses, got, wanted, strict=True) if not np.array_equal(x, y)] == []


@pytest.mark.parametrize("transposed", [False, True])
@seeded(3)
def test_ldmatrix_and_movmatrix(device, transposed, seed):
    load = "ldmatrix.sync.aligned.m8n8.x{}" + ".trans" * transposed + "{}.b16"
    code = f"""__global__ void load(const unsigned short* data, const int* rows, unsigned* out) {{
        __shared__ __align__(16) unsigned short tile[64][8];
        for (int i = threadIdx.x; i < 512; i += 32) tile[i / 8][i % 8] = data[i];
        __syncthreads();
        void* generic = tile[rows[threadIdx.x]];
        unsigned row = __cvta_generic_to_shared(generic), *r = out + 8 * threadIdx.x;
        asm volatile("{load.format(4, ".shared")} {{%0, %1, %2, %3}}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(row));
        asm volatile("{load.format(2, "")} {{%0, %1}}, [%2];" : "=r"(r[4]), "=r"(r[5]) : "l"(generic));
        asm volatile("{load.format(1, ".shared")} {{%0}}, [%1];" : "=r"(r[6]) : "r"(row));
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[7]) : "r"(r[6]));
    }}"""
    rng = np.random.default_rng(seed)
    data, rows = rng.integers(0, 2**16, (64, 8), np.uint16), rng.integers(0, 64, 32, np.int32)
    out = np.zeros((32, 8), np.uint32)
    kl.RawKernel(code, "load")(1, 32, (data, rows, out))
    four = [each.T if transposed else each for each in data[rows].reshape(4, 8, 8)]
    wanted = np.stack([each.reshape(32, 2) for each in (*four, *four[:2], four[0], four[0].T)], axis=1)
    np.testing.assert_array_equal(out.view(np.uint16).reshape(32, 8, 2), wanted)
