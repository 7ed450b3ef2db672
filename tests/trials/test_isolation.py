import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import kernellab as kl
from kernellab.trials import runner_for
from kernellab.workers import running
from tests.processes import eventually, output_of, python

SOURCE = r"""
enum { WELL, OVERRUN, WILD, ASSERT, HANG, TRAP };
__device__ int launches;
__global__ void act(volatile int* y, int n, int how) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += i;
    if (i) return;
    launches++;
    if (how == OVERRUN) y[n] = 1;
    if (how == WILD) y[1ll << 38] = 1;
    assert(how != ASSERT);
    while (how == HANG) y[0] = y[0];
    if (how == TRAP) __trap();
}
__global__ void talk(int times) { for (int i = 0; i < times; i++) printf("line %d <b>\n", i); }
"""
WELL, OVERRUN, WILD, ASSERT, HANG, TRAP = range(6)


@pytest.fixture
def act(device):
    return kl.RawKernel(SOURCE, "act")


def works(act, n=100):
    y = np.ones(n, np.int32)
    act(kl.cdiv(n, 128), 128, (y, n, WELL))
    return np.array_equal(y, 1 + np.arange(n))


def device_workers():
    recipe = runner_for(kl.device())._pool._recipe
    return [worker for worker in running() if worker.recipe is recipe]


@pytest.mark.parametrize(("how", "line"), [(OVERRUN, 9), (WILD, 10), (ASSERT, 11), (TRAP, 13)])
def test_a_fault_costs_that_launch_only(act, how, line):
    y = np.ones(100, np.int32)
    with pytest.raises(kl.KernelFault) as caught:
        act(1, 128, (y, 100, how))
    assert caught.value.line == line
    assert SOURCE.split("\n")[line - 1].strip() in str(caught.value)
    assert (y == 1).all()
    assert act.module.globals["launches"] == 0
    assert works(act)


def test_a_hang_is_stopped(act):
    y = np.ones(100, np.int32)
    with pytest.raises(kl.KernelTimeout):
        act(1, 128, (y, 100, HANG), timeout=0.2)
    assert (y == 1).all()
    assert works(act)


def when_busy(action):
    def watch():
        eventually(lambda: any(worker.state == "busy" for worker in device_workers()))
        time.sleep(0.2)
        action(next(worker for worker in device_workers() if worker.state == "busy"))

    threading.Thread(target=watch).start()


def test_an_interrupt_stops_the_job(act):
    assert works(act)
    y = np.ones(100, np.int32)
    when_busy(lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        act(1, 128, (y, 100, HANG), timeout=1000)
    assert (y == 1).all()
    assert all(worker.state != "busy" for worker in device_workers())
    assert works(act)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_worker_that_dies_in_a_job_is_a_fault(act, number):
    assert works(act)
    when_busy(lambda worker: os.kill(worker.pid, number))
    with pytest.raises(kl.KernelFault, match=number.name):
        act(1, 128, (np.ones(100, np.int32), 100, HANG), timeout=1000)
    assert works(act)


@pytest.mark.parametrize("count", [1, 2])
def test_workers_killed_while_idle_cost_nothing_even_an_instant_before_a_launch(act, count):
    assert works(act)
    for _ in range(3):
        for worker in device_workers()[:count]:
            os.kill(worker.pid, signal.SIGKILL)
        assert works(act)
    assert act.module.globals["launches"] == 4


def test_a_fork_of_the_notebook_gets_workers_of_its_own():
    script = """
        import multiprocessing, numpy as np, kernellab as kl
        kernel = kl.RawKernel("__global__ void k(int* y, int n) { *y = n; }", "k")
        def echo(n):
            kernel(1, 1, (y := np.zeros(1, np.int32), n))
            return int(y[0])
        echo(1)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(echo, range(200)) == list(range(200)), echo(7))
    """
    assert output_of(script) == "True 7\n"


def test_an_interrupt_while_results_are_copied_leaves_them_whole(device):
    kernel = kl.RawKernel("__device__ int z; __global__ void k(int* x, int* y) { *x = *y = z = 1; }", "k")
    x, y = np.zeros(1, np.int32), np.zeros(1, np.int32)

    def interrupt_after_the_first(frame, event, argument):
        if x[0] and not y[0]:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(interrupt_after_the_first)
    with pytest.raises(KeyboardInterrupt):
        kernel(1, 1, (x, y))
    sys.setprofile(None)
    assert (x[0], y[0], kernel.module.globals["z"]) == (1, 1, 1)


def test_threads_may_launch_at_once(act):
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: works(act, n), range(1, 2000, 50)))
    assert act.module.globals["launches"] == 40


