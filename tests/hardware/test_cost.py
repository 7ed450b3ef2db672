"""The model puts the textbook steps in their known order."""

import itertools

import numpy as np
import pytest

import kernellab as kl

ARCHS = ["sm_75", "sm_80", "sm_89", "sm_90"]
CODE = """
__global__ void copy(const float* x, float* y, int n, int stride) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        int at = i * stride % n + i * stride / n;
        y[at] = x[at];
    }
}
#define TRANSPOSE(name, PAD) __global__ void name(const float* x, float* y, int n) { \\
    __shared__ float tile[32][32 + PAD]; \\
    int c = threadIdx.x, bx = 32 * blockIdx.x, by = 32 * blockIdx.y; \\
    for (int r = threadIdx.y; r < 32; r += 8) tile[r][c] = x[(by + r) * n + bx + c]; \\
    __syncthreads(); \\
    for (int r = threadIdx.y; r < 32; r += 8) y[(bx + r) * n + by + c] = tile[c][r]; }
TRANSPOSE(conflicting, 0)
TRANSPOSE(padded, 1)
__global__ void scattering(const float* x, float* y, int n) {
    int c = 32 * blockIdx.x + threadIdx.x;
    for (int r = 32 * blockIdx.y + threadIdx.y, i = 0; i < 4; i++, r += 8) y[c * n + r] = x[r * n + c];
}
#define NAIVE(name, ROW, COLUMN) __global__ void name(const float* a, const float* b, float* c, int n) { \\
    int row = 16 * blockIdx.ROW + threadIdx.ROW, column = 16 * blockIdx.COLUMN + threadIdx.COLUMN; \\
    float sum = 0; \\
    for (int i = 0; i < n; i++) sum += a[row * n + i] * b[i * n + column]; \\
    c[row * n + column] = sum; }
NAIVE(uncoalesced, x, y)
NAIVE(coalesced, y, x)
template <int R> __device__ void tiles(const float* a, const float* b, float* c, int n) {
    __shared__ float sa[16 * R][16], sb[16][16 * R];
    int x = threadIdx.x, y = threadIdx.y, top = 16 * R * blockIdx.y, left = 16 * R * blockIdx.x;
    float sum[R][R] = {};
    for (int start = 0; start < n; start += 16) {
        for (int i = 0; i < R; i++) {
            sa[y + 16 * i][x] = a[(top + y + 16 * i) * n + start + x];
            sb[y][x + 16 * i] = b[(start + y) * n + left + x + 16 * i];
        }
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < R; i++)
                for (int j = 0; j < R; j++) sum[i][j] += sa[y * R + i][k] * sb[k][x * R + j];
        __syncthreads();
    }
    for (int i = 0; i < R; i++)
        for (int j = 0; j < R; j++) c[(top + y * R + i) * n + left + x * R + j] = sum[i][j];
}
__global__ void tiled(const float* a, const float* b, float* c, int n) { tiles<1>(a, b, c, n); }
__global__ void in_registers(const float* a, const float* b, float* c, int n) { tiles<4>(a, b, c, n); }
__global__ void one_counter(const float* x, float* y) { atomicAdd(y, x[blockIdx.x * 256 + threadIdx.x]); }
__global__ void one_integer(const float* x, int* y) { atomicAdd(y, x[blockIdx.x * 256 + threadIdx.x]); }
__global__ void shuffled(const float* x, float* y) {
    float v = x[blockIdx.x * 256 + threadIdx.x];
    for (int step = 16; step; step /= 2) v += __shfl_down_sync(~0u, v, step);
    if (threadIdx.x % 32 == 0) atomicAdd(y, v);
}
"""
X, Y, Z = np.ones((3, 1 << 20), np.float32)


def cycles(arch, name, grid, block, *args, blocks=None):
    kernel = kl.RawModule(code=CODE, arch=arch).get_function(name)
    return kernel.profile(grid, block, args, blocks=blocks).model_cycles


def rises(*costs):
    return all(a < b for a, b in itertools.pairwise(costs))


@pytest.mark.parametrize("arch", ARCHS)
def test_coalesced_before_strided(arch):
    assert rises(*(cycles(arch, "copy", 1024, 256, X, Y, 1 << 18, stride) for stride in (1, 2, 4, 32)))


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("n", [64, 1024])
def test_padded_transpose_first(arch, n):
    padded, *others = (
        cycles(arch, name, (n // 32,) * 2, (32, 8), X, Y, n)
        for name in ("padded", "conflicting", "scattering")
    )
    assert padded < min(others)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("n", [512, 1024])
def test_matmul_steps(arch, n):
    steps = {"in_registers": 64, "tiled": 16, "coalesced": 16, "uncoalesced": 16}
    costs = [
        cycles(arch, name, (n // tile,) * 2, (16, 16), X, Y, Z, n, blocks=16) for name, tile in steps.items()
    ]
    assert rises(*costs), costs


@pytest.mark.parametrize("arch", ARCHS)
def test_a_full_grid_before_one_block(arch):
    assert rises(*(cycles(arch, "copy", grid, 256, X, Y, 1 << 18, 1) for grid in (1024, 16, 1)))


def test_shuffles_before_one_atomic_a_thread():
    assert rises(*(cycles("sm_80", name, 1024, 256, X, Y) for name in ("shuffled", "one_counter")))


def test_integer_atomics_are_combined_within_a_warp_as_ptxas_does():
    assert "REDUX" in str(kl.RawModule(code=CODE).get_function("one_integer").sass)
    by_hand = cycles("sm_80", "shuffled", 1024, 256, X, Y)
    assert cycles("sm_80", "one_integer", 1024, 256, X, Y.view(np.int32)) == pytest.approx(by_hand, rel=0.1)


def test_a_large_copy_runs_at_about_the_memory_s_speed():
    ideal = 2 * X.nbytes / 1555e9 * 1410e6
    assert 1 < cycles("sm_80", "padded", (32, 32), (32, 8), X, Y, 1024) / ideal < 1.6


def test_a_sample_stands_for_the_grid_and_a_trial_agrees():
    launch = (16, 16), (16, 16), X, Y, Z, 256
    whole = cycles("sm_80", "tiled", *launch)
    assert cycles("sm_80", "tiled", *launch, blocks=16) == pytest.approx(whole, rel=0.1)
    kernel = kl.RawModule(code=CODE).get_function("tiled")
    assert {kernel.trial(*launch[:2], launch[2:]).model_cycles for _ in range(2)} == {whole}
