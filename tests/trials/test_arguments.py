import ml_dtypes
import numpy as np
import pytest
import torch

import kernellab as kl

SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
struct Pair { char tag; double value; };
struct Span { float* data; int size; };
enum Mode { OFF, ON };
__global__ void scalars(double* y, float f, int i, unsigned char c, long long l, bool b, Mode m, __half h) {
    y[0] = f; y[1] = i; y[2] = c; y[3] = l; y[4] = b; y[5] = m; y[6] = __half2float(h);
}
__global__ void scale(const float* x, float* y, float a, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = a * x[threadIdx.x];
}
__global__ void optional(const float* bias, float* y) { *y = bias ? *bias : -1; }
__global__ void by_value(Pair pair, float2 point, double* y) { *y = pair.tag + pair.value + point.y; }
__global__ void pairs(Pair* p) { p[threadIdx.x].value += p[threadIdx.x].tag; }
__global__ void quads(float4* v) { float4 q = v[threadIdx.x]; v[threadIdx.x] = {q.w, q.z, q.y, q.x}; }
__global__ void opaque(void* p) { *(int*)p = 5; }
__global__ void halves(__half* h, __nv_bfloat16* b) {
    *h = __float2half(__half2float(*h) * 2); *b = __float2bfloat16(__bfloat162float(*b) * 2);
}
__global__ void chain(int* a, int* b) { a[2] = 7; b[1] = b[0] + 1; }
__global__ void where(const char* p, long long* y) { *y = (long long)p % 16; }
__global__ void sneaky(const int* x) { *(int*)x = 1; }
__global__ void rows(float** table) {}
__global__ void span(Span s) {}
"""
PAIR = np.dtype([("tag", np.int8), ("value", np.float64)], align=True)


@pytest.fixture(scope="module")
def module():
    return kl.RawModule(code=SOURCE)


@pytest.fixture
def launch(module, device):
    return lambda name, *args, block=1: module.get_function(name)(1, block, args)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_scalars_take_the_declared_type(launch):
    y = np.zeros(7)
    launch("scalars", y, 2.0, np.int64(-3), 255, 2**40, True, 1, 0.5)
    assert y.tolist() == [2, -3, 255, 2**40, 1, 1, 0.5]
    launch("scalars", y, 2, 4.0, np.float32(1), np.array(5), np.False_, 0, np.float16(3))
    assert y.tolist() == [2, 4, 1, 5, 0, 0, 3]


@pytest.mark.parametrize(
    ("position", "value", "words"),
    [
        (2, 2**40, r"`int i` holds -2147483648 to 2147483647"),
        (2, 1.5, r"`int i` is an integer"),
        (2, float("nan"), r"`int i` is an integer"),
        (3, -1, r"`unsigned char c` holds 0 to 255"),
        (1, 1e300, r"`float f` cannot hold"),
        (1, 1j, r"`float f` takes a real number"),
        (1, "2", r"`float f` takes a real number"),
        (1, None, r"`float f` takes a real number"),
        (1, np.zeros(3), r"`float f` .* declare a pointer"),
        (5, 2, r"`bool b` holds 0 to 1"),
        (7, 70000.0, r"h` cannot hold"),
        (0, 3.0, r"`double\* y` takes a NumPy, CuPy or torch array"),
        (0, [0.0] * 7, r"`double\* y` takes a NumPy, CuPy or torch array"),
    ],
)
def test_a_scalar_that_does_not_fit_is_refused(module, position, value, words):
    args = [np.zeros(7), 1.0, 1, 1, 1, True, 0, 1.0]
    args[position] = value
    with pytest.raises(kl.ArgumentError, match=words):
        module.get_function("scalars")(1, 1, args)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (np.zeros(4), "points to float32, but was given an array of float64"),
        (np.zeros(4, np.int32), "points to float32, but was given an array of int32"),
        (floats(2, 2).T, "ascontiguousarray"),
        (floats(8)[::2], "strided"),
        (torch.zeros(2, 2).T, r"\.contiguous\(\)"),
        (np.zeros(4, ">f4"), "byte order"),
        (np.zeros(4, object), "Python objects"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "not aligned"),
        (read_only(floats(4)), "read-only"),
        (torch.zeros(4).to_sparse(), "dense"),
        (torch.zeros(4, device="meta"), "dense CPU or CUDA"),
    ],
)
def test_an_array_that_would_be_misread_is_refused(module, y, words):
    with pytest.raises(kl.ArgumentError, match=rf"`float\* y` .*{words}"):
        module.get_function("scale")(1, 4, (floats(4), y, 2, 4))


def test_the_argument_tuple_is_checked(module):
    scale = module.get_function("scale")
    with pytest.raises(kl.ArgumentError, match="must be a tuple"):
        scale(1, 4, floats(4))
    with pytest.raises(kl.ArgumentError, match="takes 4 arguments, but was given 3"):
        scale(1, 4, (floats(4), floats(4), 2))


def test_a_const_pointer_takes_a_read_only_array(launch):
    y = floats(4)
    launch("scale", read_only(floats(4)), y, 2, 4, block=4)
    assert y.tolist() == [0, 2, 4, 6]


def test_a_write_to_a_read_only_array_is_not_lost_silently(launch):
    with pytest.raises(kl.KernelFault, match="read-only"):
        launch("sneaky", read_only(np.zeros(1, np.int32)))


def test_none_is_a_null_pointer_and_an_empty_array_is_fine(launch):
    y = floats(1)
    launch("optional", None, y)
    assert y[0] == -1
    launch("scale", floats(0), floats(0), 2, 0)


def test_structs_and_vectors_by_value(launch):
    y = np.zeros(1)
    launch("by_value", np.array((2, 0.5), PAIR)[()], (0, 10), y)
    assert y[0] == 12.5


@pytest.mark.parametrize(
    ("dtype", "words"),
    [
        ([("tag", np.int8), ("value", np.float64)], "align=True"),
        (np.dtype([("value", np.float64), ("tag", np.int8)], align=True), "at byte 0"),
    ],
)
def test_a_struct_with_another_layout_is_refused(module, dtype, words):
    with pytest.raises(kl.ArgumentError, match=words):
        module.get_function("by_value")(1, 1, (np.zeros((), dtype), (0, 0), np.zeros(1)))


def test_arrays_of_structs_vectors_and_void(launch):
    pairs, quads, opaque = np.array([(1, 0.5), (2, 0.25)], PAIR), floats(8), np.zeros(1, np.int32)
    launch("pairs", pairs, block=2)
    launch("quads", quads, block=2)
    launch("opaque", opaque)
    assert pairs["value"].tolist() == [1.5, 2.25]
    assert quads.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]
    assert opaque[0] == 5


def test_half_and_bfloat16_from_numpy_and_torch(launch):
    arrays = np.array([1.5], np.float16), np.array([2.5], ml_dtypes.bfloat16)
    tensors = torch.tensor([1.5], dtype=torch.float16), torch.tensor([2.5], dtype=torch.bfloat16)
    for h, b in (arrays, tensors):
        launch("halves", h, b)
        assert (float(h[0]), float(b[0])) == (3, 5)
    with pytest.raises(kl.ArgumentError, match="points to float16, but was given an array of bfloat16"):
        launch("halves", tensors[1], tensors[1])


def test_autograd_sees_the_change(launch):
    x = torch.ones(4, requires_grad=True)
    y = x.exp()
    launch("scale", x, y, 2, 4, block=4)
    assert y.tolist() == [2] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_autograd_is_not_upset_by_an_input(launch):
    x = torch.ones(4, requires_grad=True)
    square = x * x
    launch("scale", x, torch.empty(4), 2, 4, block=4)
    square.sum().backward()
    assert x.grad.tolist() == [2] * 4


def test_overlapping_views_alias(launch):
    whole = np.zeros(4, np.int32)
    launch("chain", whole, whole[2:])
    assert whole.tolist() == [0, 0, 7, 8]
    launch("chain", whole[:3], whole[:3])
    assert whole.tolist() == [0, 1, 7, 8]


@pytest.mark.parametrize("offset", [0, 1, 4, 8])
def test_alignment_is_kept(launch, offset):
    view, y = np.zeros(32, np.int8)[offset:], np.zeros(1, np.int64)
    launch("where", view, y)
    assert y[0] == view.ctypes.data % 16


@pytest.mark.parametrize(
    ("name", "value"), [("rows", np.zeros(1, np.uint64)), ("span", np.zeros((), "u8,i8"))]
)
def test_pointers_that_cannot_cross_are_refused(module, name, value):
    with pytest.raises(kl.ArgumentError, match="holds pointers"):
        module.get_function(name)(1, 1, (value,))