def test_printf_and_assert_reach_the_launching_cell(act, capsys):
    act.module.get_function("talk")(1, 1, (2,))
    assert capsys.readouterr().out == "line 0 <b>\nline 1 <b>\n"
    with pytest.raises(kl.KernelFault) as caught:
        act(1, 1, (np.ones(1, np.int32), 1, ASSERT))
    assert "how != ASSERT" in capsys.readouterr().out + str(caught.value)


def test_printf_is_capped(capsys):
    kl.RawKernel(SOURCE, "talk")(1, 1, (200_000,))
    printed = capsys.readouterr().out
    assert 2**19 < len(printed) < 2**20 + 200
    assert "cut" in printed[-200:]


def test_nothing_outlives_a_killed_notebook(tmp_path):
    script = f"""
        import numpy as np, kernellab as kl
        act = kl.RawKernel({SOURCE + f"// {tmp_path}"!r}, "act")
        act(1, 1, (np.ones(1, np.int32), 1, 0))
        print("ready")
        act(1, 1, (np.ones(1, np.int32), 1, {HANG}), timeout=1000)
    """
    with python(script, env={**os.environ, "TMPDIR": str(tmp_path)}) as notebook:
        assert notebook.stdout.readline() == "ready\n"
        family = psutil.Process(notebook.pid).children(recursive=True)
        shared = [
            m.path for process in family for m in process.memory_maps() if m.path.startswith("/dev/shm")
        ]
        assert len(family) >= 3
        assert list(tmp_path.iterdir())
        notebook.kill()
    eventually(lambda: all(map(has_ended, family)) and not list(tmp_path.iterdir()))
    assert shared == []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_large_arrays_need_no_shared_memory_folder():
    """Docker caps /dev/shm at 64 MB. Arrays cross in a memfd, which that cap does not reach."""
    script = """
        import numpy as np, psutil, kernellab as kl
        y = np.zeros(50_000_000, np.int32)
        kl.RawKernel("__global__ void k(int* y, int i) { y[i] = 1; }", "k")(1, 1, (y, y.size - 1))
        large = [m.path for m in psutil.Process().memory_maps() if m.size > y.nbytes]
        print(y.sum(), [path for path in large if path.startswith("/")])
    """
    assert output_of(script) == "1 ['/memfd:kernellab arrays']\n"


def test_soak(act):
    """KERNELLAB_SOAK=2000 gives the long form."""
    launches, chance = int(os.environ.get("KERNELLAB_SOAK", 150)), random.Random(7)
    me, succeeded, usage = psutil.Process(), 0, []
    for number in range(launches):
        n = chance.choice([1, 33, 1000, 20_000])
        how = chance.choices(range(6), [80, 5, 4, 4, 3, 4])[0]
        if chance.random() < 0.02 and device_workers():
            os.kill(chance.choice(device_workers()).pid, signal.SIGKILL)
        y = np.full(n, number, np.int32)
        if how == WELL:
            act(kl.cdiv(n, 128), 128, (y, n, how))
            succeeded += 1
        else:
            with pytest.raises(kl.KernelTimeout if how == HANG else kl.KernelFault):
                act(kl.cdiv(n, 128), 128, (y, n, how), timeout=0.05 if how == HANG else 30)
        assert np.array_equal(y, number + np.arange(n) * (how == WELL))
        workers = [psutil.Process(worker.pid) for worker in device_workers()]
        largest = max((worker.memory_info().rss for worker in workers), default=0)
        usage.append((me.memory_info().rss, largest, me.num_fds(), len(workers)))
    assert act.module.globals["launches"] == succeeded
    early, late = (np.max(part, axis=0) for part in np.array_split(usage, 2))
    print(f"bytes here, bytes in a worker, descriptors, workers: {early} in the first half, then {late}")
    assert (late - early <= [16 << 20, 16 << 20, 6, 0]).all()
    assert late[-1] <= 2
