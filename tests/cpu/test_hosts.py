"""The handlers are right on older processors, and their cache cannot do harm."""

import os
import platform
import subprocess
import sys

import pytest

SCRIPT = '''
import numpy as np, kernellab as kl
code = """#include <cuda_fp16.h>
__global__ void k(const float* x, float* y) {
    __shared__ float s[64];
    int t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    float v = s[t * 7 % 64];
    y[t] = fmaf(v, v, -1.f);
    y[64 + t] = __fmaf_rd(v, v, 3.f);
    y[128 + t] = __hfma(v, v, half(0.5f));
    y[192 + t] = t % 3 ? rintf(v * 9) : __shfl_sync(__activemask(), v, 0);
}"""
x, y = np.linspace(0.9, 3, 64, dtype="f4"), np.zeros((4, 64), "f4")
kl.RawKernel(code, "k")(1, 64, (x, y))
t = np.arange(64)
v = x[t * 7 % 64].astype("f8")
assert (y[0] == (v * v - 1).astype("f4")).all()
assert (y[1] <= v * v + 3).all() and (np.nextafter(y[1], np.float32(99)) > v * v + 3).all()
assert (y[2] == (v.astype("f2").astype("f8") ** 2 + 0.5).astype("f2")).all()
assert (y[3, t % 3 > 0] == np.rint(v.astype("f4") * np.float32(9))[t % 3 > 0]).all()
'''


def run(**environment):
    subprocess.run([sys.executable, "-c", SCRIPT], env={**os.environ, **environment}, check=True, timeout=200)


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else ["generic"])
def test_older_processors(cpu):
    run(KERNELLAB_CPU_TARGET=cpu)


def test_the_cache_is_reused_and_mends_itself(tmp_path):
    run(KERNELLAB_CACHE_DIR=str(tmp_path))
    files = sorted(tmp_path.glob("handlers/*/*"))
    assert len(files) > 10
    intact = {path: path.stat().st_mtime_ns for path in files[2:]}
    whole = files[0].read_bytes()
    files[0].write_bytes(whole[: len(whole) // 2])
    files[1].write_bytes(b"")
    run(KERNELLAB_CACHE_DIR=str(tmp_path))
    assert files[0].read_bytes() == whole
    assert intact == {path: path.stat().st_mtime_ns for path in intact}
