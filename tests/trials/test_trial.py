import numpy as np
import pytest
import torch

import kernellab as kl

SOURCE = r"""
__device__ int runs;
__global__ void twice(const float* x, float* y, int n) {
    int i = threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
__global__ void increment(int* y) { y[threadIdx.x] += 1; }
__global__ void fifth(int* y) {
    y[++runs == 5 ? 1 << 30 : 0] = 1;
}
__global__ void drift(int* steady, int* moving) { *steady = 1; *moving = ++runs; }
__global__ void spin(volatile int* y) { printf("in\n"); while (!*y); }
__global__ void hello() { printf("hello\n"); }
__global__ void reverse(int* y) {
    __shared__ int s[64];
    s[threadIdx.x] = threadIdx.x;
    y[threadIdx.x] = s[63 - threadIdx.x];
}
"""


@pytest.fixture
def kernels(device):
    return kl.RawModule(code=SOURCE).kernels


X = np.arange(1, 9, dtype=np.float32)


def doubled(kernels, n=8, x=X, y=None, **keywords):
    return kernels["twice"].trial(1, 8, (x, np.zeros_like(x) if y is None else y, n), **keywords)


def test_a_good_kernel_is_measured_and_names_its_device(kernels, device):
    y = np.zeros_like(X)
    trial = doubled(kernels, y=y, expect={"y": 2 * X})
    assert (trial.status, trial.device) == ("ok", device)
    assert np.array_equal(trial.outputs["y"], 2 * X)
    assert not y.any()
    if device.kind == "cpu":
        assert (trial.time_ms, trial.spread_ms) == (None, None)
        assert trial.model_cycles > 0
        assert " ms" not in repr(trial)
    else:
        assert trial.model_cycles is None
        assert 0 <= trial.spread_ms < trial.time_ms
    assert device.name in repr(trial)


def test_wrong_says_how_many_where_and_by_how_much(kernels):
    trial = doubled(kernels, n=6, expect={"y": torch.from_numpy(2 * X)})
    assert trial.status == "wrong"
    assert (
        "2 of 8 elements of y differ. The first is y[6]: 0.0, not 14.0. The largest error is 16"
        in trial.message
    )
    assert trial.model_cycles is trial.time_ms is None


@pytest.mark.parametrize(
    "keywords", [{"expect": {"y": 2 * X}}, {"check": lambda o: np.allclose(o["y"], 2 * o["x"])}]
)
def test_an_output_that_holds_the_answer_is_poisoned(kernels, keywords):
    assert doubled(kernels, y=2 * X, **keywords).status == "ok"
    trial = doubled(kernels, n=7, y=2 * X, **keywords)
    assert trial.status == "wrong"
    assert "poisoned" in trial.message


def test_small_elements_that_were_skipped_do_not_hide_beside_large_ones(kernels):
    x = X * np.repeat(np.float32([1e9, 1e-3]), 4)
    assert doubled(kernels, x=x, expect={"y": 2 * x}).status == "ok"
    trial = doubled(kernels, x=x, n=4, expect={"y": 2 * x})
    assert (trial.status, trial.model_cycles) == ("wrong", None)
    assert "4 of 8 elements of y were never written. The first is y[4]" in trial.message


@pytest.mark.parametrize("statement", ["y[i] = v", "y[i] += v", "atomicAdd(y + i, v)"])
def test_small_elements_that_round_to_zero_count_as_written(device, statement):
    code = (
        "__global__ void k(const float* x, float* y) { int i = threadIdx.x; float v = logf(1 + x[i]); %s; }"
    )
    x = np.arange(1, 33, dtype=np.float32) * np.repeat(np.float32([5, 1e-12]), 16)
    trial = kl.RawKernel(code % statement, "k").trial(1, 32, (x, 0 * x), expect={"y": np.log1p(x)})
    assert trial.status == "ok"


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_tolerances_follow_scale(kernels, scale):
    x = X * np.float32(scale)
    assert doubled(kernels, x=x, expect={"y": 2.00001 * x}).status == "ok"
    assert doubled(kernels, x=x, expect={"y": 2.01 * x}).status == "wrong"
    assert doubled(kernels, x=x, expect={"y": 2.01 * x}, rtol=0.01).status == "ok"


def test_arguments_are_restored_before_each_run(kernels):
    y = np.arange(4, dtype=np.int32)
    assert kernels["increment"].trial(1, 4, (y,), expect={"y": y + 1}, repeats=6).status == "ok"


def test_a_fault_on_a_later_run_is_caught_and_numbered(kernels):
    fifth = kernels["fifth"]
    trial = fifth.trial(1, 1, (np.zeros(1, np.int32),), repeats=10)
    assert trial.status == "fault"
    assert "run 5 of 10" in trial.message
    assert fifth.module.globals["runs"] == 0


def test_a_changing_result_is_unstable_unless_nothing_looks_at_it(kernels):
    args = (np.zeros(1, np.int32), np.zeros(1, np.int32))
    trial = kernels["drift"].trial(1, 1, args)
    assert trial.status == "unstable"
    assert "moving[0]" in trial.message
    assert "run 2" in trial.message
    assert kernels["drift"].trial(1, 1, args, expect={"steady": [1]}).status == "ok"
    assert kernels["drift"].trial(1, 1, args, check=lambda out: out["steady"][0] == 1).status == "ok"


