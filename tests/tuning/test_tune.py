from types import SimpleNamespace

import numpy as np
import pytest

import kernellab as kl
from tests.tuning.samples import SCALE, N, X, statuses, tune_scale

MATMUL = """#define TILE 16
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float ta[TILE][TILE], tb[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;
    float sum = 0;
    for (int t = 0; t < n / TILE; ++t) {
        ta[y][x] = a[row * n + t * TILE + x];
        tb[y][x] = b[(t * TILE + y) * n + col];
        __syncthreads();
        for (int k = 0; k < TILE; ++k) sum += ta[y][k] * tb[k][x];
        __syncthreads();
    }
    c[row * n + col] = sum;
}"""


def test_a_matmul_is_tuned_past_a_crash_and_a_wrong_answer(trials):
    a, b = np.random.default_rng(0).random((2, 64, 64), np.float32)
    c = np.zeros_like(a)
    result = kl.tune(
        kl.RawKernel(MATMUL, "matmul"),
        {"TILE": [2, 16, 12, 24, 64, 128]},
        args=(a, b, c, 64),
        grid=lambda TILE, n: (n // TILE if TILE == 12 else kl.cdiv(n, TILE),) * 2,
        block=lambda TILE: (TILE, TILE),
        expect={"c": a @ b},
    )
    assert statuses(result) == ["ok", "ok", "wrong", "fault", "invalid", "invalid"]
    assert len(trials) == 4 and not c.any()
    assert (result.best, result.ties, result.verdict) == ({"TILE": 16}, [], "verified")
    assert "time_ms" not in result.table and result.table.shared_bytes[1] == 2048
    result.kernel((a, b, c, 64))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_every_kind_of_failure_is_a_row(device):
    tune_scale({"MODE": [1, 2, 0]})  # so that the short timeout cannot catch these on a busy machine
    result = tune_scale({"MODE": [1, 2, 3, 4, 0]}, timeout=0.5)
    assert statuses(result) == ["wrong", "fault", "timeout", "compile_error", "ok"]
    assert result.best == {"MODE": 0}
    assert result.table["time_ms" if device.kind == "cuda" else "model_cycles"].count() == 1


def test_with_nothing_ok_the_result_says_why():
    result = tune_scale({"MODE": [1, 4], "threads": [32, 64, 2048]})
    for text in ("3 compile_error", "2 wrong", "1 invalid", "2048 threads"):
        assert text in repr(result)
        with pytest.raises(kl.Error, match=text):
            result.best  # noqa: B018
    assert result.ties == []


def test_launch_only_values_compile_once(trials):
    code = SCALE.replace("int first =", "int threads = blockDim.x;\nint first = 0 * threads +")
    assert statuses(tune_scale({"threads": [32, 64, 128]}, code)) == ["ok"] * 3
    assert len({job.launch.binary.key for job in trials}) == 1


def test_the_same_binary_and_launch_are_measured_once(trials):
    result = tune_scale({"MODE": [0, 7, 8]})
    assert len(trials) == 1 and result.reused == 0
    assert (result.best, result.ties) == ({"MODE": 0}, [{"MODE": 7}, {"MODE": 8}])


def test_binaries_that_differ_only_in_data_are_not_twins():
    code = "#define K 2\n__device__ float k = K;\n" + SCALE.replace("3 : 2", "3 : k")
    assert statuses(tune_scale({"K": [2, 5]}, code)) == ["ok", "wrong"]


def test_template_arguments_constants_booleans_and_types():
    code = """constexpr int STEP = 1;
    template <class T, bool DOUBLED>
    __global__ void fill(T* y) { y[threadIdx.x] = STEP * (DOUBLED ? 2 : 1); }"""
    result = kl.tune(
        kl.RawModule(code=code).get_function("fill<T, DOUBLED>"),
        {"T": ["float", np.int64], "DOUBLED": [False, True], "STEP": [1, 2]},
        args=lambda T: (np.zeros(8, np.float32 if T == "float" else np.int64),),
        grid=1,
        block=8,
        expect={"y": 2},
    )
    assert statuses(result) == ["wrong", "ok", "ok", "wrong"] * 2
    result.kernel((y := np.zeros(8, np.float32),))
    assert y.tolist() == [2] * 8
    assert "name_expressions=['fill<" in result.source
    assert "DOUBLED" not in result.source.splitlines()[-1]


def test_a_bare_template_takes_the_tunables_that_it_names():
    code = "template <int A, int B = 1> __global__ void fill(int* y) { *y = A * B; }"
    fill, launch = kl.RawModule(code=code).get_function("fill"), ((np.zeros(1, np.int32),), 1, 1)
    assert kl.tune(fill, {"A": [2, 3]}, *launch, expect={"y": 3}).best == {"A": 3}
    assert kl.tune(fill[2, "B"], {"B": [1, 2]}, *launch, expect={"y": 4}).best == {"B": 2}
    with pytest.raises(kl.ArgumentError, match="A is not a tunable"):
        kl.tune(fill, {"B": [1]}, *launch)
    with pytest.raises(kl.ArgumentError, match="Nothing uses the tunable A"):
        kl.tune(fill[2], {"A": [1, 2]}, *launch)


def test_a_type_that_does_not_fit_the_arguments_is_invalid():
    result = tune_scale({"REAL": ["double", "float"]}, SCALE.replace("float* y", "REAL* y"))
    assert statuses(result) == ["invalid", "ok"]


def test_variants_start_from_the_modules_globals():
    kernel = kl.RawKernel(
        "__constant__ int k;\n__global__ void fill(int* y) { *y = k * M; }", "fill", defines={"M": 1}
    )
    keywords = {"args": (np.zeros(1, np.int32),), "grid": 1, "block": 1, "expect": {"y": 6}}
    for k, best in ((2, 3), (3, 2)):
        kernel.module.globals["k"] = k
        assert kl.tune(kernel, {"M": [2, 3]}, **keywords).best == {"M": best}


def test_a_large_space_is_searched_within_the_budget():
    space = {"threads": range(1, 1025), "PER_THREAD": [1, 2]}
    result = tune_scale(space, budget=14, where=lambda threads: threads % 3)
    assert len(result.table) == 14 and (result.table.threads % 3).all()
    assert not result.table.duplicated(list(space)).any()


def test_seconds_limits_a_search():
    result = tune_scale({"threads": range(1, 1025), "PER_THREAD": range(1, 1025)}, seconds=0.5)
    assert result.stopped == "stopped after 0.5 s"


def test_the_kernel_as_written_is_the_standard_and_no_majority_overrules_it():
    result = tune_scale({"MODE": [0, 7, 8, 1]}, SCALE.replace("MODE 0", "MODE 1"), expect=None)
    assert statuses(result) == ["wrong", "wrong", "wrong", "ok"]
    assert "the kernel as written (MODE=1)" in result.table.message[0]
    assert result.verdict == "consistent, not verified"
    assert "disagree" in repr(result) and "disagree" in result._repr_html_()


def test_the_kernel_as_written_need_not_be_in_the_space():
    result = tune_scale({"PER_THREAD": [2, 4]}, expect=None)
    assert statuses(result) == ["ok", "ok"] and "disagree" not in repr(result)
    assert statuses(tune_scale({"MODE": [1]}, expect=None)) == ["wrong"]


def test_if_the_kernel_as_written_fails_the_first_that_runs_stands_in():
    result = tune_scale({"MODE": [2, 0, 1]}, SCALE.replace("MODE 0", "MODE 2"), expect=None)
    assert statuses(result) == ["fault", "ok", "wrong"]
    assert "the first that ran, MODE=0" in result.table.message[2]


def test_writing_an_array_that_the_standard_left_alone_is_a_disagreement():
    code = "#define SPOIL 0\n__global__ void k(int* x, int* y) { *y = *x; *x += SPOIL; }"
    args = (np.ones(1, np.int32), np.zeros(1, np.int32))
    assert statuses(kl.tune(kl.RawKernel(code, "k"), {"SPOIL": [0, 1]}, args, 1, 1)) == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("space", "changes", "message"),
    [
        ({"PER_THRED": [1]}, {}, "Nothing uses the tunable PER_THRED"),
        ({"Z": [1]}, {"where": lambda Z: Z}, "Nothing uses the tunable Z"),
        ({"MODE": [0]}, {"where": lambda MODE: MODE > 5}, "where allows no configuration"),
        (
            {"MODE": [0]},
            {"where": [lambda: True, lambda MOD: True]},
            r"where\[1\] names MOD.*Did you mean MODE",
        ),
        ({"MODE": [0]}, {"where": "MODE > 0"}, "Give a function"),
        ({"MODE": [0]}, {"grid": lambda m: 1}, "grid names m, which is not a tunable or a kernel parameter"),
        ({"MODE": [0]}, {"grid": lambda n: n / 64}, "kl.cdiv"),
        ({"MODE": [0]}, {"grid": None}, "needs grid="),
        ({"MODE": [0]}, {"args": (X,)}, "takes 3 arguments"),
        ({"MODE": [0]}, {"expect": {"z": X}}, "expect names 'z'"),
        ({"MODE": [0]}, {"expect": X}, "expect maps"),
        ({"MODE": [0]}, {"seconds": 0}, "seconds is 0"),
        ({"MODE": [0]}, {"devices": []}, "devices is"),
        ({"m": [1, 2]}, {"expect": None, "args": lambda m: (X, np.zeros(m * N, "f"), N)}, "another shape"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(space, changes, message):
    with pytest.raises(kl.ArgumentError, match=message):
        tune_scale(space, **changes)


def test_the_winner_works_its_grid_out_again():
    x, y = np.ones(5000, np.float32), np.zeros(5000, np.float32)
    tune_scale({"PER_THREAD": [2]}).kernel((x, y, 5000))
    assert (y == 2).all()


def test_a_fixed_grid_refuses_other_sizes():
    blocks = N // 128
    winner = tune_scale({"PER_THREAD": [2]}, grid=lambda: blocks).kernel
    blocks = 1
    winner((X, y := np.zeros(N, np.float32), N))
    assert (y == 2 * X).all()
    x, y = np.ones(2 * N, np.float32), np.zeros(2 * N, np.float32)
    for args in ((x, y, N), (X, X.copy(), 5)):
        with pytest.raises(kl.ArgumentError, match="Pass grid="):
            winner(args)
    winner((x, y, 2 * N), grid=16)
    assert (y == 2).all()


def test_the_winners_source_stands_alone():
    from cupy.cuda.compiler import _NVRTCProgram

    source = tune_scale({"MODE": [0]}, "#include <cfloat>\n" + SCALE.replace("MODE 0", "MODE 4")).source
    assert b"scale" in _NVRTCProgram(source, method="ptx").compile(("-arch=compute_80",))[0]


def test_several_devices_give_the_same_rows_as_one():
    space = {"MODE": [0, 1, 2], "threads": [32, 64, 128]}
    alone, together = (
        tune_scale(space, expect=None, resume=False, devices=d) for d in (None, ["cpu", "cpu"])
    )
    assert together.rows == alone.rows


def test_compare_takes_trials_and_results():
    kernel, args = kl.RawKernel(SCALE, "scale"), (X, np.zeros(N, np.float32), N)
    table = kl.compare(
        single=kernel.trial(N, 1, args),
        tuned=tune_scale({"threads": [1, 64]}),
        broken=kernel.trial(1, 2048, args),
    ).table
    assert list(table.status) == ["ok", "ok", "invalid"]
    assert table.speedup[1] > 1 and table.device.nunique() == 1


def test_a_winner_refuses_a_size_that_its_grid_took_from_outside():
    code = "__global__ void fill(int* y, int m, int n, int v) { y[blockIdx.y * n + blockIdx.x] = v; }"
    rows = 3
    winner = kl.tune(
        kl.RawKernel(code, "fill"),
        {"threads": [1]},
        args=(np.zeros((3, 4), np.int32), 3, 4, 1),
        grid=lambda n: (n, rows),
        block=lambda threads: threads,
    ).kernel
    y = np.zeros((3, 9), np.int32)
    winner((y, 3, 9, 7))
    assert (y == 7).all()
    with pytest.raises(kl.ArgumentError, match="does not name"):
        winner((np.zeros((5, 4), np.int32), 5, 4, 1))
    with pytest.raises(kl.ArgumentError, match="knows its grid"):
        winner(1, 1, (y, 3, 9, 7))
    rows = 1
    with pytest.raises(kl.ArgumentError, match="variable rows, which has changed"):
        winner((y, 3, 9, 7))


def test_a_winner_sees_sizes_in_attributes_keys_and_helpers():
    kernel = kl.RawKernel("__global__ void k(int* y, int m, int n) { *y = 1; }", "k")
    settings, sizes, y = SimpleNamespace(m=3), {"m": 3}, np.zeros(1, np.int32)

    def rows():
        return settings.m

    for grid in (lambda n: (n, settings.m), lambda n: (n, sizes["m"]), lambda n: (n, rows())):
        winner = kl.tune(kernel, {"threads": [1]}, (y, 3, 4), grid, lambda threads: threads).kernel
        winner((y, 3, 9))
        with pytest.raises(kl.ArgumentError, match="does not name m"):
            winner((y, 5, 4))


def test_functions_get_the_users_own_dtype():
    result = kl.tune(
        kl.RawKernel("typedef int T; __global__ void k(T* y) { *y = 1; }", "k"),
        {"T": [np.float32, np.uint8, np.float64]},
        args=lambda T: (np.zeros(1, T),),
        where=lambda T: T is not np.float64,
        grid=1,
        block=1,
        expect={"y": 1},
    )
    assert (list(result.table["T"]), statuses(result)) == (["float", "unsigned char"], ["ok", "ok"])


def test_with_no_array_to_compare_the_verdict_says_so():
    kernel = kl.RawKernel("#define N 1\n__device__ int out; __global__ void k() { out = N; }", "k")
    for _ in ("measured", "from the journal"):
        assert kl.tune(kernel, {"N": [1, 2]}, (), 1, 1).verdict.startswith("not checked")


@pytest.mark.parametrize("definition", ["#define N 1", "constexpr int N = 1;"])
def test_a_tunable_that_is_defined_but_never_read_is_refused(definition):
    with pytest.raises(kl.ArgumentError, match="Nothing uses the tunable N"):
        kl.tune(kl.RawKernel(f"{definition}\n__global__ void k() {{}}", "k"), {"N": [1, 2]}, (), 1, 1)
