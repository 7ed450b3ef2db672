"""What only a GPU can show. The tests that take the `device` fixture run there too."""

import numpy as np
import pytest

import kernellab as kl

pytestmark = pytest.mark.gpu

SOURCE = r"""
__device__ int calls;
__global__ void add(const float* x, float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
    if (i == 0) calls++;
}
extern "C" __global__ void slow_fill(float* y, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;);
    y[threadIdx.x] = 1;
}
"""


@pytest.fixture
def cp():
    import cupy

    kl.use("cuda")
    yield cupy
    kl.use("cpu")


@pytest.fixture
def add(cp):
    return kl.RawKernel(SOURCE, "add")


def test_cupy_arrays_cross_and_alias(cp, add):
    whole = cp.arange(8, dtype=cp.float32)
    add(1, 4, (whole[:4], whole[4:], 1, 4))
    add(1, 8, (whole, whole, 1, 8))
    assert whole.tolist() == [0, 2, 4, 6, 8, 12, 16, 20]


def test_device_arrays_grow_and_mix_with_host_arrays(cp, add):
    for n in (10, 30_000_000):
        y = cp.zeros(n, cp.float32)
        add(kl.cdiv(n, 256), 256, (np.ones(n, np.float32), y, 2, n))
        assert bool((y == 2).all())


def test_a_small_overrun_is_caught_and_the_array_untouched(cp, add):
    y = cp.zeros(4, cp.float32)
    with pytest.raises(kl.KernelFault, match=r"y\[4\]|Invalid __global__"):
        add(1, 5, (cp.ones(5, cp.float32), y, 1, 5))
    assert not y.any()


def test_pending_work_on_the_callers_stream_is_waited_for(cp, add):
    with cp.cuda.Stream(non_blocking=True):
        x, y = cp.zeros(4, cp.float32), cp.zeros(4, cp.float32)
        add.module.get_function("slow_fill").direct(1, 4, (x, 200_000_000))
        add(1, 4, (x, y, 3, 4))
        assert y.tolist() == [3] * 4


def test_direct_launches_are_checked_and_share_globals(cp, add):
    x, y = cp.ones(4, cp.float32), cp.zeros(4, cp.float32)
    add.module.globals["calls"] = 10
    for launch in (add.direct, add.direct, add, add.direct):
        launch(1, 4, (x, y, 2.0, 4))
    assert y.tolist() == [8] * 4
    assert add.module.globals["calls"] == 14
    for args, name in [((x, y.astype(float), 2, 4), "y"), ((x, y[::2], 2, 2), "y"), ((x, y, 2, 0.5), "n")]:
        with pytest.raises(kl.ArgumentError, match=f"{name}`"):
            add.direct(1, 4, args)


def test_to_cupy_is_the_real_thing(cp, add):
    kernel, y = add.to_cupy(), cp.ones(4, cp.float32)
    assert isinstance(kernel, cp.RawKernel)
    kernel((1,), (4,), (y, y, cp.float32(2), cp.int32(4)))
    assert y.tolist() == [3] * 4


def test_torch_tensors_on_torchs_own_stream(add):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
        add.module.get_function("slow_fill").direct(1, 4, (x, 200_000_000))
        for launch in (add.direct, add.direct, add):
            launch(1, 4, (x, y, 1, 4))
        assert y.tolist() == [3] * 4


def test_times_follow_the_work(cp):
    kernel, y = kl.RawKernel(SOURCE, "slow_fill"), np.zeros(1, np.float32)
    short, long = (kernel.trial(1, 1, (y, cycles)).time_ms for cycles in (10**5, 10**7))
    assert 0 < short < long


def test_code_for_another_architecture_is_refused(cp):
    other = "sm_90" if kl.device().arch == "sm_75" else "sm_75"
    with pytest.raises(kl.LaunchError, match="another architecture"):
        kl.RawKernel(SOURCE, "slow_fill", arch=other)(1, 1, (np.zeros(1, np.float32), 1))
