"""What the tuner decides from times. The times here are scripted, so this says nothing of any real GPU."""

import itertools
from dataclasses import replace

import pytest

import kernellab as kl
from kernellab.devices.discovery import CPU
from kernellab.tuning import tuner
from kernellab.tuning.jobs import Measured
from kernellab.tuning.journal import Outcome
from kernellab.tuning.stations import finished
from tests.tuning.samples import N, X, statuses, tune_scale


class Scripted:
    """Gives each block size its times in turn. `None` is a wrong answer."""

    device, count = replace(CPU, kind="cuda", name="Scripted GPU"), 1

    def __init__(self, times):
        self.times = {threads: itertools.cycle(script) for threads, script in times.items()}
        self.jobs = []

    def submit(self, work):
        return finished(work(self))

    def measure(self, job):
        self.jobs.append(job)
        time = next(self.times[job.launch.geometry.threads])
        return Measured(Outcome("ok", time, 0.01) if time else Outcome("unstable"), {})

    def close(self):
        pass


@pytest.fixture
def tune(monkeypatch):
    def run(times):
        stations = Scripted(times)
        monkeypatch.setattr(tuner, "LocalStations", lambda _: stations)
        return tune_scale({"threads": list(times)}), stations.jobs

    return run


def test_finalists_take_turns_and_luck_does_not_win(tune):
    lucky, steady, noisy = [0.98] + [1.07] * 5, [1.0], [1.01, 1.03, 0.97, 1.02, 0.99, 1.01]
    result, jobs = tune({32: lucky, 64: steady, 96: noisy, 128: [5.0]})
    assert (result.best, result.ties) == ({"threads": 64}, [{"threads": 96}])
    assert list(result.table.time_ms) == [1.07, 1.0, 1.01, 5.0]
    assert [job.launch.geometry.threads for job in jobs[4:10]] == [32, 64, 96, 64, 96, 32]
    again, jobs = tune({32: lucky, 64: steady, 96: noisy, 128: [5.0]})
    assert (again.rows, jobs) == (result.rows, [])


def test_a_finalist_that_fails_later_does_not_win(tune):
    result, _ = tune({32: [1.0, 1.0, None], 64: [2.0]})
    assert (statuses(result), result.best) == (["unstable", "ok"], {"threads": 64})


def test_losers_get_less_time_once_a_good_one_is_known(tune):
    _, jobs = tune({32: [500.0], 64: [1.0], 96: [9.0]})
    paces = [(job.settings.give_up_ms, job.settings.timeout) for job in jobs[:4]]
    assert paces == [(None, 30), (650, 10), (1.3, 2), (None, 30)]


@pytest.mark.gpu
def test_a_real_gpu_is_tuned_on_its_own_arrays():
    import cupy

    kl.use("cuda")
    try:
        x, y = cupy.asarray(X), cupy.zeros(N, "float32")
        result = tune_scale({"threads": [32, 128], "PER_THREAD": [1, 1024]}, args=(x, y, N))
        assert result.best["PER_THREAD"] == 1 and (result.table.time_ms > 0).all()
        result.kernel.direct((x, y, N))
        assert (y.get() == 2 * X).all()
    finally:
        kl.use("cpu")
