"""Priorities, cancelling and limits, with real workers."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest

from kernellab import compiler
from kernellab.compiler import Priority, builds, scheduler
from kernellab.compiler.request import SOURCE_LIMIT
from kernellab.errors import CompileError
from tests.compiler.helpers import build, errors, fresh, request

ENDLESS = """
template <int N, long long PATH> struct Tree {
    static const int size = Tree<N - 1, 2 * PATH>::size + Tree<N - 1, 2 * PATH + 1>::size;
};
template <long long PATH> struct Tree<0, PATH> { static const int size = 1; };
__global__ void k(int* y) { *y = Tree<40, 1>::size; }"""
GROUPS = (
    "#include <cooperative_groups.h>\n__global__ void k() { cooperative_groups::this_thread_block().sync(); }"
)


@pytest.fixture(autouse=True)
def service(monkeypatch):
    """A service of its own, with one core."""
    own = builds.Service()
    monkeypatch.setattr(builds, "_service", own)
    monkeypatch.setattr(scheduler, "CORES", 1)
    yield own
    for lane in own.scheduler.lanes:
        if lane.worker:
            lane.worker.kill()


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def busy_worker(service):
    lanes = service.scheduler.lanes
    return until(
        lambda: next((lane.worker for lane in lanes if lane.worker and lane.worker.state == "busy"), None)
    )


def test_urgent_work_passes_a_search_that_is_stuck(monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE_SECONDS", 0)
    stuck = compiler.submit(request(fresh(ENDLESS)), Priority.PREFETCH)
    promoted, left = (compiler.submit(request(fresh()), Priority.PREFETCH) for _ in range(2))
    typed = compiler.submit(request(fresh()), Priority.TYPING)
    until(lambda: typed.status == "ready")
    promoted.wait()
    assert (stuck.status, left.status, compiler.queued()) == ("compiling", "compiling", 2)
    stuck.cancel()
    until(lambda: left.status == "ready")


def test_the_queue_is_served_by_priority(service):
    order = []
    with service.lock:  # nothing finishes until all are asked for
        for priority in (Priority.WAITED, Priority.PREFETCH, Priority.TYPING, Priority.WAITED):
            asked = compiler.submit(request(fresh()), priority, priority.name)
            asked.add_done_callback(lambda done: order.append(done.label))
    until(lambda: len(order) == 4)
    assert order[:2] == ["WAITED", "WAITED"]
    assert order[2:] == ["TYPING", "PREFETCH"]


def test_callers_share_a_compile_and_cancel_only_their_own_interest(service):
    asked = request(fresh())
    with service.lock:
        first, second = compiler.submit(asked, Priority.TYPING), compiler.submit(asked, Priority.TYPING)
        assert compiler.queued() == 1
        first.cancel()
    until(lambda: second.status == "ready")
    assert compiler.recent() == [second]
    assert first.wait() is second.wait()


def test_a_cancelled_compile_that_has_not_started_never_does(service):
    with service.lock:
        running, waiting = (compiler.submit(request(fresh()), Priority.TYPING) for _ in range(2))
        waiting.cancel()
    running.wait()
    assert (waiting.status, waiting.cancelled, compiler.queued()) == ("compiling", True, 0)
    assert waiting.wait().entries


def test_typing_keeps_one_worker_and_its_precompiled_header(service, monkeypatch):
    monkeypatch.setattr(scheduler, "GRACE_SECONDS", 300)
    build(fresh(GROUPS))
    (lane,) = service.scheduler.lanes
    worker = lane.worker
    environment = Path(f"/proc/{worker.pid}/environ").read_text().split("\0")
    scratch = next(Path(item.removeprefix("TMPDIR=")) for item in environment if item.startswith("TMPDIR="))
    (header,) = scratch.rglob("*.pch")
    made = header.stat().st_mtime_ns
    for size in range(5):
        typed = compiler.submit(
            request(fresh(f"#define N {size}\n{GROUPS}"), defines={"M": size}), Priority.TYPING
        )
        time.sleep(0.02)
        typed.cancel()
    typed.wait()
    assert [lane.worker for lane in service.scheduler.lanes] == [worker]
    assert [path.stat().st_mtime_ns for path in scratch.rglob("*.pch")] == [made]
    assert "libcuda.so" not in Path(f"/proc/{worker.pid}/maps").read_text()


@pytest.mark.parametrize(
    ("limit", "value", "text"), [("TIME_LIMIT", 0.5, "limit of 0.5 s"), ("MEMORY_LIMIT", 1 << 28, "0.25 GiB")]
)
def test_a_runaway_compile_is_stopped_and_not_remembered(limit, value, text, monkeypatch):
    code = fresh(ENDLESS)
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, limit, value)
        assert text in errors(code)[0].message
    assert build(fresh()).entries
    monkeypatch.setattr(scheduler, "GRACE_SECONDS", 0)
    again = compiler.submit(request(code))
    assert again.status == "compiling"
    again.cancel()


def test_a_killed_worker_fails_only_its_own_compile(service):
    victim = compiler.submit(request(fresh(ENDLESS)))
    behind = compiler.submit(request(fresh()))
    os.kill(busy_worker(service).pid, signal.SIGKILL)
    with pytest.raises(CompileError, match="SIGKILL"):
        victim.wait()
    assert behind.wait().entries


def test_source_past_the_limit_is_refused_at_once(service):
    refused = compiler.submit(request(" " * (SOURCE_LIMIT + 1)))
    assert refused.status == "failed"
    assert "4 MiB" in refused.diagnostics[0].message
    assert not service.scheduler.lanes


def test_listeners_hear_of_each_change_and_cannot_break_a_build():
    heard, done = [], threading.Event()
    compiler.subscribe(lambda _: 1 / 0)
    stop = compiler.subscribe(lambda changed: (heard.append(changed.status), changed.outcome and done.set()))
    build(fresh())
    assert done.wait(60)
    stop()
    build(fresh())
    assert "ready" in heard
    assert len(heard) <= 2


def test_an_interrupted_wait_holds_up_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(scheduler, "GRACE_SECONDS", 0)
    stuck = compiler.submit(request(fresh(ENDLESS)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(builds._service.changed, "wait_for", interrupt)
        stuck.wait()
    assert build(fresh()).entries
    assert stuck.status == "compiling"
    stuck.cancel()
