import os
import signal
import threading

import psutil
import pytest

from kernellab.workers import Pool, Recipe, Worker, WorkerDied, WorkerTimeout, running
from tests.processes import eventually

# A worker whose jobs are Python expressions.
EVALUATOR = Recipe("test", "functools:partial", (eval,))
PID = "__import__('os').getpid()"


@pytest.fixture
def worker():
    worker = Worker(EVALUATOR)
    yield worker
    worker.kill()


def test_one_process_answers_job_after_job(worker):
    assert worker.call("6 * 7") == 42
    assert worker.call(PID) == worker.pid != os.getpid()
    assert worker in running()


def test_a_jobs_exception_comes_back_and_the_worker_lives(worker):
    with pytest.raises(ZeroDivisionError):
        worker.call("1 / 0")
    assert worker.call("1") == 1


@pytest.mark.parametrize(
    ("job", "how"),
    [
        ("__import__('ctypes').string_at(0)", "SIGSEGV"),
        ("__import__('os').abort()", "SIGABRT"),
        ("__import__('os')._exit(3)", "status 3"),
    ],
)
def test_a_death_says_how(worker, job, how):
    with pytest.raises(WorkerDied, match=how):
        worker.call(job)
    assert not worker.alive


def test_a_hang_that_holds_the_interpreter_is_killed(worker):
    with pytest.raises(WorkerTimeout):
        worker.call("sum(range(10**15))", timeout=0.1)
    assert not psutil.pid_exists(worker.pid)


def test_a_job_that_eats_memory_is_killed():
    worker = Worker(Recipe("test", EVALUATOR.factory, EVALUATOR.args, memory_limit=1 << 27))
    with pytest.raises(WorkerDied, match="memory"):
        worker.call("(b'x' * (1 << 28), __import__('time').sleep(60))")


def test_output_is_kept_up_to_a_cap_and_never_blocks(worker):
    worker.call("print('é')")
    assert worker.take_output() == "é\n"
    worker.call("print('x' * 3_000_000)")
    assert worker.take_output().endswith("x\n[output cut at 1 MiB]\n")
    assert worker.take_output() == ""


def test_a_worker_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: (started.append(Worker(EVALUATOR)), started[0].call("1")))
    thread.start()
    thread.join()
    assert started[0].call("__import__('time').sleep(0.1) or 2") == 2
    started[0].kill()


def test_the_spare_takes_over():
    pool = Pool(EVALUATOR)
    first = pool.warm()
    pool.restock()
    spares = {worker.pid for worker in running()} - {first.pid}
    os.kill(first.pid, signal.SIGKILL)
    eventually(lambda: not first.alive)
    assert pool.warm().call(PID) in spares
    pool.close()
