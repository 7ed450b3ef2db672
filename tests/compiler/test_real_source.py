"""Programs as people have them: with host code, standard headers and torch bindings."""

import re

import pytest

from kernellab import compiler
from kernellab.compiler.nvrtc import toolkit
from tests.compiler.helpers import build, digests, errors, request, stored

PROGRAM = r"""
#include <stdio.h>
#include <iostream>
#include <vector>
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/time.h>
using namespace std;
#define CHECK(call) do { if ((call) != cudaSuccess) { fprintf(stderr, "}"); exit(1); } } while (0)

struct __align__(8) Pair { float a, b; };
struct Timer { timeval start; void tick() { gettimeofday(&start, 0); } };
std::vector<float> results;
float* x;
constexpr int twice(int n) { return 2 * n; }
extern "C" void launch(float*);

__global__ void scale(Pair* x, uint n) {
    if (threadIdx.x < n) x[threadIdx.x].a *= twice(3);
}

ostream& operator<<(ostream& out, const Pair& p) { return out << p.a; }
extern "C" void launch(float* x) { scale<<<1, 32>>>((Pair*)x, 32); }
#ifdef WITH_ARGUMENTS
int main(int argc, char** argv) {
#else
int main() {
#endif
    CHECK(cudaMalloc(&x, 256));
    cout << R"(a brace } in a string)" << '}' << 1'000 << endl;
}
"""

TORCH = r"""
#include <torch/extension.h>
#include <c10/cuda/CUDAException.h>
#define CHECK_CUDA(x) TORCH_CHECK(x.device().is_cuda(), #x " must be a CUDA tensor")
#define BIND(name) void name(torch::Tensor t) { gray<<<1, 1>>>(t.data_ptr<half>(), 0); }
inline unsigned cdiv(unsigned a, unsigned b) { return (a + b - 1) / b; }
__global__ void gray(half* x, int64_t n) { x[cdiv(n, 2)] = __float2half(1.f); }
template <typename scalar_t> __global__ void zero(scalar_t* x) { *x = 0; }
torch::Tensor run(torch::Tensor input) {
    CHECK_CUDA(input);
    AT_DISPATCH_FLOATING_TYPES(input.type(), "zero", ([&] { zero<scalar_t><<<1, 1>>>(nullptr); }));
    return input;
}
BIND(first)
BIND(second)
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
"""


def test_a_pasted_program_compiles_and_names_its_host_code():
    binary = build(PROGRAM)
    assert str(binary.entries["scale"].signature) == "scale(Pair* x, unsigned int n)"
    assert binary.entries["scale"].line == 18
    assert {"launch", "main"} <= set(binary.host_functions)
    assert binary.source == PROGRAM


def test_a_torch_extension_compiles():
    binary = build(TORCH)
    assert list(binary.entries) == ["gray"]
    assert binary.templates == ("zero",)
    assert "run" in binary.host_functions


def test_an_error_in_a_pasted_program_keeps_its_place():
    (error,) = errors(PROGRAM.replace("*= twice(3)", "*= thrice(3)"))
    assert (error.line, error.column) == (19, 46)


def test_an_error_in_a_helper_that_a_kernel_calls_is_reported_there():
    code = "float half_of(float x) { return y / 2; }\n__global__ void k(float* x) { *x = half_of(*x); }"
    (error,) = errors(code + "\nint main() { k<<<1, 1>>>(0); }")
    assert (error.line, error.message) == (1, 'identifier "y" is undefined')


def test_host_methods_of_a_struct_that_kernels_use_are_set_aside():
    binary = build("""
        #include <cstdlib>
        struct Grid {
            int width;
            Grid(int w) : width{w} { srand(w); }
            __host__ void show() const { puts("grid"); }
            __device__ int area() const { return width * width; }
        };
        __global__ void k(Grid grid, int* y) { *y = grid.area(); }""")
    assert binary.entries["k"].signature.parameters[0].type.fields == ((0, "int32"),)


def test_host_code_that_shares_a_name_with_a_kernels_variable_is_set_aside():
    code = """#include <string>
        std::string n;
        void y() { n += 'a'; }
        __global__ void k(int* y, int n) { *y = 7; }"""
    assert stored(build(code)) == [7]


