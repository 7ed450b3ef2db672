"""Times one launch with events, keeping the host's delays and the last run's cache out of it."""

import time
from collections.abc import Callable

import cupy
import numpy as np

from kernellab.errors import KernelTimeout

# Holds the stream until the host has queued event, kernel and event. It gives up by itself, because a
# launch that has to wait for the GPU would otherwise never return.
GATE = """extern "C" __global__ void gate(const volatile int* open, long long cycles) {
    long long start = clock64();
    while (!*open && clock64() - start < cycles) {}
}"""
GATE_CYCLES = 200_000_000
WARM_UP_SECONDS = 0.2
COOLS_AFTER_SECONDS = 2.0


def finish(timeout: float) -> None:
    """Wait for the stream. No call cancels a kernel, so after a timeout this process has to go."""
    stream, start = cupy.cuda.get_current_stream(), time.monotonic()
    while not stream.done:
        waited = time.monotonic() - start
        if waited > timeout:
            raise KernelTimeout(f"still running after {timeout:g} s. Look for a loop that never ends.")
        if waited > 0.002:
            time.sleep(min(waited / 20, 0.01))
    stream.synchronize()  # flushes printf


class Stopwatch:
    def __init__(self, l2_bytes: int) -> None:
        self._gate = cupy.RawKernel(GATE, "gate")
        self._pinned = cupy.cuda.alloc_pinned_memory(4)
        self._open = np.frombuffer(self._pinned, np.int32, 1)
        self._ballast = cupy.empty(2 * l2_bytes, cupy.uint8)
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._last_used = -COOLS_AFTER_SECONDS

    def milliseconds(self, launch: Callable[[], None], cold_l2: bool, timeout: float) -> float:
        if time.monotonic() - self._last_used > COOLS_AFTER_SECONDS:
            self._raise_clocks()
        if cold_l2:
            self._ballast.fill(0)
        self._open[0] = 0
        self._gate((1,), (1,), (np.uint64(self._pinned.ptr), np.int64(GATE_CYCLES)))
        try:
            self._start.record()
            launch()
            self._stop.record()
        finally:
            self._open[0] = 1
        finish(timeout)
        self._last_used = time.monotonic()
        return float(cupy.cuda.get_elapsed_time(self._start, self._stop))

    def _raise_clocks(self) -> None:
        until = time.monotonic() + WARM_UP_SECONDS
        while time.monotonic() < until:
            self._ballast.fill(0)
            cupy.cuda.get_current_stream().synchronize()
