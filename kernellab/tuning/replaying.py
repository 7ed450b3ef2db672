"""The search, run against recorded costs."""

from __future__ import annotations

import weakref
from dataclasses import replace

from kernellab.errors import ArgumentError
from kernellab.tuning.result import TuneResult
from kernellab.tuning.rows import Row
from kernellab.tuning.search import DEFAULT_BUDGET, choose_search, read_count
from kernellab.tuning.space import Point, RecordedSpace

# Indexing a large result takes longer than searching it, and one result is replayed with many seeds.
_indexed: weakref.WeakKeyDictionary[TuneResult, tuple[RecordedSpace, dict[Point, Row]]]
_indexed = weakref.WeakKeyDictionary()


def replay(result: TuneResult, budget: int | None = None, seed: int | None = None) -> TuneResult:
    """Search `result`'s configurations as `kl.tune` would, but look each cost up instead of measuring it.

    >>> empty = kl.RawKernel("__global__ void empty() {}", "empty")
    >>> swept = kl.tune(empty, {"threads": range(32, 257, 32)}, grid=1, block=lambda threads: threads)
    >>> len(kl.replay(swept, budget=5, seed=1).table)
    5
    """
    if not isinstance(result, TuneResult):
        raise ArgumentError(
            f"replay takes a TuneResult, not a {type(result).__name__}. Open files with kl.load."
        )
    budget, seed = read_count("budget", budget, DEFAULT_BUDGET, 1), read_count("seed", seed, 0, 0)
    if not result.rows:
        raise ArgumentError("The result has no rows, so there is nothing to replay.")
    if result not in _indexed:
        space = RecordedSpace([row.config for row in result.rows])
        _indexed[result] = space, dict(zip(space.points, result.rows, strict=True))
    space, recorded = _indexed[result]
    search = choose_search(space, budget, seed)
    rows: list[Row] = []
    while points := search.ask(budget - len(rows)):
        for point in points:
            rows.append(replace(recorded[point], tie=False))
            search.tell(point, rows[-1].cost)
    return TuneResult(result.study, rows)
