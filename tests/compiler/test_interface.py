"""Kernels and variables: their names, their types and what ptxas gave them."""

import numpy as np
import pytest

from kernellab import compiler
from tests.compiler.helpers import build, errors


def types_of(binary, name="k"):
    return {parameter.name: parameter.type for parameter in binary.entries[name].signature.parameters}


def test_kernels_go_by_their_source_names():
    binary = build(
        """
        extern "C" __global__ void plain() {}
        extern "C" { __global__ void in_block(int n) {} }
        namespace a::b { __global__ void nested() {} extern "C" __global__ void flat(float x) {} }
        namespace { __global__ void hidden() {} }
        static __global__ void local() {}
        template <class T, unsigned N> __global__ void scale(T* x) {}
        template __global__ void scale<int, 2>(int*);
        __global__ void twice(int* x) {}
        __global__ void twice(float* x) {}
        #define MAKE(name) extern "C" __global__ void name##_kernel(double* made, short) {}
        MAKE(macro)""",
        name_expressions=("scale< float,4 >",),
    )
    assert {str(entry.signature) for entry in binary.entries.values() if "(" not in entry.name} == {
        "plain()",
        "in_block(int n)",
        "a::b::nested()",
        "a::b::flat(float x)",
        "hidden()",
        "local()",
        "scale<float, 4>(float* x)",
        "scale<int, 2>(int* x)",
        "macro_kernel(double* made, short arg1)",
    }
    assert {"twice(int*)", "twice(float*)"} < set(binary.entries)
    assert binary.templates == ("scale",)


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_scalars_vectors_and_pointers(linkage):
    found = types_of(
        build(f"""
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        typedef double real;
        {linkage} __global__ void __launch_bounds__(64) k(
            const real* __restrict__ a, volatile unsigned char b[], const size_t n, bool flag, half h,
            __nv_bfloat162* pairs, float3 v, uint4 w, void* any, const float** rows,
            float (*tile)[16]) {{}}""")
    )
    assert (found["a"].spelling, found["a"].pointee.dtype, found["a"].pointee.const) == (
        "const double*",
        "float64",
        True,
    )
    assert (found["b"].pointee.dtype, found["b"].pointee.const) == ("uint8", False)
    assert [found[name].dtype for name in ("n", "flag", "h")] == ["uint64", "bool", "float16"]
    assert (found["pairs"].pointee.kind, found["pairs"].pointee.dtype) == ("vector", "bfloat16")
    assert [(found[name].size, found[name].alignment) for name in "vw"] == [(12, 4), (16, 16)]
    assert found["any"].pointee.kind == "void"
    assert found["rows"].pointee.pointee.dtype == "float32"
    assert found["tile"].pointee.dtype == "float32"


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])  # NVRTC has two code generators
def test_structs_and_enums(arch):
    found = types_of(
        build(
            """
        enum Mode { ADD, SUB };
        enum class Small : unsigned char { A = 200 };
        struct Base { char tag; };
        struct Point : Base { double w; float2 xy; short grid[2][2]; Mode mode; static constexpr int K = 1; };
        typedef struct { int n; struct { float* data; } inner; } View;
        union Bits { int i; float f; };
        struct Node { Node* next; };
        template <class T> struct __align__(16) Box { T value; };
        __global__ void k(Point p, const Point* points, View view, Bits bits, Mode mode, Small small,
                          Node* node, Box<short> box) { node->next = node; }""",
            arch=arch,
        )
    )
    dtype = np.dtype("i1, f8, f4, f4, i2, i2, i2, i2, i4", align=True)
    assert found["p"].fields == tuple((offset, field.name) for field, offset in dtype.fields.values())
    assert (found["p"].size, found["p"].holds_pointer) == (dtype.itemsize, False)
    assert (found["points"].pointee.fields, found["points"].pointee.const) == (found["p"].fields, True)
    assert (found["view"].spelling, found["view"].holds_pointer) == ("View", True)
    assert (found["bits"].kind, found["bits"].fields) == ("struct", None)
    assert [found[name].dtype for name in ("mode", "small")] == ["int32", "uint8"]
    assert found["node"].pointee.holds_pointer
    assert (found["box"].size, found["box"].alignment, found["box"].fields) == (16, 16, ((0, "int16"),))


