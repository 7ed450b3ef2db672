"""Asking for a compile: `submit` returns a `Build` at once, and the newest outcomes stay in memory."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Literal, cast

from kernellab.compiler import cache
from kernellab.compiler.binary import Binary
from kernellab.compiler.includes import TOTAL_LIMIT, pinned
from kernellab.compiler.options import parse_options
from kernellab.compiler.outcome import Outcome
from kernellab.compiler.request import SOURCE_LIMIT, Request
from kernellab.compiler.scheduler import Job, Priority, Scheduler
from kernellab.errors import CompileError, Diagnostic

MEMORY_BYTES = 256 << 20
RECENT = 200


class Build:
    """One caller's view of a compile. It sees the headers as they were when it was submitted."""

    def __init__(self, request: Request, label: str) -> None:
        self.request = request
        self.label = label
        self.origin = "compiled"  # or "memory" or "disk"
        self.cancelled = False
        self.outcome: Outcome | None = None
        self._pinned = pinned(request)
        self._started = time.perf_counter()
        self._ended: float | None = None
        self._job: Job | None = None
        self._callbacks: list[Callable[[Build], object]] = []

    @property
    def status(self) -> Literal["compiling", "ready", "failed"]:
        return "compiling" if self.outcome is None else "ready" if self.outcome.binary else "failed"

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Empty until the compile is over."""
        return self.outcome.diagnostics if self.outcome else ()

    @property
    def seconds(self) -> float:
        """What the compile itself took, or the look-up. Until it is done, the time since it was submitted."""
        if self.outcome and self.outcome.seconds and self.origin == "compiled":
            return self.outcome.seconds
        return (self._ended or time.perf_counter()) - self._started

    def wait(self) -> Binary:
        """The binary, or `CompileError`. Waiting puts the compile ahead of all that nobody waits for."""
        while self.outcome is None:
            _service.ask(self, Priority.WAITED)
            try:
                with _service.changed:
                    _service.changed.wait_for(lambda: self.outcome is not None or self.cancelled)
            except KeyboardInterrupt:
                _service.ask(self, Priority.PREFETCH)  # it may never end, and must not hold up the next
                raise
        if not self.outcome.binary:
            raise CompileError(self.outcome.diagnostics)
        return self.outcome.binary

    def add_done_callback(self, callback: Callable[[Build], object]) -> None:
        """Call it with this build, now if that is done, or else later on another thread."""
        with _service.changed:
            if self.outcome is None:
                self._callbacks.append(callback)
                return
        callback(self)

    def cancel(self) -> None:
        """Drop this caller's interest. The compile goes on if another has some."""
        _service.withdraw(self)


