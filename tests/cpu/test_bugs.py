"""Faults, hangs and races are found, and told in the user's own names and lines."""

import re

import numpy as np
import pytest

import kernellab as kl


def kernel_of(body, before=""):
    """The body starts on line 2."""
    return kl.RawKernel(f"{before} __global__ void k(int* y, int n) {{ int t = threadIdx.x;\n{body}\n}}", "k")


FAULTS = {
    "y[blockIdx.x * 64 + t + n] = 1;": "thread 36 of block 1 wrote y[100]; y has 100 elements",
    "y[t] = y[t - 1];": "thread 0 of block 0 read y[-1]; y has 100 elements",
    "y[1ll << 36] = 1;": f"wrote y[{1 << 36}]",
    "((char*)y)[400 - n] = 1;": "wrote y[100]",
    "if (t == 7) y[0] = ((int4*)y)[25 + n].w;": "y[103]; y has 100 elements",
    "atomicAdd(y + 2 * t, 1);": "thread 50 of block 0 updated y[100]",
    "((int4*)(y + 1 + n))[t % 8] = {};": "16 bytes at offset 4 of y, which is misaligned",
    "y[0] = *(int*)((char*)y + 2 + n);": "misaligned",
    "*(int*)(size_t)n = 1;": "null pointer",
    "*(int*)(0x7f0012345678ull + n) = 1;": "which is in no array",
    "__shared__ int a[64], b[64]; a[t + 1] = b[t] = t; __syncthreads(); y[t] = a[n] + b[n];": (
        "thread 63 of block 0 wrote a[64]; a has 64 elements"
    ),
    "__shared__ int a[64], b[64]; a[n + (1 << 20)] = b[t] = t; __syncthreads(); y[t] = a[n] + b[n];": "wrote",
    "__shared__ char c[63]; c[t] = t; __syncthreads(); y[t] = c[n];": "wrote c[63]; c has 63 elements",
    "__shared__ int s[64]; s[t] = t; __syncthreads(); y[t] = *(int*)((char*)s + n + 1);": "misaligned",
    "extern __shared__ int d[]; d[t] = 1;": "d has 0 elements. It is dynamic shared memory",
    "int a[4] = {}, b[4] = {}; a[t % 5] = 1, b[t % 4] = 2; y[t] = a[n] + b[n];": (
        "thread 4 of block 0 wrote 4 bytes at offset 16 of a local array; it has 16 bytes"
    ),
    "y[t] = fixed[t];": "thread 10 of block 0 read fixed[10]; fixed has 10 elements",
    "ns::kept[t] = 1;": "wrote ns::kept[3]; ns::kept has 3 elements",
    'int* p; asm("mov.b64 %0, %1;" : "=l"(p) : "l"(fixed)); *p = 1;': "fixed[0], which is constant memory",
    "int* volatile p = (int*)malloc(8); p[2] = 1;": "offset 8 of memory from malloc; it has 8 bytes",
    "int* volatile p = (int*)malloc(8); free(p); *p = 1;": "memory that was freed",
    "int* volatile p = (int*)malloc(8); free(p); free(p);": "freed before",
    "int (*volatile f)(int) = nullptr; y[0] = f(1);": "leads to no function",
    "if (t == 9) __trap();": "thread 9 of block 0 reached a trap",
    'printf("%s", (char*)y + 4000);': "gave printf a string",
}
VARIABLES = "__constant__ int fixed[10]; namespace ns { __device__ int kept[3]; }"


@pytest.fixture(scope="module")
def faulty():
    kernels = (
        f"__global__ void k{at}(int* y, int n) {{ int t = threadIdx.x; {b} }}" for at, b in enumerate(FAULTS)
    )
    return kl.RawModule(code="\n".join((VARIABLES, *kernels)))


@pytest.mark.parametrize(("at", "message"), list(enumerate(FAULTS.values())))
def test_faults(faulty, at, message):
    y = np.zeros(100, np.int32)
    with pytest.raises(kl.KernelFault, match=re.escape(message)) as caught:
        faulty.get_function(f"k{at}")(2, 64, (y, 0))
    assert caught.value.line == at + 2
    assert not y.any()


