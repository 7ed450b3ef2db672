"""The parts of CUDA C++ that need more than arithmetic: memory spaces, calls, printf and assert."""

import ctypes

import numpy as np
import pytest

import kernellab as kl

pytestmark = pytest.mark.filterwarnings("error::kernellab.RaceWarning")
T = np.arange(64)


def ints(body, before="", threads=64, size=64, shared_mem=0, **options):
    y = np.zeros(size, np.int32)
    code = f"{before}\n__global__ void k(int* y) {{ int t = threadIdx.x; {body} }}"
    kl.RawKernel(code, "k", **options)(1, threads, (y,), shared_mem)
    return y


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


CALLS = """
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__device__ int odd(int n);
__device__ __noinline__ int even(int n) { return n ? 3 * odd(n - 1) % 1000 + n : 1; }
__device__ __noinline__ int odd(int n) { return n ? even(n - 1) * 2 - n : 0; }
__device__ __noinline__ void fill(int* out, int n) {
    int own[2] = {n, n};
    if (n) fill(own + n % 2, n - 1);
    *out = own[0] + own[1];
}
struct Mixed { char c; double d; short s[3]; };
__device__ __noinline__ Mixed turn(Mixed m, int i) { m.s[i] += m.c; m.d *= 2; return m; }
__device__ int twice(int x) { return 2 * x; }
__device__ int next(int x) { return x + 1; }
__device__ int (*table[3])(int) = {twice, next, fib};
struct Shape { __device__ virtual int sides() { return 0; } };
struct Square : Shape { __device__ int sides() override { return 4; } };
__device__ __noinline__ int sides(Shape* shape) { return shape->sides(); }
"""


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_calls(device, options):
    body = """
    y[t] = fib(t % 13);
    y[64 + t] = even(t % 7);
    fill(y + 128 + t, t % 9);
    Mixed m = turn({char(t), 1.5, {1, 2, 3}}, t % 3);
    y[192 + t] = m.s[t % 3] + m.d;
    y[256 + t] = table[t % 3](t % 10);
    Shape plain; Square square;
    y[320 + t] = sides(t % 2 ? &square : &plain);
    """

    def even(n):
        return int(np.fmod(3 * odd(n - 1), 1000)) + n if n else 1

    def odd(n):
        return even(n - 1) * 2 - n if n else 0

    assert ints(body, CALLS, size=384, options=options).reshape(6, 64).tolist() == [
        [fibonacci(t % 13) for t in T],
        [even(t % 7) for t in T],
        [t % 9 * (t % 9 + 1) // 2 for t in T],
        [t % 3 + 1 + t + 3 for t in T],
        [(2 * (t % 10), t % 10 + 1, fibonacci(t % 10))[t % 3] for t in T],
        [t % 2 * 4 for t in T],
    ]


def test_one_pointer_may_lead_each_lane_to_another_space(device):
    before = """
    __constant__ int fixed[64] = {7, 8, 9, 10};
    __device__ int kept[64] = {1, 2, 3, 4, 5};
    __device__ __noinline__ int look(const int* p) {
        return *p + 1000 * __isShared(p) + 2000 * __isLocal(p)
            + 3000 * __isConstant(p) + 4000 * __isGlobal(p);
    }"""
    body = """
    __shared__ int s[64];
    int own = -t;
    s[t] = 2 * t;
    const int* choices[] = {s + t, &own, fixed + t, kept + t};
    y[t] = look(choices[t % 4]);
    """
    expected = np.choose(T % 4, [1000 + 2 * T, 2000 - T, 3000 + 9 * (T == 2), 4000 + 4 * (T == 3)])
    assert (ints(body, before) == expected).all()


def test_static_and_dynamic_shared_memory_are_apart(device):
    body = """
    __shared__ char letters[64];
    extern __shared__ int numbers[];
    extern __shared__ unsigned same[];
    letters[t] = t, numbers[t] = 100 * t;
    __syncthreads();
    y[t] = letters[63 - t] + same[63 - t];
    """
    assert (ints(body, shared_mem=256) == 101 * (63 - T)).all()


def test_variables_may_point_at_each_other(device):
    before = """
    __device__ int pool[4] = {5, 6, 7, 8};
    __device__ int* cursor = pool + 2;
    struct Entry { char tag; const char* text; double weight; };
    __device__ Entry entries[2] = {{1, "ab", 0.5}, {2, "cd", 2.5}};
    """
    y = ints("y[t] = cursor[t % 2] + entries[t % 2].text[1] + 2 * entries[t % 2].weight;", before)
    assert y[:2].tolist() == [7 + ord("b") + 1, 8 + ord("d") + 5]


def test_struct_and_vector_arguments(device):
    code = """
    struct Config { char step; double scale; int offsets[5]; };
    __global__ void k(const __grid_constant__ Config c, short3 v, const uchar4* x, double2* y) {
        int t = threadIdx.x;
        y[t] = {c.scale * c.offsets[t] + c.step, double(x[t].x + x[t].w * v.z)};
    }"""
    layout = np.dtype([("step", "i1"), ("scale", "f8"), ("offsets", "i4", 5)], align=True)
    config, x, y = (
        np.array((-3, 0.5, [2, 4, 6, 8, 10]), layout),
        np.arange(20, dtype=np.uint8),
        np.zeros((5, 2)),
    )
    kl.RawKernel(code, "k")(1, 5, (config[()], np.array([1, 2, -3], np.int16), x, y))
    assert y[:, 0].tolist() == [-2, -1, 0, 1, 2]
    assert (y[:, 1] == x[::4] - 3.0 * x[3::4]).all()


def test_switch_and_a_loop_with_two_ways_in(device):
    cases = " ".join(f"case {n}: v = v * {n + 2} + y[{n}];" + " break;" * (n % 3 > 0) for n in range(12))
    body = f"""
    int v = t, i = 0;
    switch (t % 14) {{ {cases} default: v = -1; }}
    if (t & 1) goto middle;
    for (; i < t % 5; i++) {{ v += 3; middle: v *= 2; }}
    y[64 + t] = v;
    """

    def expected(t):
        n = t % 14
        v = -1 if n > 11 else t * (n + 2) * (1 if n % 3 else n + 3)
        v *= 1 + t % 2
        for _ in range(t % 2, t % 5):
            v = (v + 3) * 2
        return v

    assert ints(body, size=128)[64:].tolist() == [expected(t) for t in range(64)]


def test_inline_ptx_has_scopes_labels_guards_and_carries(device):
    before = r"""
    __device__ int triangle(int n) {
        int sum = 0;
        asm("{ .reg .pred done; .reg .s32 i;\n mov.s32 i, %1;\n"
            "AGAIN: setp.le.s32 done, i, 0; @!done add.s32 %0, %0, i; sub.s32 i, i, 1; @!done bra AGAIN; }"
            : "+r"(sum) : "r"(n));
        return sum;
    }"""
    body = """
    unsigned low, high;
    asm("add.cc.u32 %0, %2, 0xffffffe0; addc.u32 %1, 0, 0;" : "=r"(low), "=r"(high) : "r"(t));
    y[t] = triangle(t) + triangle(t / 2) + 10000 * high + low;
    """
    assert (
        ints(body, before) == T * (T + 1) // 2 + T // 2 * (T // 2 + 1) // 2 + 10000 * (T >= 32) + T - 32
    ).all()


def test_every_thread_of_a_three_dimensional_launch_runs_once(device):
    code = """__global__ void k(int* y) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        y[block * 105 + thread] += block * 105 + thread;
    }"""
    y = np.zeros(17 * 19 * 23 * 105, np.int32)
    kl.RawKernel(code, "k")((17, 19, 23), (7, 5, 3), (y,))
    assert (y == np.arange(y.size)).all()


def test_the_heap_outlives_a_call_and_runs_out(device):
    body = """
    int* own = new int[t + 1];
    for (int i = 0; i <= t; i++) own[i] = i;
    for (int i = 0; i <= t; i++) y[t] += own[y[64] + i];
    delete[] own;
    y[t] += t == 0 && malloc(1 << 30) == nullptr;
    """
    assert (ints(body, size=65)[:64] == T * (T + 1) // 2 + (T == 0)).all()


FORMATS = [
    ("%d|%5d|%-5d|%05d|%+d|% d|%.3d|%.0d", "-1, 22, 33, -44, 5, 6, 7, 0", [-1, 22, 33, -44, 5, 6, 7, 0]),
    ("%u|%x|%#X|%o|%#o|%#x|%hd|%c|%%", "-1, 255, 255, 8, 8, 0, 70000, 65",
     [-1, 255, 255, 8, 8, 0, 70000, 65]),
    ("%d|%lld|%llx", "1, -(1ll << 40), ~0ull", [1, ctypes.c_int64(-(1 << 40)), ctypes.c_int64(-1)]),
    ("%f|%8.2f|%e|%g|%G|%08.1f|%f|%a", "1.5f, -2.25, 1e10, 1e-5, 1e20, -1.0, 1 / 0.0, 0.75",
     [ctypes.c_double(x) for x in (1.5, -2.25, 1e10, 1e-5, 1e20, -1.0, np.inf, 0.75)]),
    ("%s|%6s|%-6s|%.2s|%*d", '"né", "b", "c", "def", 4, 5', ["né".encode(), b"b", b"c", b"def", 4, 5]),
]  # fmt: skip


def test_printf_formats_as_c_does(capsys):
    ints("".join(f'printf("{text}\\n", {arguments});' for text, arguments, _ in FORMATS), threads=1)
    buffer, expected = ctypes.create_string_buffer(200), []
    for text, _, values in FORMATS:
        ctypes.CDLL(None).snprintf(buffer, len(buffer), text.encode(), *values)
        expected.append(buffer.value.decode())
    assert capsys.readouterr().out.splitlines() == expected


def test_printf_stops_after_a_mebibyte_and_the_kernel_goes_on(capsys):
    y = ints('for (int i = 0; i < 100000; i++) printf("%1000d\\n", i); y[t] = 1;')
    assert y.all()
    assert 1e5 < len(capsys.readouterr().out) < 1.2e6


def test_a_failed_assert_names_its_thread_and_keeps_what_was_printed(capsys):
    with pytest.raises(kl.KernelFault, match=r"thread 40 of block 0 failed assert\(t < 40\)") as caught:
        ints('if (t == 0) printf("before\\n");\n assert(t < 40);')
    assert caught.value.line == 3
    assert "before" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "name", "arch"),
    [
        ("y[0] = tex1Dfetch<int>(y[1], 0);", "tex.1d", "sm_80"),
        ('asm volatile("barrier.cluster.arrive;");', "barrier.cluster.arrive", "sm_90"),
        ('asm volatile("wgmma.fence.sync.aligned;");', "wgmma.fence", "sm_90a"),
        ('asm volatile("fence.proxy.async;");', "fence.proxy.async", "sm_90"),
        ('asm volatile("mov.u32 %0, %%pm0;" : "=r"(y[0]));', "%pm0", "sm_80"),
        ('asm("vadd2.u32.u32.u32 %0.h0, %1, %1, %1;" : "=r"(y[0]) : "r"(t));', "vadd2", "sm_80"),
    ],
)
def test_what_is_not_supported_is_refused_before_anything_runs(line, name, arch, capsys):
    with pytest.raises(kl.UnsupportedError, match=name) as caught:
        ints(f'printf("started"); if (y[5])\n{line}', arch=arch)
    assert caught.value.line == 3
    assert "started" not in capsys.readouterr().out