def test_a_failed_assertion_is_not_taken_for_host_code():
    (error,) = errors(
        'static_assert(1 > 2, "too wide");\n__global__ void k() {}\nint main() { k<<<1, 1>>>(); }'
    )
    assert "too wide" in error.message


@pytest.mark.parametrize(
    "slip",
    [
        "__global void k(int* y) { *y = 1; }",
        "void k(int* y) { y[threadIdx.x] = oops; }",
        "total = 1;",
        "int f(float) { return oops; } int f(double) { return 2; } "
        "__global__ void k(int* y) { *y = f(1.f); }",
        "struct A { int n; A() { n = oops; } }; __global__ void k(int* y) { A a; *y = a.n; }",
    ],
)
def test_a_slip_is_not_taken_for_host_code(slip):
    assert errors(f"#include <stdio.h>\n{slip}")[0].line == 2


def test_with_no_sign_of_host_code_nothing_is_set_aside():
    assert errors("__global__ void k() {}\nfloat helper() { return oops; }")[0].line == 2


def test_a_main_that_nvrtc_accepts_is_still_named():
    assert build("__global__ void k() {}\nint main() { return 0; }").host_functions == ("main",)


@pytest.mark.parametrize(
    ("includes", "condition"),
    [
        ("", "sizeof(uint) == 4 && sizeof(ushort) == 2 && sizeof(uint64_t) == 8 && int8_t(-1) < 0"),
        ("float.h", "FLT_MAX > 3.4e38f && FLT_MIN < 1.2e-38f && 1 + FLT_EPSILON > 1 && DBL_MAX > 1e308"),
        ("climits", "INT_MAX == 0x7fffffff && INT_MIN < 0 && UINT_MAX + 1 == 0 && UCHAR_MAX == 255"),
        ("math.h", "INFINITY > FLT_MAX && M_PI > 3.14159 && M_PI < 3.1416"),
        ("algorithm cstdint", "std::max(1, 2) == 2 && std::clamp(9, 0, 5) == 5 && std::uint8_t(256) == 0"),
        ("limits type_traits", "std::numeric_limits<int32_t>::max() == INT_MAX && std::is_same_v<int, int>"),
    ],
)
def test_standard_names_have_their_standard_values(includes, condition):
    code = "".join(f"#include <{name}>\n" for name in includes.split())
    assert build(f"{code}static_assert({condition});\n__global__ void k() {{}}").entries


def test_std_math_is_the_device_math():
    plain = "__global__ void k(float* x) { *x = std::sqrt(std::abs(*x)) + std::exp(*x); }"
    assert digests(build(f"#include <cmath>\n{plain}")) == digests(build(plain.replace("std::", "")))


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("typedef char uint;\n__global__ void k(int* y) { *y = sizeof(uint); }", 1),
        ("#ifndef M_PI\n#define M_PI 3\n#endif\n__global__ void k(int* y) { *y = M_PI * 10; }", 30),
        ("__global__ void k(int* y) {\n#ifdef FLT_MAX\n*y = 1;\n#else\n*y = 2;\n#endif\n}", 2),
        ("__global__ void k(int* y) { const int INT_MAX = 5; *y = INT_MAX; }", 5),
        (
            "namespace n { typedef char uint; } using namespace n;\n"
            "__global__ void k(int* y) { *y = sizeof(uint); }",
            1,
        ),
        (
            "namespace std { int max(int, int) { return 9; } }\n"
            "__global__ void k(int* y) { *y = std::max(1, 2); }",
            9,
        ),
        ("int f(int) { return 1; }\n#define F(x) f##x\n__global__ void k(int* y) { *y = F()(0); }", 1),
    ],
)
def test_source_that_nvrtc_accepts_keeps_its_meaning(code, value):
    assert stored(build(code)) == [value]


@pytest.mark.parametrize("includes", ["", "#include <cooperative_groups.h>\n"])
def test_the_code_is_what_cupys_options_give(includes):
    code = (
        includes + 'extern "C" __global__ void k(float* x, int n) { x[n] = x[0] / sqrtf(x[1]) + sinf(x[2]); }'
    )
    options = ["--std=c++17", "-ftz=true", "--device-as-default-execution-space", "-arch=sm_80", "--no-cache"]
    bare = toolkit.run(code, {}, [*options, *(f"-I{path}" for path in toolkit.include_paths())], [])

    def instructions(ptx):
        return re.findall(r"(?m)^\t[a-z@].*;", ptx)

    assert instructions(build(code).ptx) == instructions(bare.ptx)
    assert "div.rn.ftz.f32" in bare.ptx


