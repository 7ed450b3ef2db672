import sys

import numpy as np
import pytest

import kernellab as kl

INDEX = """__global__ void index(int* y) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    y[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1;
}"""


@pytest.mark.parametrize(
    ("grid", "block", "threads"),
    [(2, 3, 6), ((2, 2), [3, 1, 2], 24), (np.int64(2), (np.int32(5),), 10), (0, 32, 0), ((4, 0), 1, 0)],
)
def test_grids_and_blocks(device, grid, block, threads):
    y = np.zeros(32, np.int32)
    kl.RawKernel(INDEX, "index")(grid, block, (y,))
    assert y.sum() == threads


@pytest.mark.parametrize(
    ("grid", "block", "error", "words"),
    [
        (10 / 4, 1, kl.ArgumentError, "kl.cdiv"),
        ((1, 1, 1, 1), 1, kl.ArgumentError, "4 dimensions"),
        (-1, 1, kl.LaunchError, "negative"),
        (1, 0, kl.LaunchError, "no threads"),
        (1, (32, 33), kl.LaunchError, "over the limit of 1024"),
        (1, (1, 1, 128), kl.LaunchError, "block.z"),
        ((1, 70_000), 1, kl.LaunchError, "grid.y"),
    ],
)
def test_impossible_launches_are_refused(grid, block, error, words):
    with pytest.raises(error, match=words):
        kl.RawKernel(INDEX, "index")(grid, block, (np.zeros(1, np.int32),))


def test_shared_memory_past_48_kib_just_works_up_to_the_limit(device):
    code = """__global__ void k(int* y, int last) {
        __shared__ volatile int fixed[1024];
        extern __shared__ volatile int more[];
        fixed[1023] = 1; more[last] = 2;
        *y = fixed[1023] + more[last];
    }"""
    kernel, y = kl.RawKernel(code, "k"), np.zeros(1, np.int32)
    kernel(1, 1, (y, 12287), shared_mem=48 * 1024)
    assert y[0] == 3
    limit = device.limits.shared_per_block
    with pytest.raises(kl.LaunchError, match=f"4096 static and {limit} dynamic .* limit of {limit}"):
        kernel(1, 1, (y, 0), shared_mem=limit)


def test_a_grid_sync_needs_no_flag_and_an_oversized_grid_is_refused(device):
    code = """#include <cooperative_groups.h>
    __global__ void rotate(int* x, int* y) {
        x[blockIdx.x] = blockIdx.x;
        cooperative_groups::this_grid().sync();
        y[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
    }
    __global__ void rank(int* y) { if (cooperative_groups::this_grid().thread_rank() == 99999) *y = 1; }"""
    kernels, x, y = kl.RawModule(code=code).kernels, np.zeros(4, np.int32), np.zeros(4, np.int32)
    kernels["rotate"](4, 1, (x, y))
    assert y.tolist() == [1, 2, 3, 0]
    with pytest.raises(kl.LaunchError, match="all at once"):
        kernels["rotate"](100_000, 1, (x, y))
    kernels["rank"](100_000, 1, (x,))
    assert x[0] == 1


def test_a_ready_kernel_opens_no_file():
    module, y = kl.RawModule(code=INDEX), np.zeros(1, np.int32)
    for _ in range(2):
        module.get_function("index")(1, 1, (y,))
    opened, watching = [], [True]
    sys.addaudithook(lambda event, args: event == "open" and watching and opened.append(args[0]))
    module.get_function("index")(1, 1, (y,))
    watching.clear()
    assert opened == []


def test_on_the_cpu_device_direct_is_an_ordinary_launch_and_to_cupy_says_why_not():
    kernel, y = kl.RawKernel(INDEX, "index"), np.zeros(2, np.int32)
    with pytest.raises(kl.KernelFault):
        kernel.direct(1, 3, (y,))
    with pytest.raises(kl.LaunchError, match="needs a GPU"):
        kernel.to_cupy()


def test_a_profile_falls_back_to_sm_80():
    code = """__global__ void k(unsigned* y) {
    #if __CUDA_ARCH__ >= 900
        asm volatile("barrier.cluster.arrive;");
    #endif
        *y = 1;
    }"""
    kernel, y = kl.RawKernel(code, "k", arch="sm_90"), np.zeros(1, np.uint32)
    with pytest.raises(kl.UnsupportedError):
        kernel(1, 1, (y,))
    assert kernel.profile(1, 1, (y,)).table.global_requests.sum() == 1
    assert y[0] == 0


def test_choosing_a_device():
    assert kl.use("cpu") == kl.device()
    assert (kl.device().arch, kl.device().sm_count) == ("sm_80", 108)
    with pytest.raises(kl.ArgumentError, match="not a device"):
        kl.use("gpu")
    with pytest.raises(kl.LaunchError, match="no cuda:99"):
        kl.use("cuda:99")
    assert kl.device().kind == "cpu"


def test_arguments_written_out_get_the_remedy():
    kernel = kl.RawKernel("__global__ void k(int a, int b, int c, int d) {}", "k")
    for call in (kernel, kernel.trial, kernel.profile):
        with pytest.raises(kl.ArgumentError, match="must be a tuple"):
            call(1, 1, 1, 2, 3, 4)