def test_a_kernel_that_asks_for_clusters_is_refused():
    kernel = kl.RawKernel("\n__global__ void __cluster_dims__(2) k() {}", "k", arch="sm_90")
    with pytest.raises(kl.UnsupportedError, match="__cluster_dims__") as caught:
        kernel(2, 1, ())
    assert caught.value.line == 2


def test_long_assembly_in_a_header_stays_on_the_line_that_called_it():
    with pytest.raises(kl.UnsupportedError, match="s16x2") as caught:
        ints("y[t] = __viaddmax_s16x2(t, t, 5);\n\n", arch="sm_100")
    assert caught.value.line == 2


def test_a_kernel_runs_beside_one_that_cannot():
    before = "__global__ void other(int* y) { y[0] = tex1Dfetch<int>(y[1], 0); }"
    assert (ints("y[t] = t;", before) == T).all()


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_100", "sm_120"])
def test_each_architecture_s_dialect(arch):
    body = """
    __shared__ float s[64];
    int own[8];
    for (int i = 0; i < 8; i++) own[(i + y[t]) % 8] = i;
    s[t] = sinf(1e6f * t);
    __syncthreads();
    y[t] = 1000 * s[63 - t] + own[t % 8] + table[t % 3](t % 10) * 10000;
    """
    called = np.array([(2 * (t % 10), t % 10 + 1, fibonacci(t % 10))[t % 3] for t in T])
    expected = 1000 * np.sin(1e6 * (63 - T)) + T % 8 + called * 10000
    np.testing.assert_allclose(ints(body, CALLS, arch=arch), expected, atol=1.1)