@pytest.mark.parametrize("header", ["cupy/complex.cuh", "cuda/std/complex"])
def test_complex_numbers(header):
    name = "complex" if "cupy" in header else "cuda::std::complex"
    found = types_of(
        build(f"""#include <{header}>
        struct S {{ {name}<float> z; }};
        __global__ void plain({name}<float> z, const {name}<double>* x) {{}}
        __global__ void k({name}<double> z, S s) {{}}""")
    )
    assert (found["z"].dtype, found["s"].fields) == ("complex128", ((0, "complex64"),))


def test_a_kernel_that_the_preprocessor_chose():
    code = """#if WIDE
        extern "C" __global__ void k(double* wide) {}
        #else
        extern "C" __global__ void k(float* x) {}
        #endif"""
    assert str(build(code).entries["k"].signature) == "k(float* x)"
    assert str(build(code, defines={"WIDE": 1}).entries["k"].signature) == "k(double* wide)"


def test_variables():
    binary = build("""
        #define TAPS 3
        struct Config { int n; float gain; };
        __constant__ float weights[2][TAPS];
        __constant__ Config config;
        __device__ unsigned long long total = 5, other;
        namespace ns { static __device__ int flag; }
        __device__ float* buffer;
        const int fixed = 3;
        constexpr float table[2] = {1, 2};
        __global__ void k(int* y) {
            static __device__ int calls;
            static float seen[4];
            *y = ++calls + seen[*y]++ + table[*y] + fixed + ns::flag++;
            printf("%d", *y);
        }""")
    assert {v.name: (v.type.spelling, v.shape, v.space) for v in binary.variables.values()} == {
        "weights": ("float", (2, 3), "constant"),
        "config": ("Config", (), "constant"),
        "total": ("unsigned long long", (), "global"),
        "other": ("unsigned long long", (), "global"),
        "ns::flag": ("int", (), "global"),
        "buffer": ("float*", (), "global"),
        "k::calls": ("int", (), "global"),
        "k::seen": ("float", (4,), "global"),
    }
    assert all(variable.symbol in binary.ptx for variable in binary.variables.values())


def test_resources():
    code = """
        __global__ void small() {}
        __global__ void __launch_bounds__(256) k(float* x, int n) {
            __shared__ float tile[100];
            float own[64], sums[48] = {};
            for (int i = 0; i < 64; i++) own[i] = x[i];
            for (int step = 0; step < n; step++)
                for (int i = 0; i < 48; i++) sums[i] += x[step * 48 + i] * sums[47 - i];
            tile[n] = own[n];
            __syncthreads();
            for (int i = 0; i < 48; i++) x[i] = sums[i] + tile[i];
        }"""
    entry = build(code).entries["k"]
    assert (entry.max_threads, entry.resources.shared_bytes, entry.resources.spill_bytes) == (256, 400, 0)
    assert entry.resources.local_bytes == 256
    assert entry.resources.registers > 48 > build(code).entries["small"].resources.registers
    squeezed = build(code.replace("__launch_bounds__(256)", ""), options=("--maxrregcount", "32")).entries[
        "k"
    ]
    assert squeezed.resources.registers == 32
    assert squeezed.resources.spill_bytes > 0


def test_a_wrong_name_expression_is_named():
    error = errors("\ntemplate <int N> __global__ void k() {}", name_expressions=("k<1>", "k<float>"))[0]
    assert error.line == 2
    assert "k<float>" in error.message


def test_canonical_names():
    spellings = ["ns::k<unsigned int, A<4>>", "& ::ns :: k< unsigned  int,A<4> >"]
    assert {compiler.canonical_name(name) for name in spellings} == {spellings[0]}


def test_a_namespace_of_the_users_may_share_a_librarys_name():
    binary = build("namespace cuda { __device__ int count; __global__ void k() { count++; } }")
    assert (list(binary.entries), list(binary.variables)) == (["cuda::k"], ["cuda::count"])
