import numpy as np
import pytest

import kernellab as kl

SOURCE = """
#define FIRST 1
#define SIZE 3
struct Setting { int count; float rate; };
__constant__ float weights[SIZE] = {FIRST, 2, 3};
__constant__ Setting setting;
__device__ float2 corners[2][2];
namespace ns { __device__ int total; }
__device__ int* kept;
template <int N> __global__ void add() { ns::total += N * weights[0] + setting.count; }
__global__ void read(float* y) { *y = weights[0] + corners[1][0].y; }
__global__ void count(int* y) { static __device__ int calls; *y = ++calls; }
__global__ void keep(int* y) { kept = y; }
"""


@pytest.fixture
def module(device):
    return kl.RawModule(code=SOURCE)


def read(kernel):
    y = np.zeros(1, np.float32)
    kernel(1, 1, (y,))
    return y[0]


def test_values_start_as_the_source_says(module):
    assert module.globals["weights"].tolist() == [1, 2, 3]
    assert module.globals["corners"].shape == (2, 2, 2)
    assert module.globals["ns::total"] == 0


def test_assigning_whole_or_in_part(module):
    module.globals["weights"] = np.array([0.5, 0, 0])
    assert read(module.get_function("read")) == 0.5
    module.globals["weights"][0] = 4
    module.globals["corners"][1, 0, 1] += 10
    assert read(module.get_function("read")) == 14
    module.globals["corners"] = 0
    assert read(module.get_function("read")) == 4


def test_launches_and_instances_share_the_values(module):
    module.globals["setting"] = np.array((100, 0.5), "i4,f4")
    before = module.globals["ns::total"]
    module.get_function("add<1>")(1, 1, ())
    module.get_function("add<2>")(1, 1, ())
    assert (before, module.globals["ns::total"]) == (0, 203)
    with pytest.raises(ValueError, match="read-only"):
        before[...] = 1


def test_a_functions_static_variable_carries_over(module):
    y = np.zeros(1, np.int32)
    for _ in range(3):
        module.get_function("count")(1, 1, (y,))
    assert y[0] == 3


def test_modules_of_the_same_source_do_not_share_values(module):
    module.globals["weights"] = 9
    assert read(module.get_function("read")) == 9
    assert read(kl.RawKernel(SOURCE, "read")) == 1


def test_trials_and_variants_start_from_the_values_that_were_set(module):
    kernel = module.get_function("read")
    assert module.globals["weights"][0] == 1
    assert read(kernel.variant({"FIRST": 7})) == 7
    module.globals["weights"] = [5, 0, 0]
    assert read(kernel.variant({"FIRST": 7})) == 5
    assert kernel.trial(1, 1, (np.zeros(1, np.float32),), expect={"y": [5]}).status == "ok"
    with pytest.raises(kl.ArgumentError, match="holds 12 bytes, but in this variant weights has 16"):
        read(kernel.variant({"SIZE": 4}))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("weights", [1, 2], r"has shape \(3,\)"),
        ("weights", [1e300, 0, 0], "cannot hold"),
        ("weights", ["a", "b", "c"], "number"),
        ("ns::total", 1.5, "is an integer"),
        ("ns::total", 2**40, "holds"),
        ("setting", np.zeros((), "f4,i4"), "at byte 0"),
        ("kept", 1, "holds pointers"),
        ("wieghts", 1, "no variable 'wieghts'. This module has: .*weights"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(name, value, words):
    with pytest.raises(kl.ArgumentError, match=words):
        kl.RawModule(code=SOURCE).globals[name] = value


def test_a_pointer_cannot_be_kept_for_a_later_launch(module):
    with pytest.raises(kl.UnsupportedError, match="left a pointer in `kept`"):
        module.get_function("keep")(1, 1, (np.zeros(1, np.int32),))


def test_a_write_through_an_old_slice_is_reported():
    kernel = kl.RawKernel("__device__ float w[2][2]; __global__ void k() { w[0][0]++; }", "k")
    row = kernel.module.globals["w"][1]
    kernel(1, 1, ())
    row[:] = 5
    with pytest.raises(kl.ArgumentError, match="Take the slice again"):
        kernel(1, 1, ())
    kernel(1, 1, ())
    assert kernel.module.globals["w"].tolist() == [[2, 0], [0, 0]]
