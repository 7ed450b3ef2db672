"""The compiler beside bare NVRTC, called in this process with CuPy's options, as CuPy and Kernel Tuner do."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile

from harness import heading, medians, row, seconds

home = tempfile.TemporaryDirectory()
os.environ["KERNELLAB_CACHE_DIR"] = home.name
os.environ["KERNELLAB_DEVICE"] = "cpu"

import kernellab as kl  # noqa: E402
from kernellab.compiler import Priority, scheduler  # noqa: E402
from kernellab.compiler.nvrtc import toolkit  # noqa: E402

SMALL = """
#define SCALE 1
extern "C" __global__ void k(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = SCALE * a * x[i] + y[i];
}"""
TILED = """
#define SCALE 1
#define TILE 16
__global__ void k(const float* a, const float* b, float* c, int n) {
    __shared__ float as[TILE][TILE], bs[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        as[y][x] = a[row * n + start + x];
        bs[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += as[y][i] * bs[i][x];
        __syncthreads();
    }
    c[row * n + column] = SCALE * sum;
}"""
CUB = """
#include <cub/block/block_reduce.cuh>
#define SCALE 1
__global__ void k(const float* x, float* sums) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[blockIdx.x * 128 + threadIdx.x]);
    if (threadIdx.x == 0) sums[blockIdx.x] = SCALE * sum;
}"""
GROUPS = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#define SCALE 1
namespace cg = cooperative_groups;
__global__ void k(const float* x, float* sum) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    float part = cg::reduce(warp, x[cg::this_grid().thread_rank()], cg::plus<float>());
    if (warp.thread_rank() == 0) atomicAdd(sum, SCALE * part);
}"""
FROM_DISK = """
import sys, time
import kernellab as kl
kl.RawModule, kl.device()
start = time.perf_counter()
module = kl.RawModule(code=sys.argv[1]).wait()
print(time.perf_counter() - start)
assert module.build.origin == "disk"
"""
OPTIONS = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space", "-arch=sm_80", "--no-cache"]
OPTIONS += [f"-I{path}" for path in toolkit.include_paths()]
VARIANTS = 64

serial = itertools.count(2)


def edited(code):
    return code.replace("SCALE 1", f"SCALE {next(serial)}")


def bare(code):
    def compile_it():
        assert toolkit.run(edited(code), {}, OPTIONS, []).cubin

    return lambda: seconds(compile_it)


def to_binary(code):
    return lambda: seconds(lambda: kl.RawModule(code=edited(code)).wait())


def returning():
    code, modules = edited(SMALL), []
    elapsed = seconds(lambda: modules.append(kl.RawModule(code=code)))
    modules[0].wait()
    return elapsed


def variants(code, count=VARIANTS):
    module = kl.RawModule(code=code).wait()

    def compile_all():
        queued = [module.variant({"SCALE": next(serial)}, priority=Priority.PREFETCH) for _ in range(count)]
        for variant in queued:
            variant.wait()

    return lambda: seconds(compile_all)


def one_after_another(code, sampled):
    """Every variant takes as long as any other, so slow ones are sampled."""
    return lambda: VARIANTS * statistics.fmean(bare(code)() for _ in range(sampled))


def from_memory():
    def again():
        for _ in range(200):
            kl.RawModule(code=SMALL).wait()

    return seconds(again) / 200


def from_disk():
    return float(subprocess.check_output([sys.executable, "-c", FROM_DISK, SMALL]))


def main():
    cores = scheduler.CORES
    heading(f"The compiler, against bare NVRTC {toolkit.version()}")
    kl.RawModule(code=SMALL).wait()
    bare(SMALL)()
    row("`kl.RawModule(...)` returning, new source", *medians(31, returning, bare(SMALL)), faster=20)
    row("Edit to binary, small kernel", *medians(31, to_binary(SMALL), bare(SMALL)), within=1.25)
    row("Edit to binary, tiled matmul", *medians(15, to_binary(TILED), bare(TILED)))
    for name, code in (("CUB", CUB), ("cooperative groups", GROUPS)):
        row(f"First compile, with {name}", *medians(1, to_binary(code), bare(code)))
        row(f"Second and later edits, with {name}", *medians(5, to_binary(code), bare(code)), faster=4)
    for name, code, rounds, sampled, target in (
        ("plain kernel", TILED, 9, VARIANTS, 0.85),
        ("with CUB (baseline scaled from 4)", CUB, 3, 4, 3.2),
    ):
        variants(code, 2 * cores)()  # warms every worker
        times = medians(rounds, variants(code), one_after_another(code, sampled))
        row(f"{VARIANTS} variants on {cores} cores, {name}", *times, faster=target * cores)
    row("Same source again, from memory", *medians(15, from_memory, bare(SMALL)), faster=1000)
    row("Same source again, from disk in a new process", *medians(7, from_disk, bare(SMALL)), faster=10)


if __name__ == "__main__":
    main()
