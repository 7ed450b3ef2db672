"""Who compiles what, and when: a queue by priority, in front of a few long-lived workers."""

from __future__ import annotations

import enum
import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kernellab.compiler import cache
from kernellab.compiler.outcome import Outcome
from kernellab.compiler.request import Request
from kernellab.workers import Recipe, Worker, WorkerDied, WorkerTimeout

TIME_LIMIT = 120.0  # seconds for one compile
MEMORY_LIMIT = 4 << 30
GRACE_SECONDS = 10.0  # how long a compile that nobody wants may go on, to keep its worker warm
IDLE_SECONDS = 300.0  # after which every worker but the first is let go
CORES = min(len(os.sched_getaffinity(0)), 4)
SPARE_LANES = 2  # so that more urgent work never queues behind less urgent work

_SLOW_HEADER = re.compile(r"include\s*[<\"]((?:cub|cuda|thrust)/.*?|cooperative_groups.*?)[>\"]")


class Priority(enum.IntEnum):
    WAITED = 0
    TYPING = 1
    PREFETCH = 2


@dataclass(eq=False)
class Job:
    """One compile, however many ask for it."""

    request: Request  # pinned
    key: str
    finish: Callable[[Job, Outcome | None, str], None]  # called once; with None if the job was dropped
    interest: dict[object, Priority] = field(default_factory=dict)

    def __post_init__(self) -> None:
        texts = (self.request.code, *(header.text for header in self.request.headers or ()))
        slow = [path for text in texts for path in _SLOW_HEADER.findall(text)]
        # Jobs that are alike in this can share a precompiled header, if they share a worker.
        self.kinship = repr((slow, self.request.arch, self.request.options)) if slow else None

    @property
    def priority(self) -> Priority | None:
        return min(self.interest.values(), default=None)


class Lane:
    """A thread and its worker, both started on first use."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.job: Job | None = None
        self.worker: Worker | None = None
        self.kinships: list[str] = []  # of its latest jobs with slow headers
        self.wake = threading.Condition(scheduler.lock)
        self._scheduler = scheduler
        threading.Thread(target=self._work, name="kernellab compiler", daemon=True).start()

    def _work(self) -> None:
        scheduler = self._scheduler
        while True:
            with self.wake:
                if not self.wake.wait_for(lambda: self.job, IDLE_SECONDS):
                    if self.worker and self is not scheduler.lanes[0]:
                        self.worker.kill()
                        self.worker, self.kinships = None, []
                    continue
                job = self.job
            assert job
            try:
                outcome, origin = self._produce(job)
            except Exception as error:  # whoever waits must hear of it
                notes = "".join(getattr(error, "__notes__", ()))
                outcome, origin = (
                    Outcome.failure(f"The compiler could not run: {error!r}\n{notes}".strip()),
                    "compiled",
                )
            with self.wake:
                self.job = None
                scheduler.dispatch()
            job.finish(job, outcome, origin)

    def start_worker(self) -> Worker:
        with self._scheduler.starting:
            if not (self.worker and self.worker.alive):
                self.worker = Worker(
                    Recipe("compile", "kernellab.compiler.nvrtc.server:serve", memory_limit=MEMORY_LIMIT)
                )
            return self.worker

    def _produce(self, job: Job) -> tuple[Outcome | None, str]:
        patience = time.monotonic() + TIME_LIMIT / 4
        with cache.claim(job.key, lambda: bool(job.interest) and time.monotonic() < patience):
            if outcome := cache.load(job.key):
                return outcome, "disk"
            outcome = self._compile(job) if job.interest else None
            if outcome and outcome.lasting:
                cache.store(job.key, outcome)
            return outcome, "compiled"

    def _compile(self, job: Job) -> Outcome | None:
        worker = self.start_worker()
        try:
            outcome: Outcome = worker.call((job.key, job.request), TIME_LIMIT)
            return outcome
        except WorkerTimeout:
            cause = f"was stopped at its limit of {TIME_LIMIT:g} s"
        except WorkerDied as death:
            cause = str(death)
        finally:
            output = worker.take_output().strip()[-500:]
        self.kinships = []
        if self.worker is not worker:  # stopped on purpose
            return None
        advice = "Look for a huge unrolled loop, a huge initialised array, or templates that multiply."
        return Outcome.failure(f"The compiler {cause}. {advice}\n{output}".strip())

    def stop(self, job: Job) -> None:
        with self.wake:
            if self.job is not job or job.interest or not self.worker:
                return
            worker, self.worker = self.worker, None
        worker.kill()


class Scheduler:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.starting = threading.Lock()
        self.queue: list[Job] = []
        self.lanes: list[Lane] = []

    def abandon(self, job: Job) -> None:
        """Nobody wants `job` any more. NVRTC cannot be interrupted, and a killed worker is a cold one."""
        with self.lock:
            if job in self.queue:
                self.queue.remove(job)
                job.finish(job, None, "")
            for lane in self.lanes:
                if lane.job is job:
                    timer = threading.Timer(GRACE_SECONDS, lane.stop, (job,))
                    timer.daemon = True
                    timer.start()
            self.dispatch()

    def warm(self) -> None:
        with self.lock:
            self.lanes = self.lanes or [Lane(self)]
        threading.Thread(target=self.lanes[0].start_worker, daemon=True).start()

    def dispatch(self) -> None:
        """With the lock held."""
        for priority in Priority:
            for job in [job for job in self.queue if job.priority == priority]:
                if not self._has_room(priority):
                    break
                if lane := self._lane_for(job):
                    self.queue.remove(job)
                    lane.job = job
                    if job.kinship:
                        lane.kinships = [*(k for k in lane.kinships[-2:] if k != job.kinship), job.kinship]
                    lane.wake.notify()

    def _has_room(self, priority: Priority) -> bool:
        running = [lane.job.priority for lane in self.lanes if lane.job]
        if priority == Priority.PREFETCH:
            return len(running) < CORES
        rivals = sum(other is not None and other <= priority for other in running)
        return rivals < CORES and len(running) < CORES + SPARE_LANES - priority

    def _lane_for(self, job: Job) -> Lane | None:
        kin = [lane for lane in self.lanes if job.kinship in lane.kinships]
        if free := [lane for lane in kin if not lane.job]:
            return free[0]
        if any(lane.job and not lane.job.interest and lane.job.kinship == job.kinship for lane in kin):
            return None  # the keystroke before this one will soon be done, and leave its headers ready
        if free := [lane for lane in self.lanes if not lane.job]:
            return min(free, key=lambda lane: lane.worker is None)
        self.lanes.append(Lane(self))
        return self.lanes[-1]
