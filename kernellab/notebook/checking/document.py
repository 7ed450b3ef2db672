"""One open notebook: its text, the compiles that the text asks for, and what the browser has been told."""

from __future__ import annotations

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kernellab import compiler
from kernellab.compiler import Build, Priority, Request
from kernellab.devices.discovery import device
from kernellab.errors import Error
from kernellab.kernel import request_for, warm_cupy_cache
from kernellab.kernel.requests import with_kernel
from kernellab.notebook.cell import with_plain_newlines
from kernellab.notebook.checking import reports
from kernellab.notebook.checking.answers import NO_ANSWER, Report, answer
from kernellab.notebook.checking.reports import Outcome
from kernellab.notebook.finding import Source, Unchecked, find_sources
from kernellab.notebook.status import TYPED

REST_SECONDS = 0.5


@dataclass(frozen=True)
class Cell:
    id: str
    version: int
    text: str


@dataclass
class _Check:
    """One source, and the compile of it."""

    source: Source
    request: Request
    build: Build
    before: Outcome | None  # of the last different text in this place that compiled
    outcome: Outcome | None = None
    said: Mapping[str, Report] | None = None  # by cell


class Document:
    def __init__(self) -> None:
        self._cells: dict[str, Cell] = {}
        self._texts: dict[str, str] = {}
        self._checks: dict[tuple[str, int], _Check] = {}  # by cell, and place among that cell's sources
        self._latest: dict[tuple[str, int], _Check] = {}  # also where a half-typed line hides the source
        self._unchecked: list[Unchecked] = []
        self._builds: dict[Request, Build] = {}
        self._edited: set[str] = set()  # cells whose typist waits for an answer
        self._told: dict[str, tuple[int, list[Report]]] = {}

    def update(self, cells: list[Cell]) -> None:
        """Start the compiles that the text now needs, and drop those that it needs no more."""
        is_first = not self._cells
        self._edited = set() if is_first else {cell.id for cell in cells if self._cells.get(cell.id) != cell}
        self._cells = {cell.id: cell for cell in cells}
        self._texts = {cell.id: with_plain_newlines(cell.text) for cell in cells}
        found = find_sources(self._texts)
        self._unchecked = [item for item in found if isinstance(item, Unchecked)]
        sources = [item for item in found if isinstance(item, Source)]
        headers = {source.header: source.code.value for source in sources if source.header}
        latest = self._latest | self._checks
        self._latest = {place: check for place, check in latest.items() if self._texts.get(place[0])}
        self._checks = {}
        count: Counter[str] = Counter()
        for source in sources:
            place = source.cell, count[source.cell]
            count[source.cell] += 1
            try:
                self._checks[place] = self._check(source, _request(source, headers), self._latest.get(place))
            except Error as error:
                self._unchecked.append(Unchecked(source.cell, str(error)))
        for request in self._builds.keys() - {check.request for check in self._checks.values()}:
            self._builds.pop(request).cancel()

    def close(self) -> None:
        self.update([])

    @property
    def has_urgent_news(self) -> bool:
        builds = (check.build for check in self._checks.values() if check.source.cells & self._edited)
        return bool(self._edited) and all(build.status != "compiling" for build in builds)

    def take_news(self) -> list[dict[str, Any]]:
        """The answers that differ from what the browser has."""
        if self.has_urgent_news:
            self._edited = set()
        said: defaultdict[str, list[Report]] = defaultdict(list)
        for check in self._checks.values():
            for cell, report in self._say(check).items():
                said[cell].append(report)
        for unchecked in self._unchecked:
            said[unchecked.cell].append(reports.unchecked(unchecked))
        before = self._told
        self._told = {cell: (self._cells[cell].version, listed) for cell, listed in said.items()}
        return [
            {
                "id": id,
                "version": cell.version,
                "answer": answer(said[id], self._texts[id]) if id in said else NO_ANSWER,
            }
            for id, cell in self._cells.items()
            if self._told.get(id) != before.get(id)
        ]

    def _check(self, source: Source, request: Request, earlier: _Check | None) -> _Check:
        if request not in self._builds:
            priority = Priority.TYPING if source.cells & self._edited else Priority.PREFETCH
            self._builds[request] = compiler.submit(request, priority, TYPED)
        build = self._builds[request]
        if not earlier:
            return _Check(source, request, build, None)
        if earlier.build is build:
            return earlier if earlier.source == source else replace(earlier, source=source, said=None)
        return _Check(source, request, build, earlier.outcome or earlier.before)

    def _say(self, check: _Check) -> Mapping[str, Report]:
        source, build = check.source, check.build
        if build.status == "compiling":
            return reports.compiling(source)
        if source.header and (build.status == "ready" or self._compiles_with(source.header)):
            return reports.header(source)
        if check.said is None:
            if build.status == "ready" and not check.outcome:
                check.outcome = Outcome(build.wait(), build.seconds if build.origin == "compiled" else None)
                if source.as_cupy and not check.request.headers:
                    self._warm_cupy_later(check.request)
            check.said = reports.finished(source, build.diagnostics, check.outcome, check.before, self._texts)
        return check.said

    def _warm_cupy_later(self, request: Request) -> None:
        """CuPy compiles in the worker that launches use, so it gets only text that has been left alone."""

        def warm() -> None:
            if request in self._builds:
                warm_cupy_cache(request.code, request.options, request.name_expressions)

        if device().kind == "cuda":
            threading.Timer(REST_SECONDS, warm).start()

    def _compiles_with(self, header: str) -> bool:
        """A header may lean on what its includers define, and then fails only when it stands alone."""
        return any(
            os.path.normpath(spelling[1:-1]) == os.path.normpath(header)
            for check in self._checks.values()
            if check.build.status != "failed"
            for included in check.request.headers or ()
            for _, spelling in included.included_as
        )


def _request(source: Source, headers: Mapping[str, str]) -> Request:
    """What running the cell will ask for, once the notebook's header cells have run."""
    compiler.check_options(source.options)
    name_expressions = source.name_expressions
    if source.kernel and not source.as_cupy:
        name_expressions = with_kernel(name_expressions, source.kernel.value)
    request = request_for(
        source.code.value,
        options=source.options,
        name_expressions=name_expressions,
        defines=source.defines,
        arch=source.arch,
    )
    return compiler.pinned(replace(request, as_cupy=source.as_cupy), headers)
