"""Random programs, through NVRTC onto the device, against the same text built by the host's compiler."""

import ctypes
import subprocess

import numpy as np
import pytest

import kernellab as kl
from tests.cpu.oracle.effort import seeded
from tests.cpu.oracle.programs import LongLoop, program

THREADS, BLOCK = 288, 96

ON_HOST = """
#include <math.h>
#include <string.h>
#define DEVICE static
#define CONSTANT static const
#define NOINLINE
#define FLOAT_QUOTIENT(a, b) a / b
%s
extern "C" void run_all(const u64* x, u64* y, u32* scratch, int n) {
    for (int i = 0; i < n; i++) y[i] = run(x[i], scratch + 4 * i);
}
"""

# A warp's scratch words lie in both global and shared memory. The shuffle needs the lanes to meet again.
ON_DEVICE = """
#define DEVICE __device__
#define CONSTANT __constant__
#define NOINLINE __noinline__
#define FLOAT_QUOTIENT __fdiv_rn  // for sm_120, NVRTC makes x / 10.f a product with the reciprocal
%s
__global__ void run_all(const u64* x, u64* y, u32* scratch) {
    __shared__ u32 near[96][4];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    u32* words = x[i] & 256 ? near[threadIdx.x] : scratch + 4 * i;
    for (int j = 0; j < 4; j++) words[j] = 0;
    y[i ^ 5] = __shfl_xor_sync(~0u, run(x[i], words), 5);
    for (int j = 0; j < 4; j++) scratch[4 * i + j] = words[j];
}
"""


def on_host(text, x, folder, optimisation):
    library = folder / "program.so"
    command = [
        "g++",
        "-xc++",
        "-",
        "-w",
        optimisation,
        "-shared",
        "-fPIC",
        "-ffp-contract=off",
        "-o",
        library,
    ]
    subprocess.run(command, input=ON_HOST % text, text=True, check=True)
    y, scratch = np.zeros_like(x), np.zeros((len(x), 4), np.uint32)
    ctypes.CDLL(str(library)).run_all(x.ctypes, y.ctypes, scratch.ctypes, len(x))
    return y, scratch


def on_device(text, x, options, arch):
    y, scratch = np.zeros_like(x), np.zeros((len(x), 4), np.uint32)
    kernel = kl.RawKernel(ON_DEVICE % text, "run_all", ("--fmad=false", *options), arch=arch)
    kernel(kl.cdiv(len(x), BLOCK), min(len(x), BLOCK), (x, y, scratch), timeout=240)
    return y, scratch


# From sm_100 on, NVRTC has another code generator. With -G, everything goes through the stack.
@pytest.mark.parametrize(("options", "arch"), [((), "sm_80"), ((), "sm_120"), (("-G",), "sm_80")])
@seeded(3)
def test_random_programs_compute_what_the_host_does(device, tmp_path_factory, options, arch, seed):
    text = program(f"{seed} {options} {arch}")
    x = np.random.default_rng(seed).integers(0, 2**64, THREADS, np.uint64)
    x[:32] = x[0]  # one warp never diverges
    wanted = on_host(text, x, tmp_path_factory.mktemp("host"), "-O0")
    got = on_device(text, x, options, arch if device.kind == "cpu" else None)
    assert len(set(wanted[0])) > THREADS // 2
    np.testing.assert_array_equal(got[0], wanted[0])
    np.testing.assert_array_equal(got[1], wanted[1])


@seeded(2)
def test_long_loops_compute_what_the_host_does(device, tmp_path_factory, seed):
    text = program(seed, functions=1, size=3, kind=LongLoop)
    x = np.random.default_rng(seed).integers(0, 2**64, 32, np.uint64)
    wanted, _ = on_host(text, x, tmp_path_factory.mktemp("host"), "-O1")
    np.testing.assert_array_equal(on_device(text, x, (), None)[0], wanted)


POINTER_KEPT_ACROSS_RECURSION = """
typedef unsigned u32; typedef unsigned long long u64;
DEVICE NOINLINE u64 triple(u64 x) { return 3 * x; }
DEVICE NOINLINE u64 flip(u64 x) { return ~x; }
DEVICE NOINLINE u64 walk(u64 x, int fuel) {
    auto step = x >> 40 & 1 ? triple : flip;
    _Pragma("unroll 1") for (u32 n = x % 3; fuel > 0 && n > 0; n--) x = step(walk(x * x + n, fuel - 1));
    return x;
}
DEVICE u64 run(u64 x, u32*) { return walk(x, 3); }
"""


def test_a_function_pointer_outlasts_a_recursive_call(device, tmp_path):
    x = np.random.default_rng(0).integers(0, 2**64, BLOCK, np.uint64)
    wanted, _ = on_host(POINTER_KEPT_ACROSS_RECURSION, x, tmp_path, "-O0")
    np.testing.assert_array_equal(on_device(POINTER_KEPT_ACROSS_RECURSION, x, (), None)[0], wanted)
