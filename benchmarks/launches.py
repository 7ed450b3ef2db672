"""What isolation costs, on the CPU device."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import heading, medians, row, seconds

import kernellab as kl
from kernellab.devices.contract import Mode, Pointer
from kernellab.devices.cpu import CpuDevice
from kernellab.workers import running

SOURCE = "__global__ void add(const float* x, float* y) { y[threadIdx.x] += x[threadIdx.x]; }"
FRESH_PROCESS = """
import pickle, sys
from pathlib import Path
from launches import in_process
in_process(pickle.loads(Path(sys.argv[1]).read_bytes()))()
"""


def in_process(launch):
    """A function that runs `launch` with no isolation at all."""
    device = CpuDevice()
    module = device.load(launch.binary)
    arrays = [array for _, array in launch.arguments.arrays.values()]
    args = tuple(Pointer(device.buffer(array.data), 0, array.data.size, 4) for array in arrays)
    return lambda: module.run(launch.entry, launch.geometry, args, Mode())


def in_a_fork(work):
    if not (child := os.fork()):
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def workers():
    return [worker for worker in running() if worker.recipe.role == "cpu"]


def after_killing(count, launch):
    """Seconds for the first launch after the worker on duty, or its spare too, has died."""
    launch()
    time.sleep(1.5)  # the spare finishes starting
    for worker in workers()[:count]:
        os.kill(worker.pid, signal.SIGKILL)
        while worker.alive:
            time.sleep(0.001)
    return seconds(launch)


def main():
    kl.use("cpu")
    kernel = kl.RawKernel(SOURCE, "add")
    x, y = np.ones((2, 32), np.float32)

    def tiny():
        kernel(1, 32, (x, y))

    def typical():
        return medians(20, lambda: seconds(tiny))[0]

    bare = in_process(kernel.prepare(1, 32, (x, y)))
    bare()
    heading("Isolated launches")
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(kernel.prepare(1, 32, (x, y)), file)
        file.flush()
        command = [sys.executable, "-c", FRESH_PROCESS, file.name]
        ours, fresh, fork = medians(
            9,
            typical,
            lambda: seconds(lambda: subprocess.run(command, cwd=Path(__file__).parent, check=True)),
            lambda: medians(20, lambda: seconds(lambda: in_a_fork(bare)))[0],
        )
    row("Tiny kernel, against a fresh process", ours, fresh, faster=300)
    row("Tiny kernel, against a fork", ours, fork, faster=4)

    spare, cold = medians(5, lambda: after_killing(1, tiny), lambda: after_killing(2, tiny))
    row("First launch after a worker died, against a cold start", spare, cold, faster=10)

    # The kernel touches 32 elements, but all of `large_y` is copied back.
    large_x, large_y = np.ones(2**25, np.float32), np.ones(2**25, np.float32)
    kernel(1, 32, (large_x, large_y))
    ours, copying = medians(
        9,
        lambda: seconds(lambda: kernel(1, 32, (large_x, large_y))),
        lambda: seconds(lambda: (np.copy(large_x), np.copy(large_y))),
    )
    row("256 MB of arrays, half written, against `np.copy`", ours, copying, within=1.5)


if __name__ == "__main__":
    main()
