import numpy as np
import pytest
from ml_dtypes import bfloat16

import kernellab as kl

RNG = np.random.default_rng(0)
WMMA = """#include <mma.h>
#include <cuda_bf16.h>
using namespace nvcuda::wmma;
__global__ void k(const STORED* a, const STORED* b, SUM* c) {
    __shared__ alignas(32) SUM staged[M * N];
    fragment<matrix_a, M, N, K, ITEM, A_ORDER> x;
    fragment<matrix_b, M, N, K, ITEM, B_ORDER> y;
    fragment<accumulator, M, N, K, SUM> sum;
    load_matrix_sync(x, a, 64);
    load_matrix_sync(y, b, 64);
    load_matrix_sync(sum, c, N, mem_row_major);
    for (int i = 0; i < sum.num_elements; i++) sum.x[i] += sum.x[i];
    if (threadIdx.x < LANES) mma_sync(sum, x, y, sum);
    store_matrix_sync(staged, sum, M, mem_col_major);
    __syncwarp();
    for (int i = threadIdx.x; i < M * N; i += 32) c[i] = staged[i % N * M + i / N];
}"""
NAMES = {"half": "f2", "__nv_bfloat16": bfloat16, "float": "f4", "double": "f8", "int": "i4"}
NAMES |= {"signed char": "i1", "unsigned char": "u1"}


def wmma(item, total, shape, orders, lanes=32):
    stored = "float" if "tf32" in item else item
    defines = dict(
        zip(("M", "N", "K", "A_ORDER", "B_ORDER"), (*shape, *(f"{o}_major" for o in orders)), strict=True)
    )
    defines |= {"ITEM": item, "STORED": stored, "SUM": total, "LANES": lanes}
    a, b = (RNG.integers(0 if "unsigned" in item else -4, 5, (64, 64)).astype(NAMES[stored]) for _ in "ab")
    return kl.RawKernel(WMMA, "k", defines=defines), a, b, RNG.integers(-9, 9, shape[:2]).astype(NAMES[total])


@pytest.mark.parametrize(
    ("item", "total", "shape", "orders"),
    [
        ("half", "float", (16, 16, 16), ("row", "col")),
        ("half", "half", (16, 16, 16), ("col", "row")),
        ("half", "float", (32, 8, 16), ("row", "row")),
        ("half", "half", (8, 32, 16), ("col", "col")),
        ("__nv_bfloat16", "float", (32, 8, 16), ("col", "col")),
        ("precision::tf32", "float", (16, 16, 8), ("row", "row")),
        ("signed char", "int", (32, 8, 16), ("row", "row")),
        ("unsigned char", "int", (16, 16, 16), ("col", "col")),
        ("double", "double", (8, 8, 4), ("row", "col")),
    ],
)
def test_wmma(device, item, total, shape, orders):
    (m, n, k), (kernel, a, b, c) = shape, wmma(item, total, shape, orders)
    x, y = (
        matrix.astype(float) if order == "row" else matrix.astype(float).T
        for matrix, order in zip((a, b), orders, strict=True)
    )
    trial = kernel.trial(1, 32, (a, b, c), expect={"c": x[:m, :k] @ y[:k, :n] + 2 * c}, rtol=0, atol=0)
    assert trial.status == "ok", trial.message


def test_wmma_is_checked():
    kernel, a, b, c = wmma("half", "float", (16, 16, 16), ("row", "col"))
    with pytest.raises(kl.KernelFault, match=r"read a\[960\].*a has 960 elements") as caught:
        kernel(1, 32, (a[:15], b, c))
    assert caught.value.line == 9
    with pytest.raises(kl.KernelFault, match="with 16 of its warp's 32 threads"):
        kernel(1, 16, (a, b, c))


