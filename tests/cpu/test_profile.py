import re

import numpy as np
import pytest

import kernellab as kl

ACCESSES = """template <class T> __global__ void global(const T* x, T* y, int start, int step) {
    const T* from = x + (start + (int)threadIdx.x * step);
    y[threadIdx.x] = *from;
}
template <class T> __global__ void shared(T* y, int step, int share) {
    __shared__ T s[1100];
    for (int i = 0; i < 1088; i += 32) s[i + threadIdx.x] = y[i + threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = s[threadIdx.x / share * step];
}"""


def row(profile, line):
    return profile.table.set_index("line").loc[line]


@pytest.mark.parametrize(
    ("type", "start", "step", "sectors"),
    [("float", 0, 1, 4), ("float", 1, 1, 5), ("float", 0, 2, 8), ("float", 0, 8, 32), ("float", 3, 0, 1),
     ("float", 31, -1, 4), ("char", 0, 1, 1), ("double", 0, 1, 8), ("float4", 0, 1, 16)],
)  # fmt: skip
def test_sectors(type, start, step, sectors):
    x = np.zeros(2048, {"char": "i1", "double": "f8"}.get(type, "f4"))
    stored = {"char": 1, "float": 4, "double": 8, "float4": 16}[type]
    counted = row(kl.RawKernel(ACCESSES, f"global<{type}>").profile(3, 32, (x, x.copy(), start, step)), 3)
    assert (counted.global_requests, counted.global_sectors) == (6, 3 * (sectors + stored))


@pytest.mark.parametrize(
    ("type", "step", "share", "conflicts"),
    [("float", 1, 1, 0), ("float", 2, 1, 1), ("float", 32, 1, 31), ("float", 33, 1, 0), ("float", 0, 1, 0),
     ("float", 32, 16, 1), ("char", 1, 1, 0), ("char", 8, 1, 1), ("double", 1, 1, 0), ("double", 2, 1, 2),
     ("float4", 1, 1, 0), ("float4", 8, 1, 28)],
)  # fmt: skip
def test_bank_conflicts(type, step, share, conflicts):
    y = np.zeros(4400, {"char": "i1", "double": "f8"}.get(type, "f4"))
    counted = row(kl.RawKernel(ACCESSES, f"shared<{type}>").profile(1, 32, (y, step, share)), 9)
    assert (counted.shared_requests, counted.bank_conflicts) == (1, conflicts)


@pytest.mark.parametrize("spread", [3, 40, 1024])
def test_scattered_addresses_and_idle_lanes(spread):
    code = """__global__ void k(const int* places, const int* x, int* y) {
        __shared__ int s[1024];
        for (int i = threadIdx.x; i < 1024; i += 32) s[i] = x[i];
        __syncthreads();
        int at = blockIdx.x * 32 + threadIdx.x, place = places[at];
        if (place >= 0) {
            int a = x[place];
            int b = s[place];
            y[at] = a + b;
        }
    }"""
    places = np.random.default_rng(0).integers(-spread // 8, spread, (200, 32), np.int32)
    profile = kl.RawKernel(code, "k").profile(200, 32, (places, np.zeros(1024, np.int32), places.copy()))
    words = [np.unique(warp[warp >= 0]) for warp in places]
    assert row(profile, 7).global_sectors == sum(len(set(warp // 8)) for warp in words)
    assert row(profile, 8).bank_conflicts == sum(np.bincount(warp % 32).max() - 1 for warp in words)


@pytest.mark.parametrize("width", [16, 17, 18])
def test_shared_loads_merge_as_in_the_machine_code(width):
    code = """__global__ void k(float* y) {
        __shared__ float s[32][WIDTH];
        for (int i = 0; i < WIDTH; i++) s[threadIdx.x][i] = y[i * 32 + threadIdx.x];
        __syncthreads();
        float sum = 0; for (int i = 0; i < 16; i++) sum += s[31 - threadIdx.x][i];
        y[threadIdx.x] = sum;
    }"""
    kernel = kl.RawKernel(code, "k", defines={"WIDTH": width})
    requests = row(kernel.profile(1, 32, (np.zeros(1024, "f4"),)), 5).shared_requests
    assert requests == len(re.findall(r"\bLDS\b", str(kernel.sass)))


BRANCHES = """__global__ void k(int* y) {
    int t = blockIdx.x * 32 + threadIdx.x;  // <script>
    if (t % 4 == 0)
        atomicAdd(y + t, 1);
    y[t] *= 3;
}"""


def test_lanes_part_and_meet_again_and_the_arrays_stay():
    y = np.ones(64, np.int32)
    profile = kl.RawKernel(BRANCHES, "k").profile(2, 32, (y,))
    names = "line instructions active_lanes global_requests global_sectors shared_requests bank_conflicts"
    assert list(profile.table.columns) == names.split()
    assert (row(profile, 4).active_lanes, row(profile, 5).active_lanes) == (8, 32)
    assert row(profile, 5).global_requests == 4
    assert (y == 1).all()


def test_a_sample_has_the_first_and_last_block_and_says_so():
    code = """__global__ void k(int* y) {
        int block = blockIdx.y * gridDim.x + blockIdx.x;
        if (block == 0) y[0] = 1;
        if (block == gridDim.x * gridDim.y - 1) y[1] = 1;
        y[2] = 1;
    }"""
    profile = kl.RawKernel(code, "k").profile((2**20, 1000), 1, (np.zeros(3, np.int32),), blocks=10)
    assert [row(profile, line).global_requests for line in (3, 4, 5)] == [1, 1, 10]
    assert "a sample of 10 of" in repr(profile)
    assert "a sample of 10 of" in profile._repr_html_()


def test_the_view_draws_the_worst_line_and_keeps_source_as_text():
    banks = (
        kl.RawKernel(ACCESSES, "shared<float>").profile(1, 32, (np.zeros(1100, "f4"), 32, 1))._repr_html_()
    )
    assert re.search("Line 9: .* in 32 passes, where 1 would do", banks)
    assert banks.count('class="kl-extra"') == 31
    html = kl.RawKernel(BRANCHES, "k").profile(2, 32, (np.ones(64, np.int32),))._repr_html_()
    assert "PTX" in html
    assert "<svg" in html
    assert "<script>" not in html
