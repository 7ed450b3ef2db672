"""Kernels and made-up results that the tuning tests share."""

import itertools
import math

import numpy as np

import kernellab as kl
from kernellab.tuning.rows import Row, Study

# MODE 1 is wrong, 2 crashes, 3 never ends and 4 does not compile.
SCALE = """#define MODE 0
#define PER_THREAD 1
__global__ void scale(const float* x, float* y, int n) {
#if MODE == 4
    syntax error;
#endif
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * PER_THREAD;
    while (MODE == 3 && *(volatile const float*)x >= 0) {}
    for (int i = first; i < min(n, first + PER_THREAD); ++i)
        y[MODE == 2 ? i + (1 << 28) : i] = (MODE == 1 ? 3 : 2) * x[i];
}
"""
N = 1024
X = np.arange(N, dtype=np.float32)


def tune_scale(space, code=SCALE, **changes):
    keywords = {
        "args": (X, np.zeros(N, np.float32), N),
        "grid": lambda n, PER_THREAD=1, threads=64: kl.cdiv(n, threads * PER_THREAD),
        "block": lambda threads=64: threads,
        "expect": {"y": 2 * X},
    }
    return kl.tune(kl.RawKernel(code, "scale"), space, **{**keywords, **changes})


def statuses(result):
    return list(result.table.status)


def bowl(config):
    """A made-up cost, lowest at X=32, Y=4, UNROLL=3, TYPE="half"; large blocks fail."""
    x, y, unroll, kind = config.values()
    if x * y > 2048:
        return None
    slope = 0.2 * math.log2(x / 32) ** 2 + 0.15 * math.log2(x * y / 128) ** 2 + 0.1 * abs(unroll - 3)
    return 1 + slope + 0.4 * (kind != "half")


def recorded(metric="time_ms", xs=range(8, 257, 8)):
    names = ("X", "Y", "UNROLL", "TYPE")
    points = itertools.product(xs, (1, 2, 4, 8, 16), range(1, 9), ("float", "half", "double"))
    configs = [dict(zip(names, point, strict=True)) for point in points]
    rows = [
        Row(c, "ok" if bowl(c) else "invalid", bowl(c), None, 16 + 8 * c["UNROLL"], 0, 0, 0, 1 / c["Y"])
        for c in configs
    ]
    return kl.TuneResult(Study(names, metric, "stencil", "Test GPU", "verified", 1e10, 1e9), rows)