# Each lane gathers its own elements by the rules in the PTX manual, so these hold the layout to that.
MMA = r"""#include <cuda_fp16.h>
#define LANE int g = threadIdx.x / 4, t = threadIdx.x % 4
#define WORD(p) "r"(*(const unsigned*)(p))
#define SUMS(kind) "+" kind(c[g * 8 + 2 * t]), "+" kind(c[g * 8 + 2 * t + 1]), \
    "+" kind(c[g * 8 + 64 + 2 * t]), "+" kind(c[g * 8 + 65 + 2 * t])
#define OPERANDS " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#define FRAGMENTS(K) WORD(a + g * K + t * K / 8), WORD(a + (g + 8) * K + t * K / 8), \
    WORD(a + g * K + t * K / 8 + K / 2), WORD(a + (g + 8) * K + t * K / 8 + K / 2), \
    WORD(b + g * K + t * K / 8), WORD(b + g * K + t * K / 8 + K / 2)
__global__ void halves(const half* a, const half* b, float* c) {
    LANE;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" OPERANDS : SUMS("f") : FRAGMENTS(16));
}
__global__ void floats(const float* a, const float* b, float* c) {
    LANE;
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" OPERANDS : SUMS("f") : FRAGMENTS(8));
}
__global__ void bytes(const signed char* a, const signed char* b, int* c) {
    LANE;
    asm("mma.sync.aligned.m16n8k32.row.col.satfinite.s32.s8.s8.s32" OPERANDS : SUMS("r") : FRAGMENTS(32));
}
__global__ void nibbles(const unsigned char* a, const unsigned char* b, int* c) {
    LANE;
    asm("mma.sync.aligned.m16n8k64.row.col.s32.u4.u4.s32" OPERANDS : SUMS("r") : FRAGMENTS(32));
}
__global__ void bits(const unsigned char* a, const unsigned char* b, int* c) {
    LANE;
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc" OPERANDS : SUMS("r") : FRAGMENTS(32));
}
__device__ unsigned shared(const void* p) { return __cvta_generic_to_shared(p); }
__global__ void pipeline(const half* a, const half* b, float* c, int b_bytes) {
    __shared__ alignas(16) half sa[16][16], sb[16][8];
    LANE, lane = threadIdx.x;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(shared(*sa + 8 * lane)), "l"(a + 8 * lane));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;"
                 :: "r"(shared(*sb + 4 * lane)), "l"(b + 4 * lane), "r"(max(0, min(8, b_bytes - 8 * lane))));
    asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    unsigned x[4], y[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(shared(&sa[lane % 16][lane / 16 * 8])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1]) : "r"(shared(sb[lane])));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" OPERANDS
        : SUMS("f") : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
}"""


@pytest.mark.parametrize(
    ("name", "dtype", "k", "bits"),
    [
        ("halves", "f2", 16, 0),
        ("floats", "f4", 8, 0),
        ("bytes", "i1", 32, 0),
        ("nibbles", "u1", 32, 4),
        ("bits", "u1", 32, 1),
    ],
)
def test_mma_has_the_documented_layout(device, name, dtype, k, bits):
    a, b = (RNG.integers(-128, 128, (rows, k)).astype(dtype) for rows in (16, 8))
    c = RNG.integers(-9, 9, (16, 8)).astype("f4" if "f" in dtype else "i4")
    x, y = ((m[..., None] >> np.arange(0, 8, bits)) % (1 << bits) if bits else m for m in (a, b))
    expected = x.reshape(16, -1).astype(float) @ y.reshape(8, -1).T + c
    kl.RawModule(code=MMA).get_function(name)(1, 32, (a, b, c))
    assert (c == expected).all()


def test_cp_async_and_ldmatrix_feed_mma(device):
    a, b = RNG.integers(-9, 9, (16, 16)).astype("f2"), RNG.integers(-9, 9, 101).astype("f2")
    expected = a.astype(float) @ np.pad(b, (0, 27)).reshape(16, 8)
    kernel = kl.RawModule(code=MMA).get_function("pipeline")
    trial = kernel.trial(1, 32, (a, b, np.zeros((16, 8), "f4"), b.nbytes), expect={"c": expected})
    assert trial.status == "ok", trial.message


@pytest.mark.parametrize(("newest", "status"), [(0, "ok"), (1, "ok"), (2, "race")])
def test_a_copy_lands_only_when_its_group_is_waited_for(newest, status):
    code = """#include <cuda_pipeline.h>
    __global__ void k(const int* x, int* y) {
        __shared__ int s[300][32];
        int t = threadIdx.x;
        for (int i = 0; i < 300; i++) {
            __pipeline_memcpy_async(&s[i][t], x + t, 4);
            __pipeline_commit();
        }
        __pipeline_wait_prior(NEWEST);
        __syncthreads();
        y[t] = s[298][31 - t] + s[0][t];
    }"""
    x = np.arange(32, dtype=np.int32)
    trial = kl.RawKernel(code, "k", defines={"NEWEST": newest}).trial(
        1, 32, (x, 0 * x), expect={"y": 31 + 0 * x}
    )
    assert trial.status == status
    assert ("copy on line 6 may not have landed" in trial.message) == (status == "race")
