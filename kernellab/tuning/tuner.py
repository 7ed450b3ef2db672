"""`tune`: sets a search up, runs it, and returns whatever it has, however it ends."""

from __future__ import annotations

import contextlib
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kernellab.compiler import Priority
from kernellab.devices.discovery import DeviceInfo, device
from kernellab.errors import ArgumentError
from kernellab.kernel import RawKernel
from kernellab.trials import Criteria, Settings
from kernellab.trials.criteria import Check
from kernellab.tuning.examiner import Attempt, Examiner
from kernellab.tuning.finals import run_finals
from kernellab.tuning.journal import Journal
from kernellab.tuning.loop import Loop, Progress
from kernellab.tuning.problem import Problem
from kernellab.tuning.result import TuneResult
from kernellab.tuning.rows import (
    CONSISTENT,
    UNCHECKED,
    VERIFIED,
    Config,
    Row,
    Study,
    leaders,
    name_device,
    spell,
)
from kernellab.tuning.search import BATCH, DEFAULT_BUDGET, choose_search, read_count
from kernellab.tuning.stations import LocalStations, Stations
from kernellab.tuning.winner import Winner


def tune(
    kernel: RawKernel,
    space: Mapping[str, Iterable[Any]],
    args: Any = (),
    grid: Any = None,
    block: Any = None,
    shared_mem: Any = 0,
    *,
    where: Any = None,
    expect: Any = None,
    check: Check | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    repeats: int | None = None,
    timeout: float = 30,
    l2: str = "cold",
    budget: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    resume: bool = True,
    devices: Iterable[str] | None = None,
    cluster: str | None = None,
    report: Callable[[Progress], None] | None = None,
) -> TuneResult:
    """Find the fastest correct configuration of `kernel`. `space` maps each tunable's name to its values.

    `grid`, `block`, `shared_mem`, `args`, `expect` and `where` may be functions of the tunables that they
    name; the first three may name the kernel's parameters too. `budget` limits the configurations tried, and
    `seconds` the time. `expect` to `l2` are a trial's. An interrupt returns the result so far, and the same
    call goes on from there unless `resume` is false. `report` is told of progress, in place of the display.

    >>> code = '''#define STRIDE 1
    ... __global__ void copy(const float* x, float* y) {
    ...     int i = threadIdx.x * STRIDE % 1023;
    ...     y[i] = x[i];
    ... }'''
    >>> x = np.arange(1023, dtype=np.float32)
    >>> result = kl.tune(kl.RawKernel(code, "copy"), {"STRIDE": [1, 3]}, args=(x, 0 * x), grid=1, block=1023,
    ...                  expect={"y": x})
    >>> result.best, list(result.table.status)
    ({'STRIDE': 1}, ['ok', 'wrong'])
    """
    if grid is None or block is None:
        raise ArgumentError(
            "tune needs grid= and block=, as sizes or as functions such as lambda TILE: (TILE, TILE)."
        )
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        raise ArgumentError(f"seconds is {seconds!r}. Give a positive number.")
    most = read_count("budget", budget, DEFAULT_BUDGET if seconds is None else sys.maxsize, 1)
    seed, settings = read_count("seed", seed, 0, 0), Settings(repeats, timeout, l2)
    given = {"args": args, "grid": grid, "block": block, "shared_mem": shared_mem, "expect": expect}
    problem = Problem(kernel, space, where, given, partial(Criteria, check=check, rtol=rtol, atol=atol))
    verified = bool(check) or callable(expect) or bool(expect)

    with contextlib.ExitStack() as stack:
        journal = stack.enter_context(contextlib.closing(Journal(kernel.name)))
        stations = _open_stations(devices, cluster)
        stack.callback(stations.close)
        # The stations' GPUs may differ from the notebook's, but an architecture that the user fixed stays.
        arch = stations.device.arch if kernel.module.arch == device().arch else kernel.module.arch
        study = _study(problem, stations.device, arch, VERIFIED if verified else CONSISTENT)
        examiner = Examiner(problem, stations, journal, settings, resume=resume)

        def variants(config: Config, priority: Priority = Priority.WAITED) -> RawKernel:
            return problem.variant(config, arch, priority)

        total = min(most, problem.space.size or sys.maxsize)
        progress = Progress(study, total if total < sys.maxsize else None, seconds or math.inf)
        report = report or (lambda _: None)
        # With only a time limit, a large space is better searched than begun from its first corner.
        swept = most if budget else DEFAULT_BUDGET
        search = choose_search(problem.space, swept, seed, max(BATCH, stations.count))
        loop = Loop(problem.space, search, variants, examiner, progress, report)
        rows, stopped = None, ""
        try:
            loop.compile_ahead(most)
            report(progress)
            if not verified and (written := problem.as_written()):
                label = f"the kernel as written ({spell(written)})"
                examiner.start(written, variants(written), label).outcome.result()
            if not loop.run(most):
                stopped = f"stopped after {seconds:g} s"
            elif len(progress.rows) < total:
                stopped = "random draws found no more configurations that `where` allows"
            if study.metric == "time_ms":  # modelled cycles are the same every time
                progress.finals = True
                report(progress)
                rows = run_finals(loop.ended(), examiner, variants)
        except KeyboardInterrupt:
            stopped = "interrupted"
        finally:
            loop.cancel()
    study = study if examiner.compares else replace(study, verdict=UNCHECKED)
    attempts = loop.ended()
    rows = rows or [attempt.row for attempt in attempts]
    reused = sum(attempt.reused for attempt in attempts)
    return TuneResult(study, rows, reused=reused, stopped=stopped, winner=_winner(problem, attempts, rows))


def _open_stations(devices: Iterable[str] | None, cluster: str | None) -> Stations:
    if cluster is None:
        return LocalStations(devices)
    if devices is not None:
        raise ArgumentError(
            "devices= names this machine's devices, and cluster= uses the cluster's. Give one."
        )
    from kernellab.tuning.cluster import ClusterStations

    return ClusterStations(cluster)


def _study(problem: Problem, info: DeviceInfo, arch: str, verdict: str) -> Study:
    gpu, timed = info.limits_for(arch), info.kind == "cuda"
    cycles_per_ms = gpu.clock_mhz * 1e3
    cycles = cycles_per_ms if timed else 1  # in one unit of cost
    return Study(
        problem.space.names,
        "time_ms" if timed else "model_cycles",
        problem.kernel.name,
        name_device(info, arch),
        verdict,
        peak_flops=2.0 * gpu.fp32_lanes * gpu.sm_count * cycles,
        peak_bytes=gpu.memory_gb_per_s * 1e6 / cycles_per_ms * cycles,
    )


def _winner(problem: Problem, attempts: list[Attempt], rows: list[Row]) -> Winner | None:
    if not (leading := leaders(rows)):
        return None
    config = leading[0].config
    footprint = attempts[rows.index(leading[0])].footprint
    assert footprint
    return Winner(problem.variant(config, None), config, problem.shape, footprint)