def test_all_of_cub_is_narrowed_to_what_is_used():
    binary = build("""
        #include <cub/cub.cuh>
        __global__ void total(uint64_t* x) {
            using Reduce = cub::BlockReduce<uint64_t, 64>;
            __shared__ Reduce::TempStorage storage;
            uint64_t items[2];
            cub::LoadDirectBlocked(threadIdx.x, x, items);
            x[0] = Reduce(storage).Sum(items[0] + cub::ThreadLoad<cub::LOAD_CG>(x));
        }""")
    assert list(binary.entries) == ["total"]
    assert not binary.variables  # CUB's own constants are not the user's


def test_old_c_and_the_driver_header_compile():
    code = """#include <cuda.h>
        #include <cuda/std/limits>
        static_assert(CUDA_VERSION >= 12000);
        __global__ void k(uint64_t* y) { register int n = 3; *y = n; }"""
    assert stored(build(code)) == [3]


def test_std_containers_and_complex_numbers():
    binary = build("""#include <array>
        #include <complex>
        __global__ void k(std::complex<float>* z) {
            std::array<float, 2> parts{std::abs(z[1]), std::abs(-1.f)};
            z[0] = std::exp(z[2]) * parts[0];
        }""")
    assert binary.entries["k"].signature.parameters[0].type.pointee.dtype == "complex64"


def test_torchs_types_in_a_kernel_are_refused_by_name():
    assert (
        "torch's own types"
        in errors("#include <torch/types.h>\n__global__ void k(at::Half* x) {}")[0].message
    )


def test_ndebug_turns_assertions_off():
    code = "#include <assert.h>\n__global__ void k(int n) { assert(n); }"
    assert "__assertfail" in build(code).ptx
    assert "__assertfail" not in build(f"#define NDEBUG\n{code}").ptx
    assert "__assertfail" not in build(code, defines={"NDEBUG": 1}).ptx
    assert "__assertfail" in build(code, defines={"NDEBUG": False}).ptx


def test_as_cupy_makes_no_allowances():
    assert "stdio.h" in errors(PROGRAM, as_cupy=True)[0].message
    assert '"uint" is undefined' in errors("__global__ void k(uint n) {}", as_cupy=True)[0].message


@pytest.mark.parametrize("code", [PROGRAM, TORCH], ids=["program", "torch"])
def test_standalone_source_needs_no_allowances(code):
    plain = compiler.standalone(request(code))
    assert digests(build(plain, as_cupy=True)) == digests(build(code))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("cp1252"),
        lambda text: text.rstrip().encode(),
    ],
    ids=["byte-order mark", "CRLF", "CR", "Windows-1252", "no last newline"],
)
def test_files_compile_however_they_were_saved(save, tmp_path):
    folder = tmp_path / "größe 核"
    folder.mkdir()
    (folder / "maße.h").write_bytes(save("#define SUM \\\n  (1 + 2) // Größe\n"))
    (folder / "sum.h").write_bytes(b'#include "ma\xc3\x9fe.h"\n')
    (folder / "nüll.cu").write_bytes(
        save('#include "sum.h"\n// “é”\n__global__ void k(int* y) { *y = SUM; }\n')
    )
    binary = compiler.submit(compiler.Request.from_file(folder / "nüll.cu", "sm_80")).wait()
    assert (stored(binary), binary.entries["k"].line) == ([3], 3)
    assert {row.line for row in compiler.ptx_listing(binary, binary.entries["k"])} == {3}


def test_pasted_text_may_have_a_mark_and_crlf():
    (error,) = errors("\ufeff__global__ void k() {\r\n  x = 1;\r\n}\r\n")
    assert (error.line, error.column, error.source_line) == (2, 3, "  x = 1;")


def test_kernels_are_declared_without_compiling():
    code = PROGRAM + "namespace a::b { template <class T, int N = 4> __global__ void t(T (*x)[N], int) {"
    assert compiler.declared_kernels(code) == (
        compiler.DeclaredKernel("scale", 18, ("x", "n"), None),
        compiler.DeclaredKernel("a::b::t", 32, ("x", "arg1"), ("T", "N")),
    )
