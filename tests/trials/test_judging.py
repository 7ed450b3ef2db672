"""The pure parts of a trial: comparing, sampling, guard zones and reading the sanitizer."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab.devices import guards
from kernellab.devices.contract import Pointer
from kernellab.trials import sampling, tracing
from kernellab.trials.comparing import Reference
from kernellab.trials.poisoning import poisoned


def passes(actual, expected, **tolerances):
    return Reference(np.asarray(expected), **tolerances).difference("y", np.asarray(actual)) is None


def test_integers_are_exact_to_the_last_bit():
    assert passes([2**62], [2**62])
    assert not passes([2**62 + 1], [2**62])
    assert passes([101], [100], atol=1)


def test_nan_and_infinity_pass_only_where_expected():
    assert passes([np.nan, np.inf, 1], [np.nan, np.inf, 1])
    for actual, expected in [
        (np.nan, 1.0),
        (1.0, np.nan),
        (-np.inf, np.inf),
        (1e308, np.inf),
        (np.inf, 1e308),
    ]:
        assert not passes([actual], [expected])


@pytest.mark.parametrize(
    ("dtype", "fine", "too_much"),
    [
        (np.float64, 1e-12, 1e-7),
        (np.float32, 1e-5, 1e-3),
        (np.float16, 2e-3, 3e-2),
        (ml_dtypes.bfloat16, 1e-2, 0.2),
    ],
)
def test_tolerance_follows_dtype(dtype, fine, too_much):
    expected = np.linspace(1, 2, 10)
    assert passes((expected * (1 + fine)).astype(dtype), expected)
    assert not passes((expected * (1 + too_much)).astype(dtype), expected)


def test_a_long_sum_in_another_order_passes():
    terms = np.random.default_rng(0).standard_normal((200, 16384), dtype=np.float32)
    assert passes(terms.cumsum(axis=1)[:, -1], terms.sum(axis=1, dtype=np.float64))


def test_one_huge_value_does_not_excuse_the_rest():
    expected = np.ones(100, np.float32)
    expected[0] = 1e12
    assert not passes(np.where(expected > 1, expected, 0), expected)


def test_many_large_values_do_not_excuse_the_small():
    expected = np.concatenate([np.linspace(5e4, 1e5, 600), np.ones(400)]).astype(np.float32)
    assert not passes(np.where(expected > 1, expected, 3), expected)
    assert passes(np.where(expected > 1, expected, 3), expected, atol=5)


@pytest.mark.parametrize(("dtype", "spread"), [("f4", 1), ("f4", 3), ("f4", 30), ("f2", 1), ("f2", 3)])
def test_a_tail_that_cancels_passes(dtype, spread):
    def gelu(x):
        return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))

    x = np.random.default_rng(0).normal(0, spread, 200_000).astype(dtype)
    assert passes(gelu(x), gelu(x.astype(np.float64)))


def test_a_large_array_is_compared_to_its_end():
    expected = np.ones((3, 500_000), np.float32)
    actual = expected.copy()
    actual[1, 7], actual[2, -1] = 2, 5
    message = Reference(expected).difference("y", actual)
    assert message.startswith("2 of 1,500,000 elements of y differ. The first is y[1, 7]: 2.0, not 1.0.")
    assert "largest error is 4" in message


@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "i1", "u8", "?", "i4,f4", ml_dtypes.bfloat16])
def test_poison_is_wrong_in_every_element(dtype):
    answer = np.zeros(5, dtype)
    assert Reference(answer).difference("y", poisoned(answer)).startswith("5 of 5")


def test_sampling_goes_on_until_the_spread_settles():
    steady, noisy = [1.0, 1.001] * 5, [1.0, 1.3] * 5
    assert not sampling.enough(steady[:9], 0.01)
    assert sampling.enough(steady, 0.01)
    assert not sampling.enough(noisy, 0.01)
    assert sampling.enough(noisy, 2)
    assert sampling.summarise([1.0] * 9 + [50]) == (1, 0)
    assert sampling.clearly_loses([5, 6], 2)
    assert not sampling.clearly_loses([5, 1], 2)


@pytest.mark.parametrize(("zone", "byte", "index"), [(1, 0, 10), (1, 9, 12), (0, -1, -1)])
def test_a_damaged_guard_zone_names_the_element(zone, byte, index):
    pointer = Pointer(SimpleNamespace(data=np.zeros(40, np.uint8)), 0, 40, 4)
    zones = [guards.PATTERN.copy(), guards.PATTERN.copy()]
    guards.check("y", pointer, *zones)
    zones[zone][byte] = 0
    with pytest.raises(kl.KernelFault, match=rf"wrote y\[{index}\]; y has 10 elements"):
        guards.check("y", pointer, *zones)


def test_the_sanitizers_report_gives_the_users_line():
    report = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at put(int *)+0x70 in /toolkit/header.h:90
=========     by thread (4,0,0) in block (1,0,0)
=========     Address 0x7f00 is out of bounds
=========         Device Frame: k(int *)+0x70 in /home/cell.cu:7
=========
"""
    fault = tracing.read_sanitizer(report, "cell.cu")
    assert fault.line == 7
    assert "Invalid __global__ write of size 4 bytes, by thread (4,0,0) in block (1,0,0)" in str(fault)
    assert tracing.read_sanitizer(report, "other.cu") is None


def test_the_cpu_device_traces_a_fault_in_the_last_of_many_blocks():
    kernel = kl.RawKernel("__global__ void k(char* y) {\n y[blockIdx.x * 256 + threadIdx.x] = 1;\n}", "k")
    launch = kernel.prepare(100_000, 256, (np.zeros(100_000 * 256 - 1, np.int8),))
    assert tracing.on_cpu_device(launch).line == 2


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_mask_does_not_excuse_the_scores(mask):
    scores = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    masks = np.where(np.tri(64), 0, mask).astype(np.float32)
    assert passes(scores * np.float32(1.00001) + masks, scores + masks)
    assert not passes(scores * np.float32(1.01) + masks, scores + masks)


@pytest.mark.parametrize("spread", [4, 16, 64])
def test_outputs_that_saturate_pass(spread):
    x = np.random.default_rng(0).normal(0, spread, 16384).clip(-80, 80).astype(np.float32)
    assert passes(1 - 1 / (1 + np.exp(-x)), 1 / (1 + np.exp(x.astype(np.float64))))
    assert passes(np.log(1 + np.exp(x)), np.log1p(np.exp(x.astype(np.float64))))
