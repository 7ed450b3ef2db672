import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import kernellab as kl
from kernellab.tuning import examiner
from tests.tuning.samples import SCALE, N, X, statuses, tune_scale

GUIDED = {"MODE": [0, 2], "threads": list(range(8, 257, 8))}


def python(code):
    prelude = "import os\nfrom tests.tuning.samples import *\n"
    return subprocess.Popen([sys.executable, "-c", prelude + code], cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("expect", [{"y": 2 * X}, None])
def test_the_same_call_repeats_nothing(trials, expect):
    space = {"MODE": [0, 1, 2, 4], "threads": [32, 2048]}
    first = tune_scale(space, expect=expect)
    trials.clear()
    again = tune_scale(space, expect=expect)
    assert (first.reused, again.reused, again.rows, trials) == (0, 8, first.rows, [])
    assert "8 reused" in repr(again)
    assert tune_scale(space, expect=expect, resume=False).reused == 0 and len(trials) == 3


def test_new_rows_are_still_compared_with_a_standard_from_the_journal():
    tune_scale({"MODE": [0]}, expect=None)
    result = tune_scale({"MODE": [0, 1]}, expect=None)
    assert (statuses(result), result.reused) == (["ok", "wrong"], 1)


def test_a_guided_search_resumes_after_kill_9(trials):
    kill = "lambda progress: len(progress.rows) == 10 and os.kill(os.getpid(), 9)"
    assert python(f"tune_scale({GUIDED}, budget=16, report={kill})").wait() == -signal.SIGKILL
    result = tune_scale(GUIDED, budget=16)
    assert (result.reused, len(trials)) == (10, 6)
    assert "fault" in statuses(result)[:10]
    assert result.rows == tune_scale(GUIDED, budget=16, resume=False).rows


@pytest.mark.parametrize("devices", [None, ["cpu", "cpu"]])
def test_an_interrupt_returns_the_rows_so_far_and_blames_no_kernel(devices, journal):
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))

    def report(progress):
        if progress.rows and not timer.ident:
            timer.start()

    result = tune_scale({"MODE": [0, 3]}, timeout=200, report=report, devices=devices)
    assert (statuses(result), result.stopped, result.best) == (["ok"], "interrupted", {"MODE": 0})
    with contextlib.closing(sqlite3.connect(journal)) as database:
        assert database.execute("SELECT status FROM trials").fetchall() == [("ok",)]
    assert statuses(tune_scale({"MODE": [1]})) == ["wrong"]


@pytest.mark.parametrize(
    "edit",
    [
        {"code": SCALE.replace("3 : 2", "3 : 5")},
        {"args": (X + 1, np.zeros(N, np.float32), N)},
        {"args": (X, np.zeros(N, np.float32), N - 1)},
        {"expect": {"y": X}},
        {"expect": None},
        {"grid": 1},
        {"shared_mem": 16},
        {"rtol": 0.5},
        {"atol": 0.5},
        {"repeats": 3},
        {"l2": "warm"},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_an_edit_never_gets_old_results(edit):
    tune_scale({"threads": [64]})
    assert tune_scale({"threads": [64]}, **edit).reused == 0


def test_nor_does_a_changed_header_or_option(tmp_path):
    def run(factor, *options):
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        code = '#include "factor.h"\n__global__ void k(int* y) { *y = FACTOR; }'
        kernel = kl.RawKernel(code, "k", (f"-I{tmp_path}", *options))
        result = kl.tune(kernel, {"b": [1]}, (np.zeros(1, np.int32),), lambda b: b, 1, expect={"y": 2})
        return statuses(result)[0], result.reused

    assert [run(2), run(2), run(31), run(2, "--use_fast_math")] == [
        ("ok", 0),
        ("ok", 1),
        ("wrong", 0),
        ("ok", 0),
    ]


def test_nor_does_a_new_model(monkeypatch):
    tune_scale({"threads": [64]})
    monkeypatch.setattr(examiner, "MODEL_VERSION", "next")
    assert tune_scale({"threads": [64]}).reused == 0


def test_a_checks_verdict_is_never_reused_but_a_crash_is():
    for factor, verdicts, reused in ((2, ["ok", "wrong"], 0), (3, ["wrong", "ok"], 1)):
        result = tune_scale({"MODE": [0, 1, 2]}, expect=None, check=lambda out, k=factor: out["y"][1] == k)
        assert (statuses(result), result.reused, result.verdict) == ([*verdicts, "fault"], reused, "verified")


def test_only_a_longer_timeout_retries_a_timeout():
    assert [tune_scale({"MODE": [3]}, timeout=timeout).reused for timeout in (0.2, 0.2, 0.1, 0.3)] == [
        0,
        1,
        1,
        0,
    ]


def test_two_processes_share_a_journal_that_outlives_the_compile_cache(tmp_path, monkeypatch, trials):
    monkeypatch.setenv("KERNELLAB_CACHE_DIR", str(tmp_path / "cache"))
    both = [python(f"tune_scale({{'threads': range({first}, 41, 2)}})") for first in (1, 2)]
    assert [process.wait() for process in both] == [0, 0]
    shutil.rmtree(tmp_path / "cache")
    assert tune_scale({"threads": range(1, 41)}).reused == 40 and not trials


def test_a_later_or_damaged_journal_is_refused_and_left_alone(journal):
    tune_scale({"threads": [64]})
    database = sqlite3.connect(journal)
    assert database.execute("PRAGMA user_version").fetchone() == (1,)
    database.execute("PRAGMA user_version = 2")
    database.close()
    with pytest.raises(kl.Error, match="later kernellab"):
        tune_scale({"threads": [64]})
    journal.write_text("not a database" * 20)
    with pytest.raises(kl.Error, match="KERNELLAB_DATA_DIR"):
        tune_scale({"threads": [64]})
    assert journal.read_text() == "not a database" * 20
