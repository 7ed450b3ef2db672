"""Direct launches beside CuPy's, and trial times beside Nsight Compute's. Needs a GPU."""

import csv
import shutil
import statistics
import subprocess
import sys

import cupy as cp
from harness import duration, heading, medians, row, seconds

import kernellab as kl

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}"""
LAUNCHES = 500  # few enough that the driver's queue never fills


def saxpy_launch(n):
    return (
        (kl.cdiv(n, 256),),
        (256,),
        (cp.float32(2), cp.ones(n, cp.float32), cp.ones(n, cp.float32), cp.int32(n)),
    )


def per_launch(launch, *arguments):
    cp.cuda.Device().synchronize()
    return seconds(lambda: [launch(*arguments) for _ in range(LAUNCHES)]) / LAUNCHES


def by_nsight(n):
    """Seconds. Like a trial, it flushes the caches before each launch and leaves the clocks alone."""
    options = ["--csv", "--print-units=base", "--clock-control=none", "--kernel-name=saxpy"]
    command = ["ncu", *options, "--metrics=gpu__time_duration.sum", sys.executable, __file__, str(n)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    return statistics.median(float(found["Metric Value"].replace(",", "")) for found in rows) / 1e9


def main():
    device = kl.use("cuda")
    ours, theirs = kl.RawKernel(SOURCE, "saxpy"), cp.RawKernel(SOURCE, "saxpy")
    heading(f"On {device}")
    tiny = saxpy_launch(256)
    direct, cupy = medians(21, lambda: per_launch(ours.direct, *tiny), lambda: per_launch(theirs, *tiny))
    row("`kernel.direct`, against `cupy.RawKernel`", direct, cupy, within=1.5)
    for wanted in (10e-6, 1e-3):
        n = int(wanted * device.limits.memory_gb_per_s * 1e9 / 12)
        measured = ours.trial(*saxpy_launch(n)).time_ms / 1000
        work = f"A kernel of about {duration(wanted)}, against Nsight Compute"
        if shutil.which("ncu"):
            theirs = by_nsight(n)
            error = measured / theirs - 1
            verdict = "within 5%" + ", missed" * (abs(error) > 0.05)
            print(f"| {work} | {duration(measured)} | {duration(theirs)} | {error:+.1%} | {verdict} |")
        else:
            print(f"| {work} | {duration(measured)} | ncu is not installed | | within 5% |")


if __name__ == "__main__":
    if len(sys.argv) > 1:  # under Nsight Compute
        kernel, launch = cp.RawKernel(SOURCE, "saxpy"), saxpy_launch(int(sys.argv[1]))
        for _ in range(20):
            kernel(*launch)
        cp.cuda.Device().synchronize()
    else:
        main()