def test_a_check_fails_by_returning_false_or_by_asserting(kernels):
    assert doubled(kernels, check=lambda out: (out["y"] < 0).all()).status == "wrong"
    trial = doubled(kernels, check=lambda out: np.testing.assert_array_equal(out["y"], X))
    assert trial.status == "wrong"
    assert "not equal" in trial.message
    with pytest.raises(KeyError):
        doubled(kernels, check=lambda out: out["z"])


def test_a_check_may_launch_kernels(kernels):
    def matches_the_reference(outputs):
        kernels["twice"](1, 8, (outputs["x"], reference := np.zeros_like(X), 8))
        return np.array_equal(outputs["y"], reference)

    assert doubled(kernels, check=matches_the_reference, repeats=3).status == "ok"
    assert doubled(kernels, n=7, check=matches_the_reference).status == "wrong"


def test_output_is_that_of_one_run(kernels, capsys):
    assert kernels["hello"].trial(1, 1, ()).stdout == "hello\n"
    assert capsys.readouterr().out == ""


def test_what_the_kernel_does_wrong_is_a_result(kernels):
    flag = (np.zeros(1, np.int32),)
    assert kernels["spin"].trial(1, 1, flag, timeout=0.1).status == "timeout"
    assert kernels["spin"].trial(1, 2048, flag).status == "invalid"
    assert kernels["spin"].trial(0, 1, flag).status == "invalid"
    assert kernels["spin"].trial(1, 1, flag, shared_mem=1 << 20).status == "invalid"
    broken = kl.RawKernel("\n__global__ void k() { oops; }", "k").trial(1, 1, ())
    assert (broken.status, broken.line) == ("compile_error", 2)


def test_a_race_is_a_warning_on_a_launch_and_a_status_in_a_trial():
    reverse, y = kl.RawKernel(SOURCE, "reverse"), np.zeros(64, np.int32)
    assert reverse.trial(1, 64, (y,)).status == "race"
    with pytest.warns(kl.RaceWarning) as caught:
        reverse(1, 64, (y,))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"expect": {"z": X}}, "not an array argument. They are: x, y"),
        ({"expect": {"y": X[:4]}}, "has shape"),
        ({"expect": X}, "maps parameter names"),
        ({"check": True}, "a function"),
        ({"repeats": 0}, "repeats"),
        ({"l2": "hot"}, "l2"),
        ({"timeout": -1}, "timeout"),
        ({"rtol": -1}, "rtol"),
        ({"rtol": "1e-3"}, "Give a number"),
        ({"check": lambda out: np.abs(out["y"] - X).max()}, "Return True or False"),
    ],
)
def test_the_callers_own_mistakes_raise(keywords, words):
    with pytest.raises(kl.ArgumentError, match=words):
        doubled(kl.RawModule(code=SOURCE).kernels, **keywords)


def stale(body, check, y=2 * X):
    code = f"__global__ void k(float* x, float* y, float* total) {{ int i = threadIdx.x; {body}; }}"
    args = (X, y.copy(), np.zeros(1, np.float32))
    return kl.RawKernel(code, "k").trial(1, 8, args, **check)


JUDGES = [
    {"expect": {"x": X, "y": 2 * X, "total": 36}},
    {"check": lambda o: not (abs(o["y"] - 2 * o["x"]) > 1e-3).any() and o["total"][0] == 36},
]


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize(
    ("write", "status"),
    [
        ("y[i] = 2 * x[i]", "ok"),
        ("y[i] = 2 * x[i] + (i > 99) * y[i]", "ok"),
        ("y[i] += 1e-5f * x[i]", "ok"),
        ("y[i] *= 1.00001f", "ok"),
        ("", "wrong"),
        ("if (i) y[i] = 2 * x[i] + (i > 99) * y[i]", "wrong"),
    ],
)
def test_poison_tells_a_skipped_output_from_one_updated_in_place(device, judge, write, status):
    assert stale(f"atomicAdd(total, x[i]); {write}", judge).status == status


def test_a_check_that_cannot_fail_or_misspells_a_name_is_refused():
    def forgetful(outputs):
        np.allclose(outputs["y"], 2 * X)

    with pytest.raises(kl.ArgumentError, match="Return its verdict"):
        stale("", {"check": forgetful}, y=0 * X)
    with pytest.raises(kl.ArgumentError, match="arrays are: x, y, total"):
        stale("", {"check": lambda o: o["Y"]})


def test_a_field_that_held_the_answer_must_be_written_too():
    code = "struct P { int a; float b; }; __global__ void k(P* p, int both) { p->a = 1; if (both) p->b = 2; }"
    answer = np.array([(1, 2)], "i4,f4")
    trials = (kl.RawKernel(code, "k").trial(1, 1, (answer, both), expect={"p": answer}) for both in (1, 0))
    assert [trial.status for trial in trials] == ["ok", "wrong"]