def test_a_fault_names_the_thread_and_block_on_every_axis():
    kernel = kernel_of("if (threadIdx.y == 2 && t == 3 && blockIdx.z == 1) y[n] = 1;")
    with pytest.raises(kl.KernelFault, match=re.escape("thread (3, 2) of block (0, 0, 1) wrote y[4]")):
        kernel((2, 1, 2), (4, 4), (np.zeros(4, np.int32), 4))


def test_a_fault_in_a_header_is_on_the_line_that_called_it(tmp_path):
    (tmp_path / "put.h").write_text(
        "\n\n\n\n\n\n__device__ __noinline__ void put(int* p) { atomicAdd(p, 1); }"
    )
    code = '#include "put.h"\n__global__ void k(int* y, int n) {\nput(y);\nput(y + n);\n}'
    with pytest.raises(kl.KernelFault, match=r"y\[1\]") as caught:
        kl.RawKernel(code, "k", options=(f"-I{tmp_path}",))(1, 1, (np.zeros(1, np.int32), 1))
    assert caught.value.line == 4


def test_endless_recursion_overflows_the_stack():
    before = "__device__ __noinline__ int down(int* y) { return *y ? 0 : down(y) * 3 + ++*y; }"
    with pytest.raises(kl.KernelFault, match="overflowed its stack"):
        kernel_of("y[0] = down(y);", before)(1, 1, (np.zeros(1, np.int32), 1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "if (t < 40) { y[t] = 1; __syncthreads(); y[t + 1]++; }\n__syncthreads();",
            "40 threads wait at the barrier on line 2, and 24 threads wait at the barrier on line 3",
        ),
        (
            "if (t < 32) { __syncthreads(); y[t]++; }\n__syncthreads();",
            "32 threads wait at the barrier on line 2",
        ),
        (
            "if (t < 8) y[t] = __shfl_down_sync(~0u, t, 1);\n__syncthreads();",
            "8 threads wait for their warp on line 2",
        ),
        (
            "if (t < 16) __syncthreads();\ny[t] = t;",
            "16 threads wait at the barrier on line 2, and others went past",
        ),
        (
            "if (blockIdx.x > n) return; if (t < 16) __syncthreads();  // no return here\ny[t] = t;",
            "16 threads wait at the barrier on line 2, and others went past",
        ),
        (
            "if (t >= 60 + n || y[t]) { return; } if (t < 16) __syncthreads();\ny[t] = t;",
            "16 threads wait at the barrier on line 2, and others went past",
        ),
        ('asm volatile("bar.sync 1, 96;");', "64 threads wait at the barrier on line 2"),
    ],
)
def test_barriers_that_part_of_a_block_cannot_reach(body, message):
    with pytest.raises(kl.KernelFault, match=message) as caught:
        kernel_of(body)(1, 64, (np.zeros(100, np.int32), 0))
    assert caught.value.line == 2


@pytest.mark.parametrize(
    "shape",
    [
        "if (t >= n) return; WORK",
        "if (t >= n) { y[t] = 0; return; } WORK",
        "if (t >= n) y[t] = 0;\nif (t >= n) return;\nWORK",
        "if (t > 90) return;\nif (t >= n) { y[t] = 0; return; } WORK",
        "if (t > 90) return; if (t >= n) y[t] = 0; if (t >= n) return; WORK",
        "if (t >= n) y[t] = 0;\nif (t >= n || y[95]) return;\nWORK",
        "if (t < n) { WORK }",
    ],
)
def test_threads_that_have_returned_do_not_hold_up_a_barrier(device, shape):
    y, work = np.zeros(96, np.int32), "__shared__ int s[20]; s[t] = t; __syncthreads(); y[t] = s[n - 1 - t];"
    kernel_of(shape.replace("WORK", work))(1, 96, (y, 20))
    assert y[:20].tolist() == list(range(20))[::-1]


@pytest.mark.parametrize(
    "spin",
    [
        "while (!*(volatile int*)y);",
        "for (unsigned i = 1; i != n; i += 2) y[i % 4]++;",
        "while (n < 1) __syncthreads();",
    ],
)
def test_a_timeout_names_the_loop(spin):
    with pytest.raises(kl.KernelTimeout, match=r"still running after 0\.2 s") as caught:
        kernel_of(f"y[4 + t] = 1;\n{spin}\ny[0] = 2;")(3, 64, (np.zeros(100, np.int32), 0), timeout=0.2)
    assert caught.value.line == 3


