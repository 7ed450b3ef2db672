"""The CPU device beside plain C and numba's CUDA simulator, on one core, with the default checks on.

The lab's times are of a whole call from Python, with the copies to and from its worker.
"""

import ctypes
import os
import subprocess
import tempfile
from functools import partial

from harness import heading, medians, row, seconds

home = tempfile.TemporaryDirectory()
os.environ.update(KERNELLAB_CACHE_DIR=home.name, KERNELLAB_DEVICE="cpu", NUMBA_ENABLE_CUDASIM="1")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np  # noqa: E402
import psutil  # noqa: E402
from numba import cuda, float32  # noqa: E402

import kernellab as kl  # noqa: E402
from kernellab import compiler  # noqa: E402
from kernellab.devices.cpu import CpuDevice  # noqa: E402

ESCAPE = """
    float re = 3.f * x / n - 2, im = 3.f * y / n - 1.5f, a = 0, b = 0;
    int turns = 0;
    for (; turns < 256 && a * a + b * b < 4; turns++) {
        float next = a * a - b * b + re;
        b = 2 * a * b + im, a = next;
    }
    image[y * n + x] = turns;"""
SOURCES = {
    "saxpy": """__global__ void k(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}""",
    "tiled matmul": """__global__ void k(const float* a, const float* b, float* c, int n) {
    __shared__ float sa[16][16], sb[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        sa[y][x] = a[row * n + start + x];
        sb[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int i = 0; i < 16; i++) sum += sa[y][i] * sb[i][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}""",
    "register-tiled matmul": """__global__ void k(const float* a, const float* b, float* c, int n) {
    __shared__ float sa[8][128], sb[8][128];
    int t = threadIdx.x, x = t % 16 * 8, y = t / 16 * 8, top = blockIdx.y * 128, left = blockIdx.x * 128;
    float sum[8][8] = {};
    for (int start = 0; start < n; start += 8) {
        for (int i = t; i < 1024; i += 256) {
            sa[i % 8][i / 8] = a[(top + i / 8) * n + start + i % 8];
            sb[i / 128][i % 128] = b[(start + i / 128) * n + left + i % 128];
        }
        __syncthreads();
        #pragma unroll
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++) sum[i][j] += sa[k][y + i] * sb[k][x + j];
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) c[(top + y + i) * n + left + x + j] = sum[i][j];
}""",
    "Mandelbrot": f"""__global__ void k(int* image, int n) {{
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;{ESCAPE}
}}""",
}
# The hardest case for the counters: no request repeats the pattern of the one before.
GATHER = """__global__ void k(const int* places, int* y) {
    int i = blockIdx.x * 256 + threadIdx.x;
    y[i] = places[places[i]];
}"""
PLAIN_C = f"""
void matmul(const float* a, const float* b, float* c, int n) {{
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {{
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            c[i * n + j] = sum;
        }}
}}
void mandelbrot(int* image, int n) {{
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {{ {ESCAPE} }}
}}"""
SIZES = {"saxpy": 1 << 22, "tiled matmul": 512, "register-tiled matmul": 512, "Mandelbrot": 1024}
LARGE = {"saxpy": 10 << 22, "tiled matmul": 1104, "register-tiled matmul": 1152, "Mandelbrot": 3248}


@cuda.jit
def simulated_saxpy(a, x, y, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]


