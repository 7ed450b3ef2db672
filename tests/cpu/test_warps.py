"""Threads that work together. Each of these kernels is correct, so a trial must also find nothing wrong."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import kernellab as kl

T = np.arange(64)
LANE = T % 32
GROUPS = """#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
namespace cg = cooperative_groups;
"""


def passes(kernel, grid, block, args, **expect):
    trial = kernel.trial(grid, block, args, expect=expect)
    assert trial.status == "ok", trial.message


def kernel_of(body, before=""):
    return kl.RawKernel(
        f"{before}\n__global__ void k(int* y) {{ int t = threadIdx.x, lane = t % 32; {body} }}", "k"
    )


WARP_CASES = {
    "up": ("y[t] = __shfl_up_sync(~0u, t, 3, 16);", np.where(T % 16 < 3, T, T - 3)),
    "down": ("y[t] = __shfl_down_sync(~0u, t, 5, 8);", np.where(T % 8 < 3, T + 5, T)),
    "xor": ("y[t] = __shfl_xor_sync(~0u, t * 0.5, 9) * 2;", T ^ 9),
    "index": ("y[t] = __shfl_sync(~0u, t, -1 - t, 4);", T ^ 3),
    "ballot": ("y[t] = __ballot_sync(~0u, t % 32 < 3 + t / 32);", np.where(T < 32, 7, 15)),
    "votes": (
        "y[t] = __all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t == 40) + 4 * __uni_sync(~0u, t > 62);",
        np.where(T < 32, 5, 2),
    ),
    "match": ("y[t] = __match_any_sync(~0u, (long long)(lane / 2) << 40) >> (lane & ~1);", 3 + 0 * T),
    "match all": ("int same; y[t] = __match_all_sync(~0u, t < 40, &same); y[t] += 3 * same;", 2 * (T < 32)),
    "redux": (
        "unsigned m = 0xffu << lane / 8 * 8; y[t] = __reduce_add_sync(m, t) + __reduce_min_sync(m, -t);",
        T // 8 * 56 + 21,
    ),
    "active": ("if (lane < 5) y[t] = __activemask();", 31 * (LANE < 5)),
    "across branches": (
        "if (t & 1) y[t] = 2 * __shfl_xor_sync(~0u, t + 100, 1);"
        "else y[t] = -__shfl_sync(~0u, t * t, lane + 1);",
        np.where(T & 1, 2 * (T - 1) ** 2, -(T + 101)),
    ),
    "twice across branches": (
        """int v = t;
        if (lane < 16) { v = __shfl_xor_sync(~0u, v, 16); v = __shfl_xor_sync(0xffff, v * 3, 1); y[t] = v; }
        else asm volatile("shfl.sync.bfly.b32 %0, %1, 16, 31, -1; // other" : "=r"(y[t]) : "r"(v));""",
        np.where(LANE < 16, 3 * (T ^ 17), T ^ 16),
    ),
    "after a cold branch": (
        "int v = t; if (__builtin_expect(t % 7 == 0, 0)) v = y[t] + 1; y[t] = __reduce_add_sync(~0u, v > 1);",
        np.where(T < 32, 26, 27),
    ),
    "some have returned": ("if (lane >= 8) return; y[t] = __popc(__ballot_sync(~0u, 1));", 8 * (LANE < 8)),
    "syncwarp across branches": (
        """__shared__ int s[64];
        if (t & 1) { s[t] = t; __syncwarp(); y[t] = s[t - 1]; }
        else { s[t] = -t; __syncwarp(); y[t] = 2 * s[t + 1]; }""",
        np.where(T & 1, 1 - T, 2 * T + 2),
    ),
    "barrier votes": (
        "y[t] = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_and(t < 63)"
        "+ 1000 * __syncthreads_or(t == 63);",
        1022 + 0 * T,
    ),
    "named barriers": (
        """__shared__ int s[32];
        if (t >= 32) { s[lane] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
        else { asm volatile("bar.sync 1, 64;" ::: "memory"); y[t] = s[31 - t]; }""",
        np.where(T < 32, 63 - T, 0),
    ),
    "waiting for a later lane": (
        """__shared__ volatile int turn;
        if (t == 0) turn = 63;
        __syncthreads();
        while (turn != t);
        y[t] = t == 63 ? 0 : y[t + 1] + 1;
        __threadfence_block();
        turn = t - 1;""",
        63 - T,
    ),
}


@pytest.fixture(scope="module")
def warp_module():
    bodies = (body for body, _ in WARP_CASES.values())
    kernels = (
        f"__global__ void k{n}(int* y) {{ int t = threadIdx.x, lane = t % 32; {b}\n}}"
        for n, b in enumerate(bodies)
    )
    return "\n".join(kernels)


@pytest.mark.parametrize("case", WARP_CASES)
def test_warp_instructions(device, warp_module, case):
    kernel = kl.RawModule(code=warp_module).get_function(f"k{list(WARP_CASES).index(case)}")
    y = np.zeros(64, np.int32)
    kernel(1, 64, (y,))
    assert y.tolist() == WARP_CASES[case][1].tolist()
    assert kernel.trial(1, 64, (0 * y,)).status == "ok"


@pytest.mark.parametrize("fence", ["__threadfence();", ""])
def test_spin_locks_finish(fence):
    body = f"""
    __shared__ int lock, count;
    if (t == 0) lock = count = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)); {fence} count++; {fence} atomicExch(&lock, 0);
    __syncthreads();
    while (atomicCAS(y, 0, 1)); {fence} y[1] += count; {fence} atomicExch(y, 0);
    """
    passes(kernel_of(body), 4, 256, (np.zeros(2, np.int32),), y=[0, 4 * 256 * 256])


def test_a_block_may_wait_for_another(device):
    body = """
    volatile int* flags = y;
    if (t == 0) {
        if (blockIdx.x + 1 < gridDim.x) while (!flags[blockIdx.x + 1]);
        flags[blockIdx.x] = flags[blockIdx.x + 1] + 1;
    }"""
    passes(kernel_of(body), 12, 32, (np.zeros(13, np.int32),), y=np.arange(13)[::-1])


@pytest.mark.parametrize("wait", ["while (!y[0]) __threadfence();", "while (!__ldcv(y));"])
@pytest.mark.parametrize("setter", [1, 40, 64])
def test_a_wait_needs_no_volatile(wait, setter):
    y, me = np.zeros(2, np.int32), "blockIdx.x * 64 + t"
    kernel_of(f"if ({me} == 0) {{ {wait} y[1] = 2; }} else if ({me} == {setter}) atomicExch(y, 1);")(
        2, 64, (y,)
    )
    assert y.tolist() == [1, 2]


def test_a_chain_of_blocks_longer_than_the_gpu_holds():
    body = """
    volatile int* flags = y;
    int before = 0;
    if (t == 0 && blockIdx.x) while (!(before = flags[blockIdx.x - 1]));
    if (t == 0) flags[blockIdx.x] = before + 1;
    """
    passes(kernel_of(body), 2000, 256, (np.zeros(2000, np.int32),), y=np.arange(2000) + 1)


def test_the_last_block_may_sum_what_the_others_fenced(device):
    body = """
    __shared__ bool last;
    if (t == 0) {
        y[2 + blockIdx.x] = blockIdx.x;
        __threadfence();
        last = atomicInc((unsigned*)y, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (last) { atomicAdd(y + 1, y[2 + t]); if (t == 0) y[0] = 0; }
    """
    passes(kernel_of(body), 64, 64, (np.zeros(66, np.int32),), y=[0, T.sum(), *T])


def test_atomics(device):
    code = """#include <cuda_bf16.h>
    #include <cuda_fp16.h>
    __global__ void k(int* i, unsigned long long* u, float* f, double* d, half* h, __nv_bfloat16* b) {
        int t = blockIdx.x * blockDim.x + threadIdx.x;
        atomicAdd(i, t); atomicSub(i + 1, 2); atomicMin(i + 2, -t); atomicMax(i + 3, t - 5);
        atomicOr(i + 4, 1 << t % 9); atomicAnd(i + 5, ~(1 << t % 4)); atomicXor(i + 6, t * t);
        atomicInc((unsigned*)i + 7, 9); atomicDec((unsigned*)i + 8, 9);
        if (t > i[9]) atomicMax(i + 9, t);
        atomicAdd(u, 1ull << 33); atomicMax(u + 1, (unsigned long long)t << 40);
        atomicAdd(f, 0.5f); atomicAdd(d, 0.25); atomicAdd(h + 1, 1); atomicAdd((half2*)h + 1, half2(1, 2));
        atomicAdd(b + t % 2, 1);
        unsigned long long* bits = (unsigned long long*)d + 1, seen = *bits, guess;
        do {
            guess = seen;
            seen = atomicCAS(bits, guess, __double_as_longlong(__longlong_as_double(guess) + t));
        } while (seen != guess);
    }"""
    t = np.arange(128)
    i = np.array([0, 0, 0, 0, 0, 255, 0, 0, 0, 0], np.int32)
    args = i, np.zeros(2, np.uint64), np.zeros(1, "f4"), np.zeros(2), np.zeros(4, "f2"), np.zeros(2, bfloat16)
    expected = [t.sum(), -256, -127, 122, 511, 240, np.bitwise_xor.reduce(t * t), 8, 2, 127]
    others = {
        "u": [128 << 33, 127 << 40],
        "f": [64],
        "d": [32, t.sum()],
        "h": [0, 128, 128, 256],
        "b": [64, 64],
    }
    passes(kl.RawKernel(code, "k"), 2, 64, args, i=expected, **others)


GROUP_KERNELS = """
__global__ void tiles(int* y) {
    auto block = cg::this_thread_block();
    auto small = cg::tiled_partition<8>(block);
    auto large = cg::tiled_partition<64>(block);
    int t = block.thread_rank();
    y[t] = cg::reduce(small, t, cg::plus<int>());
    y[128 + t] = cg::inclusive_scan(small, 1);
    y[256 + t] = cg::reduce(large, t, cg::greater<int>());
    y[384 + t] = cg::labeled_partition(cg::tiled_partition<32>(block), t % 3 == 0).size();
}
__global__ void whole_grid(int* y) {
    auto grid = cg::this_grid();
    int t = grid.thread_rank(), n = grid.size();
    for (int turn = 0; turn < 3; turn++) {
        int v = y[(t + 100) % n];
        grid.sync();
        y[t] = v + 1;
        grid.sync();
    }
}
__global__ void no_sync(int* y) { atomicAdd(y, cg::this_grid().thread_rank() < 5); }
__global__ void staged(const int* x, int* y) {
    __shared__ alignas(16) int first[128], second[128];
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, block.size());
    cg::memcpy_async(block, first, x, sizeof first);
    cg::wait(block);
    cuda::memcpy_async(block, second, x + 128, cuda::aligned_size_t<16>(sizeof second), barrier);
    barrier.arrive_and_wait();
    y[threadIdx.x] = first[127 - threadIdx.x] + second[127 - threadIdx.x];
}
"""


def group_kernel(name):
    return kl.RawModule(
        code=GROUPS + GROUP_KERNELS, enable_cooperative_groups=name == "whole_grid"
    ).get_function(name)


def test_tiles_of_a_block(device):
    t = np.arange(128)
    thirds = (t % 3 == 0).reshape(4, 32).sum(axis=1).repeat(32)
    expected = [t // 8 * 64 + 28, t % 8 + 1, t | 63, np.where(t % 3 == 0, thirds, 32 - thirds)]
    passes(group_kernel("tiles"), 1, 128, (np.zeros((4, 128), np.int32),), y=np.array(expected))


def test_a_debug_build_still_knows_what_a_library_called():
    """Wide tiles clear their bits of a word that nothing wrote, and here that atomic is a call away."""
    tile = "cg::tiled_partition<64>(cg::this_thread_block())"
    code = f"{GROUPS}__global__ void k(int* y) {{ y[threadIdx.x] = cg::inclusive_scan({tile}, 1); }}"
    passes(kl.RawKernel(code, "k", ("-G",)), 1, 64, (np.zeros(64, np.int32),), y=T + 1)


def test_grid_sync(device):
    y = np.arange(20 * 64, dtype=np.int32)
    passes(group_kernel("whole_grid"), 20, 64, (y,), y=np.roll(y, -300) + 3)


def test_a_grid_that_syncs_must_fit_the_gpu():
    with pytest.raises(kl.LaunchError, match="cooperative"):
        group_kernel("whole_grid")(5000, 64, (np.zeros(5000 * 64, np.int32),))
    passes(group_kernel("no_sync"), 5000, 32, (np.zeros(1, np.int32),), y=[5])


def test_asynchronous_copies_and_barrier_objects(device):
    x = np.arange(256, dtype=np.int32)
    passes(group_kernel("staged"), 1, 128, (x, np.zeros(128, np.int32)), y=(x[:128] + x[128:])[::-1])


CUB = """#include <cub/cub.cuh>
using namespace cub;
#define KERNEL(name, ...) __global__ void name(const int* x, int* y) { \\
    using Tool = __VA_ARGS__; __shared__ typename Tool::TempStorage room[4]; \\
    int t = threadIdx.x, v[4]; LoadDirectBlocked(t, x, v);
#define END StoreDirectBlocked(t, y, v); }
struct Less { __device__ bool operator()(int a, int b) { return a < b; } };
KERNEL(radix_sort, BlockRadixSort<int, 128, 4>) Tool(*room).Sort(v); END
KERNEL(merge_sort, BlockMergeSort<int, 128, 4>) Tool(*room).Sort(v, Less()); END
KERNEL(warp_sort, WarpMergeSort<int, 4>) Tool(room[t / 32]).Sort(v, Less()); END
KERNEL(scan, BlockScan<int, 128>) Tool(*room).InclusiveSum(v, v); END
KERNEL(warp_scans, BlockScan<int, 128, BLOCK_SCAN_WARP_SCANS>) Tool(*room).InclusiveSum(v, v); END
KERNEL(exchange, BlockExchange<int, 128, 4>) Tool(*room).BlockedToStriped(v, v); END
KERNEL(load, BlockLoad<int, 128, 4, BLOCK_LOAD_WARP_TRANSPOSE>) Tool(*room).Load(x, v, 300, -1); END
KERNEL(reduce, BlockReduce<int, 128>) int sum = Tool(*room).Sum(v); if (!t) *y = sum; }
KERNEL(raking, BlockReduce<int, 128, BLOCK_REDUCE_RAKING>)
    int sum = Tool(*room).Sum(v[0], 77); if (!t) *y = sum; }