def test_constant_expressions_in_inline_ptx(device):
    body = """
    asm("lop3.b32 %0, %1, 12, 010, (0xf0 & 0xcc) | 0xaa;" : "=r"(y[t]) : "r"(t));
    asm volatile("red.add.s32 [%0 + 2 * 128], ~-(3 << 4);" :: "l"(y + t) : "memory");
    """
    assert ints(body, size=128).tolist() == [*(T & 12 | 8), *[47] * 64]


def test_hot_code_gives_the_same_results_and_counts_once_it_is_fused():
    code = """__global__ void k(const float* x, float* y, int* turns) {
        int t = blockIdx.x * 32 + threadIdx.x, n = 0;
        float a = x[t], b = 0;
        #pragma unroll 1
        for (; n < 400 + t % 37 && !(a > 1e30f); n++) { float old = a; a = a * x[t] - b * 1e-3f; b = old; }
        for (int i = 0; i < 300; i++) { a = a * 0.75f + (n >> i % 8 & 1) * x[(t + i) % 64]; n += a > 2; }
        y[t] = a + b, turns[t] = n;
    }"""
    x = np.resize(np.linspace(-1.3, 1.3, 37 * 64, dtype="f4"), 37 * 64 * 100)
    x[5 :: 37 * 64], x[6 :: 37 * 64] = np.nan, 1e-40
    kernel, y, turns = kl.RawKernel(code, "k"), np.zeros_like(x), np.zeros(x.size, np.int32)
    cold = kernel.profile(74, 32, (x, y, turns)).table
    kernel(7400, 32, (x, y, turns))
    for result in (y.view(np.int32), turns):  # the first blocks ran before it was hot, and the last after
        assert (result.reshape(100, -1) == result[: 37 * 64]).all()
    assert kernel.profile(74, 32, (x, y, turns)).table.equals(cold)