@cuda.jit
def simulated_matmul(a, b, c, n):
    sa = cuda.shared.array((16, 16), float32)
    sb = cuda.shared.array((16, 16), float32)
    x, y, (column, row) = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2)
    total = 0.0
    for start in range(0, n, 16):
        sa[y, x], sb[y, x] = a[row, start + x], b[start + y, column]
        cuda.syncthreads()
        for i in range(16):
            total += sa[y, i] * sb[i, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def simulated_mandelbrot(image, n):
    x, y = cuda.grid(2)
    re, im, a, b, turns = 3 * x / n - 2, 3 * y / n - 1.5, 0.0, 0.0, 0
    while turns < 256 and a * a + b * b < 4:
        a, b, turns = a * a - b * b + re, 2 * a * b + im, turns + 1
    image[y, x] = turns


def launch(name, n):
    random = partial(np.random.default_rng(0).random, dtype=np.float32)
    if name == "saxpy":
        return n // 256, 256, (2.0, random(n), random(n), n)
    if name == "Mandelbrot":
        return (n // 16,) * 2, (16, 16), (np.zeros((n, n), np.int32), n)
    args = random((n, n)), random((n, n)), np.zeros((n, n), np.float32), n
    return ((n // 16,) * 2, (16, 16), args) if name == "tiled matmul" else ((n // 128,) * 2, 256, args)


def work(name, n):
    return n if name == "saxpy" else n**2 if name == "Mandelbrot" else n**3


def timer(function, *args):
    return partial(seconds, partial(function, *args))


def worker_peak():
    """The most memory that any of the lab's processes has held, in bytes, since the last call."""
    peaks = []
    for child in psutil.Process().children(recursive=True):
        with open(f"/proc/{child.pid}/status") as status, open(f"/proc/{child.pid}/clear_refs", "w") as reset:
            peaks += [int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")]
            reset.write("5")
    return max(peaks)


def beside_c(kernels):
    heading("Beside a plain C loop, gcc -O2")
    library = os.path.join(home.name, "plain.so")
    subprocess.run(
        ["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library], input=PLAIN_C, text=True, check=True
    )
    plain = ctypes.CDLL(library)
    for name, target in (("tiled matmul", 4), ("register-tiled matmul", 1), ("Mandelbrot", 1)):
        grid, block, args = launch(name, SIZES[name])
        *arrays, n = (np.copy(arg) for arg in args)
        function = plain.mandelbrot if name == "Mandelbrot" else plain.matmul
        in_c = timer(function, *(ctypes.c_void_p(array.ctypes.data) for array in arrays), int(n))
        row(f"{name}, n = {n}", *medians(5, timer(kernels[name], grid, block, args), in_c), within=target)
        assert np.isclose(args[-2], arrays[-1], rtol=1e-4).mean() > 0.999


def beside_the_simulator(kernels):
    heading("Beside numba's CUDA simulator, which runs a small size; its time is scaled up by the work")
    rivals = {
        "saxpy": (simulated_saxpy, 4096),
        "tiled matmul": (simulated_matmul, 32),
        "Mandelbrot": (simulated_mandelbrot, 64),
    }
    for name, (simulated, small) in rivals.items():
        grid, block, args = launch(name, small)
        ours, theirs = medians(
            3, timer(kernels[name], *launch(name, SIZES[name])), timer(simulated[grid, block], *args)
        )
        row(
            f"{name}, n = {SIZES[name]:,}",
            ours,
            theirs * work(name, SIZES[name]) / work(name, small),
            faster=2000,
        )


def profiling(kernels):
    heading("A profile beside a launch")
    calls = {name: (kernel, launch(name, SIZES[name])) for name, kernel in kernels.items()}
    places = np.random.default_rng(0).permutation(n := 1 << 22).astype(np.int32)
    calls["random gather"] = kl.RawKernel(GATHER, "k"), (n // 256, 256, (places, places.copy()))
    for name, (kernel, args) in calls.items():
        row(name, *medians(5, timer(kernel.profile, *args), timer(kernel, *args)), within=3)


def preparing():
    heading("Preparing a new kernel beside NVRTC's time for it, with the handlers on disk")
    device = CpuDevice()
    for name, source in SOURCES.items():
        builds = [compiler.submit(compiler.Request(f"{source} // {turn}", "sm_80")) for turn in range(5)]
        binaries = [build.wait() for build in builds]
        times = [seconds(lambda b=binary: device.load(b).prepare(b.entries["k"])) for binary in binaries]
        row(name, np.median(times), np.median([build.seconds for build in builds]), within=1)


def growth(kernels):
    heading("Ten times the work, beside the usual size's time scaled up")
    for name, kernel in kernels.items():
        calls = [launch(name, n) for n in (LARGE[name], SIZES[name])]
        large, usual = medians(3, *(timer(kernel, *call) for call in calls))
        row(
            f"{name}, n = {LARGE[name]:,}",
            large,
            usual * work(name, LARGE[name]) / work(name, SIZES[name]),
            within=1.5,
        )


def memory(kernels):
    print("\n## Memory, at the usual size and at ten times the work\n")
    print("| Work | Its arrays | The worker's peak memory |\n|---|--:|--:|")
    calls = [(name, n, launch(name, n)) for name in kernels for n in (SIZES[name], LARGE[name])]
    sizes = [sum(np.asarray(arg).nbytes for arg in args) for _, _, (_, _, args) in calls]
    # Smallest first, because a worker keeps the room that it has needed.
    for size, (name, n, call) in sorted(zip(sizes, calls, strict=True)):
        kernels[name](*call)
        print(f"| {name}, n = {n:,} | {size >> 20} MiB | {worker_peak() >> 20} MiB |")


if __name__ == "__main__":
    kernels = {name: kl.RawKernel(source, "k") for name, source in SOURCES.items()}
    memory(kernels)  # which also compiles the handlers
    beside_c(kernels)
    beside_the_simulator(kernels)
    profiling(kernels)
    preparing()
    growth(kernels)