SHARED = "__shared__ int s[64]; "
RACES = {
    "read after write": SHARED + "s[t] = t;\ny[t] = s[63 - t];",
    "within a warp": SHARED + "s[t] = t;\ny[t] = s[t ^ 1];",
    "write after read": SHARED + "s[t] = t; __syncthreads(); y[t] = s[t % 32];\nif (t >= 32) s[t - 32] = -1; "
    "__syncthreads(); y[t] += s[t];",
    "an earlier reader": SHARED
    + "s[t] = t; __syncthreads(); y[t] = s[n];\n__syncwarp(); if (t == 63) s[0] = 5; "
    "__syncthreads(); y[t] += s[t];",
    "two writers": SHARED + "if (t == 1) s[n] = 1;\nif (t == 40) s[2 * n] = 2; __syncthreads(); y[t] = s[0];",
    "syncwarp is not enough": SHARED + "s[t] = t; __syncwarp();\ny[t] = s[t ^ 32];",
    "another tile's syncwarp": SHARED + "s[t] = t; __syncwarp(0xffu << t % 32 / 8 * 8);\ny[t] = s[t ^ 8];",
    "clearing and counting": SHARED + "s[t] = 0;\natomicAdd(s + 63 - t, 1); __syncthreads(); y[t] = s[t];",
    "counting and reading": SHARED + "s[t] = 0; __syncthreads(); atomicAdd(s + n, 1);\ny[t] = s[2 * n];",
    "a read that is chosen": SHARED + "if (t == 0) s[0] = y[9]; __syncwarp();\ny[t] = t < 33 ? s[0] : 3;",
    "a read that is not passed over": SHARED
    + "if (t == 0) s[0] = y[9]; __syncwarp();\ny[t] = t > 32 + n ? 3 : s[0];",
    "a read after &&": SHARED + "if (t == 0) s[0] = y[9]; __syncwarp();\nif (t < 33 && s[0] < 1) y[t] = 1;",
    "one byte of a word": SHARED
    + "s[t] = 0; __syncthreads(); if (t == 1) ((char*)s)[n + 3] = 1;\ny[t] = s[n];",
}


@pytest.mark.parametrize("case", RACES)
def test_shared_races_name_both_lines(case):
    kernel, args = kernel_of(RACES[case]), (np.zeros(64, np.int32), 0)
    with pytest.warns(kl.RaceWarning, match=r"race on (shared s\[|a part of s in shared)") as caught:
        kernel(1, 64, args)
    assert {"2", "3"} <= set(re.findall(r"on line (\d)", str(caught[0].message)))
    assert kernel.trial(1, 64, args).status == "race"


def test_a_shared_number_is_named_without_an_index():
    kernel = kernel_of("__shared__ int total; if (t == 0) total = n;\ny[t] = total;")
    assert "race on shared total: " in kernel.trial(1, 64, (np.zeros(64, np.int32), 1)).message


def test_a_missing_barrier_is_found_even_when_the_data_hides_it():
    body = (
        SHARED
        + "int sum = 0; for (int i = 0; i < n; i++) { s[t] = 1; __syncthreads(); sum += s[t ^ 63]; }"
        + "y[t] = sum;"
    )
    assert kernel_of(body).trial(1, 64, (np.zeros(64, np.int32), 3)).status == "race"