def test_a_hot_signed_product_keeps_its_sign():
    code = """__global__ void k(unsigned short* y, int n) {
        unsigned long long x = threadIdx.x;
        unsigned short sum = 0;
        #pragma unroll 1
        for (int i = 0; i < n; i++, x += 7) {
            unsigned short part;
            asm("{ .reg .b64 w; cvt.s64.s8 w, %1; mul.lo.s64 w, w, 32767;"
                "shr.u64 w, w, 17; cvt.u16.u64 %0, w; }"
                : "=h"(part) : "l"(x));
            sum = sum + part;
        }
        y[threadIdx.x] = sum;
    }"""
    y, n = np.zeros(2, np.uint16), 1_000_001
    kl.RawKernel(code, "k")(1, 2, (y, n))
    x = (np.arange(2)[:, None] + 7 * np.arange(n)).astype(np.int8).astype(np.int64)
    assert (y == (x * 32767 >> 17).sum(axis=1).astype(np.uint16)).all()


def test_a_function_pointer_outlives_a_recursive_call(device):
    before = """__device__ __noinline__ int walk(int n, int turns) {
        int (*step)(int) = n & 1 ? twice : next;
        int v = 1;
        #pragma unroll 1
        for (int i = 0; i < turns; i++) v = step(n ? v + walk(n - 1, turns) : v);
        return v;
    }"""

    def walk(n):
        v = 1
        for _ in range(2):
            v += walk(n - 1) if n else 0
            v = 2 * v if n & 1 else v + 1
        return v

    assert ints("y[t] = walk(t % 4, y[t] + 2);", CALLS + before).tolist() == [walk(t % 4) for t in T]
