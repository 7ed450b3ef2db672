import numpy as np
import pytest

from kernellab import compiler
from kernellab.errors import ArgumentError
from tests.compiler.helpers import build, digests, errors, request, stored

STORE = "\n__global__ void k(int* y) { *y = N; }"


@pytest.mark.parametrize(
    "source",
    [
        "",
        "#define N 1",
        "#  define N /* rows */ 1 // of the tile",
        "#define N (1 + \\\n 2)",
        "#define N",
        "#ifndef N\n#define N 1\n#endif",
        "#ifndef N\n#error give N\n#endif",
        "#if 0\n#define N 1\n#endif",
        "#ifdef BIG\n#define N 2\n#else\n#define N 1\n#endif",
        "// #define N 1",
        "constexpr int N = 1;",
        "static const unsigned M = 2, N = M < 3 ? 1 : 2, K = N > 1;",
        "constexpr int N{1};",
        "__device__ const int N = max(1, 2);",
        "namespace { constexpr auto N = 1; }",
        "enum { M, N = 1 };",
    ],
)
def test_a_define_replaces_the_sources_value_or_supplies_one(source):
    built = compiler.submit(request(source + STORE, defines={"N": 77}))
    binary = built.wait()
    assert stored(binary) == [77]
    assert binary.entries["k"].line == source.count("\n") + 2
    assert not [d for d in built.diagnostics if "redefinition" in d.message]


def test_a_constant_inside_a_kernel_is_replaced_but_a_variable_is_not():
    code = """
        __global__ void k(int* y) { const int N = 1; *y = N; }
        __device__ int other(int m) { const int N = m * 2; return N; }"""
    assert build(code, defines={"N": 77}).source == code.replace("N = 1", "N = 77")


def test_an_expression_stays_one_operand():
    code = "#define N (1 + 1)\n__global__ void k(int* y) { *y = 2 * N; }"
    assert stored(build(code, defines={"N": "3 + 4"})) == [14]


@pytest.mark.parametrize("source", ["", "typedef float T;", "using T = float;", "#define T float"])
def test_a_type_can_be_defined(source):
    binary = build(f"{source}\n__global__ void k(T* x) {{}}", defines={"T": np.float64})
    assert str(binary.entries["k"].signature) == "k(double* x)"


def test_short_names_break_no_header_and_no_member():
    code = """#include <cooperative_groups.h>
        __device__ void between() {}
        #include <cuda/std/array>
        __global__ void k(T* y) {
            y[threadIdx.x] = size + x;
            y[cooperative_groups::this_thread_block().size()] = 1;
        }"""
    assert stored(build(code, defines={"T": "int", "size": 4, "x": 3})) == [7, 1]


def test_a_template_parameter_of_the_same_name_is_left_alone():
    code = """
        template <int BM, int BN> __global__ void gemm(int* y) { *y = BM * 100 + BN; }
        struct Tools { template <int BM> __device__ static int get() { return BM; } };
        static_assert(BM == 64);"""
    binary = build(code, defines={"BM": 64, "BN": 8}, name_expressions=("gemm<BN,BM>",))
    assert (list(binary.entries), stored(binary)) == (["gemm<BN, BM>"], [864])


def test_a_name_expression_may_use_a_launchers_constant():
    code = """template <int BM> __global__ void k(int* y) { *y = BM; }
        void launch(int* y) { const int BM = 1; k<BM><<<1, 1>>>(y); }"""
    assert stored(build(code, defines={"BM": 64}, name_expressions=("k<BM>",))) == [64]


def test_lines_and_columns_stay_the_users():
    code = "#if 0\ntemplate <int BM> void a() {}\n#endif\ntemplate <int BM> void b() {} int c = oops;"
    (error,) = errors(code, defines={"BM": 1})
    assert (error.line, error.column) == (4, 39)
    code = "const int N = 1; __global__ void k(int* y) { *y = N + oops; }"
    (error,) = errors(code, defines={"N": 123456})
    assert (error.column, error.source_line) == (code.index("oops") + 1, code)