@pytest.mark.parametrize(
    ("body", "blocks", "message"),
    [
        ("y[0] += t + 1;", 1, r"race on y\[0\]"),
        ("if (t == 0) y[0] += 1;", 2, "block 0 .* block 1 .* Blocks run in any order"),
        (
            "if (t == 0) { y[1 + blockIdx.x] = 5; if (atomicAdd(y, 1)) y[3] = y[1] + y[2]; }",
            2,
            r"call __threadfence\(\)",
        ),
        ("y[blockIdx.x * 64 + t] = y[(blockIdx.x * 64 + t + 64) % 128] + 1;", 2, "race on y"),
        (
            SHARED + "if (t < 60) s[t] = t; __syncthreads(); y[t] = s[t + n];",
            1,
            r"shared s\[60\] .* nothing had written",
        ),
        (
            SHARED + "if (!blockIdx.x) s[t] = t; __syncthreads(); y[64 * blockIdx.x + t] = s[t + n];",
            2,
            "block 1 .* nothing",
        ),
        (
            SHARED + "if (t < 5) s[t] = t; __syncthreads(); "
            "for (int i = 0; i < 8; i++) y[t] += i < 6 + n ? s[i] : 0;",
            1,
            r"shared s\[5\] .* nothing had written",
        ),
        (SHARED + "atomicAdd(s + t % 4, 1); __syncthreads(); y[t] = s[t % 4];", 1, "nothing had written"),
    ],
)
@pytest.mark.filterwarnings("error::kernellab.RaceWarning")
def test_trials_look_further_than_launches(body, blocks, message):
    kernel, args = kernel_of(body), (np.zeros(128, np.int32), 0)
    trial = kernel.trial(blocks, 64, args)
    assert (trial.status, trial.line) == ("race", 2)
    assert re.search(message, trial.message)
    kernel(blocks, 64, args)


CORRECT = {
    "the same value": SHARED + "s[n] = 7; y[0] = s[2 * n];",
    "the same flag": SHARED
    + "s[t] = 0; __syncthreads(); if (t % 3) s[n] = 1; __syncthreads(); y[1] = s[2 * n];",
    "bytes of one word": "__shared__ char c[64]; c[t] = t; y[64 * blockIdx.x + t] = c[t + n];",
    "syncwarp": SHARED + "s[t] = t; __syncwarp(); int v = s[t ^ 1]; __syncwarp(); s[t] = v; __syncthreads(); "
    "y[t] = s[63 - t];",
    "a tile's syncwarp": SHARED + "s[t] = t; __syncwarp(0xffu << t % 32 / 8 * 8); y[t] = s[t ^ 7];",
    "a chain of syncwarps": SHARED + "if (t == 0) s[n] = 1; if (t < 2) __syncwarp(3); "
    "if (t == 1 || t == 2) __syncwarp(6); if (t == 2) y[0] = s[0];",
    "a shuffle between": SHARED
    + "s[t] = t; __syncthreads(); int v = __shfl_xor_sync(~0u, s[t ^ 1], 1); s[t] = v + 1; "
    "__syncthreads(); y[t] = s[63 - t];",
    "two buffers": "__shared__ int s[2][64]; s[0][t] = t; for (int i = 0; i < 9 + n; i++) { __syncthreads(); "
    "s[~i & 1][t] = s[i & 1][63 - t] + 1; } y[t] = s[1][t];",
    "minus one was written": SHARED + "s[t] = n - 1; __syncthreads(); y[t] = s[63 - t];",
    "global memory and a barrier": "y += 64 * blockIdx.x; y[t] = t; __syncthreads(); n = y[63 - t]; "
    "__syncthreads(); y[t] = n;",
    "a read that is not chosen": SHARED + "if (t == 0) s[0] = n; __syncwarp(); y[t] = t < 32 ? s[0] : 3;",
    "a read that && leaves out": SHARED
    + "if (t == 0) s[0] = n; __syncwarp(); if (t < 32 && s[0] < 1) y[t] = 1;",
    "a read that || leaves out": SHARED
    + "if (t == 0) s[0] = n; __syncwarp(); if (t > 31 || s[0] < 1) y[t] = 1;",
    "an unrolled sum that stops short": SHARED + "if (t < 5 + n) s[t] = t; __syncthreads(); int v = 0; "
    "for (int i = 0; i < 8; i++) v += i < 5 + n ? s[i] : 0; y[t] = v;",
    "the padding of a struct": "struct P { double a; int b; }; __shared__ P s[64]; s[t].a = t, s[t].b = n; "
    "__syncthreads(); if (t < 8) ((P*)y)[8 * blockIdx.x + t] = s[63 - t];",
    "many reads": SHARED + "s[t] = t; __syncthreads(); int v = 0; for (int i = 0; i < 5000 + n; i++) "
    "v += s[(i + t) % 64]; __syncthreads(); s[t] = v; y[t] = s[t + n];",
}


@pytest.mark.parametrize("case", CORRECT)
def test_no_false_alarms(case):
    trial = kernel_of(CORRECT[case]).trial(2, 64, (np.zeros(128, np.int32), 0))
    assert trial.status == "ok", trial.message
