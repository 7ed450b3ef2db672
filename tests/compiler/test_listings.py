import pickle

from kernellab import compiler
from tests.compiler.helpers import build, digests

CODE = """#include "math.cuh"
__noinline__ __device__ float called(float x) { return x * x * x; }
__global__ void k(float* x) {
    float a = x[0];
    float b = inlined(a);
    x[1] = called(b);
}
__global__ void other(double* x) { *x = sqrt(*x); }"""
HEADER = (
    "\n" * 20
    + "__device__ float inlined(float x) { return __sinf(x); }\n__global__ void far(int* y) { *y = 1; }"
)


def line_of(rows, text):
    return next(row.line for row in rows if text in row.text)


def test_rows_carry_the_users_lines_through_headers(tmp_path):
    (tmp_path / "math.cuh").write_text(HEADER)
    binary = build(CODE, directory=str(tmp_path))
    size = len(pickle.dumps(binary))
    ptx, sass = (
        listing(binary, binary.entries["k"]) for listing in (compiler.ptx_listing, compiler.sass_listing)
    )
    assert [line_of(ptx, text) for text in ("ld.global", "sin.approx", "st.global", "mul.")] == [4, 5, 6, 2]
    assert [line_of(sass, text) for text in ("LDG", "MUFU.SIN", "STG")] == [4, 5, 6]
    assert "sqrt" not in compiler.ptx(binary, binary.entries["k"])
    assert "// line 5: float b = inlined(a);" in compiler.sass(binary, binary.entries["k"])

    far = binary.entries["far"]
    assert far.line == line_of(compiler.sass_listing(binary, far), "STG") == binary.includes["math.cuh"] == 1
    assert compiler.sass_listing(binary, binary.entries["k"]) is sass
    assert len(pickle.dumps(binary)) == size  # what is kept does not travel to workers


def test_the_digest_follows_the_code_and_not_its_layout():
    code = """
        __device__ int f(int x) { return x + 1; }
        __device__ int (*table[])(int) = {f};
        __constant__ int bias = 1;
        __global__ void __launch_bounds__(64) k(int* y) { if (*y) *y = table[y[1]](bias); }"""

    def digest(text):
        return digests(build(text))["k"]

    assert digest("// moved\n__global__ void first(int* y) { if (*y) y[1]++; }\n" + code) == digest(code)
    changes = [("x + 1", "x + 2"), ("bias = 1", "bias = 2"), ("(64)", "(32)")]
    assert len({digest(code), *(digest(code.replace(*change)) for change in changes)}) == 4


def test_a_long_asm_statement_stays_on_the_line_that_uses_it():
    binary = build(
        "#include <cuda_fp16.h>\n__global__ void k(half* y) {\n y[0] = hexp(y[1]);\n}", arch="sm_100"
    )
    for listing in (compiler.ptx_listing, compiler.sass_listing):
        rows = listing(binary, binary.entries["k"])
        assert {row.line for row in rows if "ex2" in row.text.lower()} == {3}
        assert max(row.line or 0 for row in rows) <= 4