def test_a_define_that_breaks_a_variable_says_so():
    assert "n is defined as 4" in errors("__global__ void k(int* y, int n) {}", defines={"n": 4})[0].message


def test_a_value_in_a_header_is_replaced(tmp_path):
    (tmp_path / "tile.h").write_text("#pragma once\nconstexpr int N = 1;\n")
    asked = request(
        '#include "tile.h"\n#include "tile.h"' + STORE, defines={"N": 77}, directory=str(tmp_path)
    )
    binary = compiler.submit(asked).wait()
    assert stored(binary) == [77]
    assert digests(build(compiler.standalone(asked), as_cupy=True)) == digests(binary)


def test_nvrtcs_own_option_still_loses_to_the_source():
    assert stored(build("#define N 1" + STORE, options=("-DN=77",))) == [1]


def test_python_values_are_spelled_as_cpp():
    given = {"A": True, "B": np.int64(3), "C": 0.5, "D": np.dtype("uint8"), "E": np.float32(2), "F": "a + b"}
    assert [text for _, text in compiler.define_pairs(given)] == [
        "true",
        "3",
        "0.5",
        "unsigned char",
        "2.0",
        "a + b",
    ]
    for bad in ({"A B": 1}, {"A": "1\n#include <x>"}, {"A": [1]}):
        with pytest.raises(ArgumentError):
            compiler.define_pairs(bad)


def test_what_the_source_says_of_a_name():
    code = """#define A (4 * 2)
        constexpr int B = 3;
        __global__ void k(int n) { int threads = A * B * C * blockDim.x; } // D"""
    asked = request(code)
    assert [compiler.written_value(asked, name) for name in "ABC"] == ["(4 * 2)", "3", None]
    assert [
        name for name in ("A", "B", "C", "D", "n", "threads", "x") if compiler.mentions(asked, name)
    ] == list("ABC")
    assert compiler.identifiers(asked) >= {"A", "threads"}


@pytest.mark.parametrize("own", ["", "#define FAST", "#define FAST \\\n 1"])
@pytest.mark.parametrize("test", ["#ifdef FAST", "#if defined(FAST)", "#if defined FAST && FAST"])
def test_false_turns_a_switch_off(own, test):
    code = f"{own}\n__global__ void k(int* y) {{\n{test}\n*y = 1;\n#else\n*y = 2;\n#endif\n}}"
    off, on = (build(code, defines={"FAST": value}) for value in (False, True))
    assert (stored(off), stored(on)) == ([2], [1])
    assert off.entries["k"].line == own.count("\n") + 2


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("0.5f", 2, "2.0f"),
        ("0.5f", 0.25, "0.25f"),
        ("(-1e-3f)", -1e-9, "(-1e-09f)"),
        ("1.", 3, "3.0"),
        ("4ull", 8, "8ull"),
        ("0x1f", 8, "8"),
        ("4", 0.5, "0.5"),
        ("0.5f", "1.0 / 3", "1.0 / 3"),
    ],
)
def test_a_number_takes_the_type_of_the_literal_that_it_replaces(old, value, new):
    assert build(f"#define N {old}{STORE}", defines={"N": value}).source == f"#define N {new}{STORE}"


def test_a_misspelt_define_gets_a_warning():
    code = "#define TILE 1\n__global__ void k(int* y) { *y = TILE; }"
    built = compiler.submit(request(code, defines={"tile": 2, "NDEBUG": 1}))
    built.wait()
    (warning,) = built.diagnostics
    assert (warning.severity, warning.message[-18:]) == ("warning", "Did you mean TILE?")


def test_an_auto_constant_keeps_its_type():
    assert "N = 4.0f;" in build(f"constexpr auto N = 2.f;{STORE}", defines={"N": 4}).source
