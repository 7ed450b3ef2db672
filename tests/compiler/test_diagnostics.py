import re

import pytest

from kernellab import compiler
from kernellab.errors import CompileError, UnsupportedError
from tests.compiler.helpers import build, errors, request


@pytest.mark.parametrize(
    "code",
    [
        "__global__ void k() { oops = 1; }",
        "__global__ void k() {\n\t/* größe 核 */\toops = 1; }",
        '#include <cstdio>\nextern "C" __global__ void k() { printf("é"); oops = 1; }',
        "#define TWICE(x) (2 * (x))\n__global__ void k(int* y) { *y = 1 + oops; *y = TWICE(1); }",
        "__global__ void k(int* y) { *y = 1 + \\\n  oops; }",
        "void host() { k<<<1, 1>>>(); } __global__ void k() { oops = 1; }",
    ],
)
def test_the_caret_is_on_the_token(code):
    (error,) = errors(code)
    assert error.source_line == code.split("\n")[error.line - 1]
    assert error.source_line[error.column - 1 :].startswith("oops")


def test_an_error_in_a_macro_is_at_its_use():
    (error,) = errors("#define BAD(x) x + oops\n__global__ void k(int* y) {\n  *y = BAD(1);\n}")
    assert (error.line, error.column) == (3, 8)


def test_an_error_in_a_header_is_at_the_include_that_leads_to_it(tmp_path):
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')
    (tmp_path / "inner.h").write_text("\n\n__device__ int f() { return oops; }\n")
    (error,) = errors('// first\n#include "outer.h"\n', directory=str(tmp_path))
    assert error.line == 2
    assert error.message.startswith('in inner.h, line 3, column 29: identifier "oops" is undefined')


def test_an_error_in_a_headers_template_is_at_the_line_that_instantiates_it(tmp_path):
    (tmp_path / "t.h").write_text(
        "template <class T> void f(T x) { x.y; }\ntemplate <class T> void g(T x) { f(x); }"
    )
    (error,) = errors('#include "t.h"\n__global__ void k() {\n  g(1);\n}', directory=str(tmp_path))
    assert (error.line, error.column) == (3, 3)
    assert "in t.h, line 1" in error.message
    assert "T=int" in error.message


def test_an_error_in_the_toolkits_template_is_at_the_users_line():
    code = """#include <cuda/std/array>
        __global__ void k() {
            cuda::std::array<int, 2> a;
            cuda::std::get<5>(a);
        }"""
    error = errors(code)[0]
    assert error.line == 4
    assert re.match(r"in \S*array, line \d+: static assertion", error.message)


@pytest.mark.parametrize(
    ("code", "line", "text"),
    [
        ('__global__ void k() {\n  asm("nonsense;");\n}', 2, "nonsense"),
        (
            "\n__global__ void k(int* y) {\n  __shared__ int t[1 << 14]; t[*y] = 1; *y = t[y[1]]; }",
            2,
            "65536 bytes",
        ),
        ("__device__ int f(int);\n__global__ void k(int* y) {\n  *y = f(1);\n}", 3, "'f(int)'"),
        ("__global__ void k() {\n  int x = 1;\n\n", 2, 'expected a "}" at the end'),
        ('\n#include "absent.h"', 2, "--header"),
        ("\n#error give a size", 2, "give a size"),
        ("__global__ void k() {}\n\0__global__ void lost() {}", 2, "NUL"),
        ("__global__ void k() {}".encode("utf-16-le").decode(), 1, "UTF-16"),
    ],
)
def test_errors_from_every_stage_have_a_line(code, line, text):
    error = errors(code)[0]
    assert error.line == line
    assert text in error.message


def test_too_much_shared_memory_can_be_told_from_other_errors():
    code = "__global__ void k(int* y) { __shared__ int t[1 << 14]; t[*y] = 1; *y = t[y[1]]; }"
    assert compiler.exceeds_shared_memory(CompileError(errors(code)))
    assert not compiler.exceeds_shared_memory(CompileError(errors("oops")))


@pytest.mark.parametrize(
    ("statement", "character", "text"),
    [
        ("printf(“a”);", "“", 'Type " in its place'),
        ("*y = 2 – 1;", "–", "Type - in its place"),
        ("*y = 1；", "；", "Type ; in its place"),
        ("*y =\u00a01;", "\u00a0", "no-break space"),
        ("*y\u200b = 1;", "\u200b", "zero width space"),
        ("*у = 1;", "у", "cyrillic"),
    ],
)
def test_look_alikes_are_named(statement, character, text):
    code = f"__global__ void k(int* y) {{ /* “fine” */ {statement} }}"
    error = errors(code)[0]
    assert text in error.message
    assert code[error.column - 1] == character


def test_a_look_alike_in_a_macro_is_named():
    error = errors("#define LESS(x) (x – 1)\n__global__ void k(int* y) { *y = LESS(2); }")[0]
    assert (error.line, error.column) == (1, 20)


def test_warnings_come_with_a_binary():
    built = compiler.submit(request("__global__ void k() { int unused; }"))
    built.wait()
    assert [(d.severity, d.line, d.column) for d in built.diagnostics] == [("warning", 1, 27)]


def test_an_unknown_architecture_lists_the_known_ones():
    assert "sm_80" in errors("", arch="sm_12")[0].message


@pytest.mark.parametrize(
    "options",
    [
        ("--use_fast_math", "-std=c++20"),
        ("-D", "N=1", "-UM"),
        ("-Xptxas", "-O1", "-Xptxas=-dlcm=cg"),
        ("-G",),
        ("--std c++14",),
    ],
)
def test_options_reach_nvrtc(options):
    binary = build("__global__ void k(float* x) { *x = 1 / x[1]; }", options=options)
    assert ("approx" in binary.ptx) == ("--use_fast_math" in options)
    assert str(binary.entries["k"].signature) == "k(float* x)"


@pytest.mark.parametrize(
    "option", ["-arch=sm_90", "-rdc=true", "--time=out.csv", "-Xptxas=-o=out", "--pch", "-x"]
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(option):
    with pytest.raises(UnsupportedError, match=option):
        compiler.submit(request("", options=(option,)))


def test_a_bad_value_for_an_option_is_a_compile_error():
    assert "std" in errors("", options=("--std=c++99",))[0].message


def test_precompiling_adds_no_warning_of_its_own():
    built = compiler.submit(request("#include <mma.h>\n__global__ void k() {}"))
    assert built.wait().entries
    assert not built.diagnostics


def test_a_missing_semicolon_is_on_the_line_that_lacks_it():
    (error, *_) = errors("__global__ void k(int* y) {\n  int x = 12 // twelve\n\n  y[0] = x;\n}")
    assert (error.line, error.column) == (2, 11)


@pytest.mark.parametrize(("name", "header"), [("half", "cuda_fp16.h"), ("__nv_bfloat16", "cuda_bf16.h")])
def test_a_type_without_its_header_names_the_header(name, header):
    first, second = errors(f"__global__ void k({name}* y, int n) {{}};\n__global__ void j() {{ oops; }}")
    assert header in first.message
    assert "oops" in second.message


def test_a_missing_semicolon_inside_a_macro_stays_at_its_use():
    code = "#define MAKE(n, v) __global__ void n(int* y) { *y = v; }\nMAKE(a, 1)\nMAKE(b, 2 3)"
    assert errors(code)[0].line == 3