KERNEL(odd_warp, WarpReduce<int, 7>) if (t < 7) { int sum = Tool(*room).Sum(v[0]); if (!t) *y = sum; } }
KERNEL(histogram, BlockHistogram<int, 128, 4, 256>) __shared__ int bins[256];
    for (int& item : v) item &= 255;
    Tool(*room).Histogram(v, bins); __syncthreads(); y[t] = bins[t], y[t + 128] = bins[t + 128]; }
"""
X = np.random.default_rng(0).integers(-1000, 1000, 512, dtype=np.int32)
CUB_RESULTS = {
    "radix_sort": np.sort(X),
    "merge_sort": np.sort(X),
    "warp_sort": np.sort(X.reshape(4, -1)).ravel(),
    "scan": X.cumsum(),
    "warp_scans": X.cumsum(),
    "exchange": X.reshape(4, 128).T.ravel(),
    "load": np.where(np.arange(512) < 300, X, -1),
    "reduce": [X.sum()],
    "raking": [X[::4][:77].sum()],
    "odd_warp": [X[::4][:7].sum()],
    "histogram": np.bincount(X & 255, minlength=256),
}


@pytest.mark.parametrize("name", CUB_RESULTS)
def test_cub(device, name):
    expected = CUB_RESULTS[name]
    passes(
        kl.RawModule(code=CUB).get_function(name), 1, 128, (X, np.zeros(len(expected), np.int32)), y=expected
    )
