import copy
import io
import pickle

import cupy
import numpy as np
import pytest

import kernellab as kl

SOURCE = """
#define STEP 1
namespace ns { __global__ void inner(int* y) { *y = STEP; } }
extern "C" __global__ void plain(int* y) { *y = 2; }
template <class T, int N> __global__ void scale(T* y) { *y *= N; }
"""


def result(kernel, dtype=np.int32):
    y = np.ones(1, dtype)
    kernel(1, 1, (y,))
    return y[0]


def test_a_module_compiles_in_the_background_and_its_methods_wait(tmp_path):
    module = kl.RawModule(code=f"#include <mma.h>\n{SOURCE}// {tmp_path}")
    assert module.status == "compiling"
    assert sorted(module.kernels) == ["ns::inner", "plain"]
    assert module.status == "ready"
    assert module.wait() is module
    assert "ns::inner" in repr(module)


def test_an_error_waits_for_whoever_needs_the_binary():
    kernel = kl.RawKernel("__global__ void k() { oops; }", "k")
    with pytest.raises(kl.CompileError):
        kernel(1, 1, ())
    assert kernel.module.status == "failed"
    assert kernel.module.diagnostics[0].column == 23
    with pytest.raises(kl.CompileError):
        kernel.compile(log := io.StringIO())
    assert "oops" in log.getvalue()


def test_kernels_go_by_source_name(device):
    module = kl.RawModule(code=SOURCE, defines={"STEP": 5})
    assert result(module.get_function("ns::inner")) == 5
    assert result(module.get_function("plain")) == 2
    assert result(module.get_function("scale< float,3 >"), np.float32) == 3
    assert result(module.get_function("scale")[np.float64, 4], np.float64) == 4
    assert result(kl.RawKernel(SOURCE, "scale<int, STEP + 5>")) == 6


def test_template_arguments_can_wait_for_a_variant():
    kernel = kl.RawModule(code=SOURCE).get_function("scale<int, FACTOR>")
    assert result(kernel.variant({"FACTOR": 9})) == 9


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("inner", "Did you mean 'ns::inner'"),
        ("plane", "Did you mean 'plain'"),
        ("zzz", "kernels are: .*scale"),
    ],
)
def test_a_miss_lists_the_kernels(name, words):
    with pytest.raises(kl.ArgumentError, match=words):
        kl.RawModule(code=SOURCE).get_function(name)


def test_templates_and_kernels_are_not_confused():
    module = kl.RawModule(code=SOURCE)
    with pytest.raises(kl.ArgumentError, match="is a template"):
        result(module.get_function("scale"))
    with pytest.raises(kl.ArgumentError, match="not a template"):
        module.get_function("plain")[1, 32]


@pytest.mark.parametrize(
    "keywords", [{"backend": "nvcc"}, {"jitify": True}, {"translate_cucomplex": True}, {"path": "k.cubin"}]
)
def test_what_cannot_be_honoured_is_refused_by_name(keywords):
    with pytest.raises(kl.UnsupportedError, match=next(iter(keywords))):
        kl.RawModule(code=SOURCE, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"options": "--use_fast_math"}, {"name_expressions": "k<1>"}, {"defines": ["N"]}, {"code": b""}],
)
def test_a_mistaken_argument_is_named(keywords):
    with pytest.raises(kl.ArgumentError, match=next(iter(keywords))):
        kl.RawModule(**{"code": SOURCE, **keywords})


def test_from_cupy(device):
    assert result(kl.RawKernel.from_cupy(cupy.RawKernel(SOURCE, "plain", ("--use_fast_math",)))) == 2


def test_a_module_keeps_the_headers_that_it_was_made_with(tmp_path):
    (tmp_path / "k.cu").write_text('#include "n.h"\ntemplate <class T> __global__ void k(T* y) { *y = N; }')
    modules = []
    for value in (3, 4):
        (tmp_path / "n.h").write_text(f"#define N {value}")
        modules.append(kl.RawModule.from_file(tmp_path / "k.cu"))
    assert [result(module.get_function("k<int>")) for module in modules] == [3, 4]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda kernel: pickle.loads(pickle.dumps(kernel))])
def test_a_copy_runs_with_variables_of_its_own(duplicate):
    code = "__device__ int v; template <int N> __global__ void k(int* y) { *y = N * v++; }"
    kernel, y = kl.RawModule(code=code).get_function("k")[2], np.zeros(1, np.int32)
    kernel.module.globals["v"] = 21
    duplicate(kernel)(1, 1, (y,))
    assert (y[0], kernel.module.globals["v"]) == (42, 21)


def test_a_misspelt_variant_and_a_numeric_arch_are_refused():
    code = "#define TILE 1\n__global__ void k(int* y) { *y = TILE; }"
    with pytest.raises(kl.ArgumentError, match="Did you mean TILE"):
        kl.RawKernel(code, "k").variant({"TILEE": 2})
    with pytest.raises(kl.ArgumentError, match="sm_80"):
        kl.RawModule(code=code, arch=80)