class Service:
    def __init__(self) -> None:
        self.scheduler = Scheduler()
        self.lock = self.scheduler.lock
        self.changed = threading.Condition(self.lock)
        # Apart, so that typing or a search does not push the user's own modules out.
        self.recent: list[deque[Build]] = [deque(maxlen=RECENT) for _ in Priority]
        self.listeners: list[Callable[[Build], object]] = []
        self.jobs: dict[str, Job] = {}
        self._outcomes: OrderedDict[Request, Outcome] = OrderedDict()
        self._bytes = 0

    def ask(self, build: Build, priority: Priority) -> None:
        request = build._pinned
        with self.lock:
            if build.outcome:
                return
            if outcome := self._outcomes.get(request):
                self._outcomes.move_to_end(request)
                build.origin = "memory"
            elif not (outcome := self._look_further(build, priority)):
                return
            build.outcome, build.cancelled, build._ended = outcome, False, time.perf_counter()
        if build._callbacks:  # it was cancelled, and then waited for
            self._announce(build)

    def _look_further(self, build: Build, priority: Priority) -> Outcome | None:
        """An outcome that needs no compile. If there is none, the build joins a job."""
        request = build._pinned
        if refusal := _too_large(request):
            return refusal
        parse_options(request.options)
        digest = build._job.key if build._job else cache.digest(request)
        is_new = digest not in self.jobs
        if is_new and (outcome := cache.load(digest)):
            self._remember(request, outcome)
            build.origin = "disk"
            return outcome
        if is_new:
            self.jobs[digest] = Job(request, digest, self._finish)
        job = build._job = self.jobs[digest]
        job.interest[build], build.cancelled, build._ended = priority, False, None
        self.scheduler.queue += [job] * is_new
        self.scheduler.dispatch()
        return None

    def withdraw(self, build: Build) -> None:
        with self.changed:
            job, build._job = build._job, None
            if not job or build.outcome:
                return
            build.cancelled, build._ended = True, time.perf_counter()
            del job.interest[build]
            if not job.interest:
                self.scheduler.abandon(job)
            self.changed.notify_all()
        self.tell(build, self.listeners)

    def _finish(self, job: Job, outcome: Outcome | None, origin: str) -> None:
        with self.changed:
            if outcome is None and job.interest:
                self.scheduler.queue.append(job)  # wanted again while it was being stopped
                self.scheduler.dispatch()
                return
            del self.jobs[job.key]
            if outcome and outcome.lasting:
                self._remember(job.request, outcome)
            builds = cast(list[Build], list(job.interest))
            for build in builds:
                build.outcome, build.origin, build._ended, build._job = (
                    outcome,
                    origin,
                    time.perf_counter(),
                    None,
                )
            self.changed.notify_all()
        for build in builds:
            self._announce(build)

    def _remember(self, request: Request, outcome: Outcome) -> None:
        self._bytes += 0 if request in self._outcomes else _weight(request, outcome)
        self._outcomes[request] = outcome
        while self._bytes > MEMORY_BYTES and self._outcomes:
            self._bytes -= _weight(*self._outcomes.popitem(last=False))

    def _announce(self, build: Build) -> None:
        callbacks, build._callbacks = build._callbacks, []
        self.tell(build, callbacks + self.listeners)

    @staticmethod
    def tell(build: Build, listeners: list[Callable[[Build], object]]) -> None:
        for listener in tuple(listeners):
            try:
                listener(build)
            except Exception:
                logging.getLogger("kernellab").exception("A compile's callback failed")


def _weight(request: Request, outcome: Outcome) -> int:
    size = 2048 + 2 * len(request.code) + sum(len(header.text) for header in request.headers or ())
    return size + (len(outcome.binary.ptx) + len(outcome.binary.cubin) if outcome.binary else 0)


def _too_large(request: Request) -> Outcome | None:
    sizes = {"The source": len(request.code)} | {h.name: len(h.text) for h in request.headers or ()}
    for name, size in sizes.items():
        if size > SOURCE_LIMIT:
            advice = "Pass large tables as arrays, or through globals."
            return Outcome.failure(f"{name} is over the limit of {SOURCE_LIMIT >> 20} MiB. {advice}")
    if sum(sizes.values()) > TOTAL_LIMIT:
        return Outcome.failure(f"The headers are over the limit of {TOTAL_LIMIT >> 20} MiB in all.")
    return None


_service = Service()
# A fork has none of the threads, and must leave the workers to its parent.
os.register_at_fork(after_in_child=lambda: Service.__init__(_service))


def submit(request: Request, priority: Priority = Priority.WAITED, label: str = "") -> Build:
    """Start compiling, unless the outcome is known. Raises `UnsupportedError` for a refused option."""
    build = Build(request, label)
    _service.ask(build, priority)
    _service.recent[priority].append(build)
    if _service.listeners:
        _service.tell(build, _service.listeners)
    return build


def recent() -> list[Build]:
    """The latest builds that were not cancelled, oldest first."""
    builds = (build for some in _service.recent for build in some.copy() if not build.cancelled)
    return sorted(builds, key=lambda build: build._started)


def subscribe(listener: Callable[[Build], object]) -> Callable[[], None]:
    """Call `listener`, on any thread, when a build is submitted, done or cancelled. Returns how to stop."""
    _service.listeners.append(listener)

    def unsubscribe() -> None:
        _service.listeners[:] = [other for other in _service.listeners if other is not listener]

    return unsubscribe


def queued() -> int:
    """How many compiles that someone wants are running, or waiting for a worker."""
    with _service.changed:
        return sum(bool(job.interest) for job in _service.jobs.values())


def warm() -> None:
    """Start a worker in the background, ahead of the first compile."""
    _service.scheduler.warm()
