"""The tuning loop: ask, compile ahead, try, tell. It reports to a callback and knows no screen."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from kernellab.compiler import Build, Priority
from kernellab.kernel import RawKernel
from kernellab.tuning.examiner import Attempt, Examiner
from kernellab.tuning.rows import Config, Row, Study, cost_of
from kernellab.tuning.search import Search
from kernellab.tuning.space import Point, Space

TICK_SECONDS = 0.25
AHEAD_PER_CORE = 8


class Variants(Protocol):
    def __call__(self, config: Config, priority: Priority = ...) -> RawKernel:
        """Starts the compile, and does not wait for it."""


@dataclass
class Progress:
    """A search so far. `total` is the most rows that it will have, if that is known."""

    study: Study
    total: int | None
    seconds: float  # its time limit
    rows: list[Row] = field(default_factory=list)  # in the order that they ended
    reused: int = 0
    finals: bool = False  # whether the leaders are being measured again
    started: float = field(default_factory=time.monotonic)
    warm: float | None = None  # `elapsed` when the first trial ended, which had to wait for workers to start

    def add(self, row: Row, reused: bool) -> None:
        self.rows.append(row)
        self.reused += reused
        if not (reused or self.warm):
            self.warm = self.elapsed

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float | None:
        estimates = [self.seconds - self.elapsed]
        if self.total is not None and self.warm and (since := len(self.rows) - self.reused - 1):
            estimates.append((self.elapsed - self.warm) / since * (self.total - len(self.rows)))
        return max(0, min(estimates)) if min(estimates) < float("inf") else None


class _Compiling(NamedTuple):
    point: Point
    variant: RawKernel
    compiled: Future[Build]


class Loop:
    """Trials start in the order asked, however compiles end, so that a resumed search retraces its path."""

    def __init__(
        self,
        space: Space,
        search: Search,
        variants: Variants,
        examiner: Examiner,
        progress: Progress,
        report: Callable[[Progress], None],
    ) -> None:
        self._space, self._search, self._variants, self._examiner = space, search, variants, examiner
        self._progress, self._report = progress, report
        self._cores = len(os.sched_getaffinity(0))
        self._compiling: deque[_Compiling] = deque()
        self._guessed: list[RawKernel] = []
        self._running: dict[Point, Attempt] = {}
        self._attempts: list[Attempt] = []
        self._asked = 0

    def run(self, budget: int) -> bool:
        """Whether it finished in time."""
        progress = self._progress
        while in_time := progress.elapsed < progress.seconds:
            self.compile_ahead(budget)
            if not (self._compiling or self._running):
                break
            self._step()
        self.cancel()
        while self._running:
            self._step()
        return in_time or len(progress.rows) == progress.total

    def cancel(self) -> None:
        """Drop the compiles that no trial will use."""
        self._cancel([*self._guessed, *(waiting.variant for waiting in self._compiling)])
        self._compiling.clear()
        self._guessed = []

    def ended(self) -> list[Attempt]:
        """In the order tried. After an interrupt, some will never end."""
        outcomes = ((attempt, attempt.outcome) for attempt in self._attempts)
        return [attempt for attempt, o in outcomes if o.done() and not o.cancelled() and not o.exception()]

    def compile_ahead(self, budget: int) -> None:
        room = AHEAD_PER_CORE * self._cores + self._examiner.stations.count - len(self._compiling)
        points = self._search.ask(min(room, budget - self._asked))
        for point in points:
            variant = self._variants(self._space.config(point))
            self._compiling.append(_Compiling(point, variant, compiled := Future[Build]()))
            variant.module.build.add_done_callback(compiled.set_result)
        self._asked += len(points)
        if points:
            idle = min(max(0, self._cores - len(points)), budget - self._asked)
            stale, likely = self._guessed, self._search.runners_up(idle)
            self._guessed = [self._variants(self._space.config(point), Priority.PREFETCH) for point in likely]
            self._cancel(stale)

    def _step(self) -> None:
        awaited: set[Future[Any]] = {attempt.outcome for attempt in self._running.values()}
        can_start = bool(self._compiling) and len(awaited) < self._examiner.stations.count
        if can_start and self._compiling[0].compiled.done():
            point, variant, _ = self._compiling.popleft()
            self._attempts.append(self._examiner.start(self._space.config(point), variant))
            self._running[point] = self._attempts[-1]
        else:
            wait(
                [*awaited, self._compiling[0].compiled] if can_start else awaited,
                TICK_SECONDS,
                FIRST_COMPLETED,
            )
        for point in [point for point, attempt in self._running.items() if attempt.outcome.done()]:
            attempt = self._running.pop(point)
            self._progress.add(row := attempt.row, attempt.reused)
            self._examiner.best_cost = min(self._examiner.best_cost, cost_of(row))
            self._search.tell(point, row.cost)
        self._report(self._progress)

    @staticmethod
    def _cancel(variants: list[RawKernel]) -> None:
        for variant in variants:
            variant.module.build.cancel()
