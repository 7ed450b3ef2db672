"""A trial: run on private copies, again and again, judging and measuring."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from kernellab.devices.contract import Mode
from kernellab.errors import ArgumentError, LaunchError, SourceError
from kernellab.trials import sampling
from kernellab.trials.criteria import Criteria, Outputs
from kernellab.trials.launch import Launch, as_timeout
from kernellab.trials.once import explained
from kernellab.trials.poisoning import Doubts
from kernellab.trials.runner import Runner
from kernellab.trials.series import Series
from kernellab.trials.trial import Trial, describe_error

REPEATS = {"cuda": 10, "cpu": 2}


@dataclass(frozen=True)
class Settings:
    repeats: int | None = None
    timeout: float = 30  # for each run
    l2: str = "cold"
    give_up_ms: float | None = None  # a GPU stops early on a kernel that is clearly slower than this

    def __post_init__(self) -> None:
        as_timeout(self.timeout)
        if self.l2 not in ("cold", "warm"):
            raise ArgumentError(f'l2 is {self.l2!r}. Choose "cold" or "warm".')
        if self.repeats is not None and (not isinstance(self.repeats, int) or self.repeats < 1):
            raise ArgumentError(f"repeats is {self.repeats!r}. Give a whole number, 1 or more.")


def run_trial(runner: Runner, launch: Launch, criteria: Criteria, settings: Settings) -> Trial:
    """What the kernel does wrong is a result. Only the caller's own mistakes raise."""
    inputs = {name: array.to_numpy() for name, (_, array) in launch.arguments.arrays.items()}
    criteria.validate(inputs)
    runs = _Runs(runner, launch, criteria, settings)
    try:
        with explained(runner, launch):
            if not launch.geometry.blocks:
                raise LaunchError(
                    "the grid has no blocks, so there is nothing to try. Round up with kl.cdiv."
                )
            start = time.monotonic()
            with runner.series(launch, repeats=True) as series:
                runs.go(series)
            trial = runs.trial
            if trial.status == "ok" and criteria:
                # Poison can make a loop endless, and that is not worth a whole timeout.
                mode = replace(runs.mode, timeout=min(settings.timeout, 1 + 5 * (time.monotonic() - start)))
                if complaint := Doubts(runner, launch, mode, criteria, inputs, trial.outputs).complaint():
                    unmeasured = replace(trial, time_ms=None, spread_ms=None, model_cycles=None)
                    return replace(unmeasured, status="wrong", message=complaint)
    except (SourceError, LaunchError) as error:
        if isinstance(error, LaunchError) and error.__cause__:  # no worker could start
            raise
        status, message, line = describe_error(error)
        trial = replace(runs.trial, status=status, message=message, line=line, outputs={}, model_cycles=None)
    if trial.status == "ok" or runs.started < 2:
        return trial
    which = f"That was run {runs.started} of {max(runs.started, runs.repeats)}."
    earlier = "Arguments were restored for each run; device variables were not."
    return replace(trial, message=f"{trial.message}\n{which} {earlier}")


class _Runs:
    """The runs of one trial. `trial` is the outcome so far."""

    def __init__(self, runner: Runner, launch: Launch, criteria: Criteria, settings: Settings) -> None:
        self._launch, self._criteria, self._settings = launch, criteria, settings
        self._timed = runner.device.kind == "cuda"
        self._samples: list[float] = []
        self.repeats = settings.repeats or REPEATS[runner.device.kind]
        self.started = 0
        self.mode = Mode(
            timeout=settings.timeout, cold_l2=settings.l2 == "cold", cooperative=launch.cooperative
        )
        binary = launch.binary
        self.trial = Trial(
            "ok", runner.device, kernel=launch.entry.name, source=binary.source, arch=binary.arch
        )

    def go(self, series: Series) -> None:
        self._run(series)
        start = time.monotonic()
        while self.trial.status == "ok" and self._wants_more(time.monotonic() - start):
            self._run(series)
        if self._samples and self.trial.status == "ok":
            time_ms, spread_ms = sampling.summarise(self._samples)
            self.trial = replace(self.trial, time_ms=time_ms, spread_ms=spread_ms)

    def _wants_more(self, seconds: float) -> bool:
        if sampling.clearly_loses(self._samples, self._settings.give_up_ms):
            return False
        return self.started < self.repeats or (self._timed and not sampling.enough(self._samples, seconds))

    def _run(self, series: Series) -> None:
        first = not self.started
        # A GPU's first run is its warm-up. The CPU device's counts need only be taken once.
        mode = replace(self.mode, thorough=True, order=self.started, measure=first != self._timed)
        self.started += 1
        try:
            ran = series.run(mode)
        except SourceError:
            self.trial = replace(self.trial, stdout=series.printed)
            raise
        if ran.report.time_ms is not None:
            self._samples.append(ran.report.time_ms)
        if first:
            outputs, cycles = series.outputs(self._launch.arguments), ran.report.model_cycles
            self.trial = replace(self.trial, stdout=series.printed, outputs=outputs, model_cycles=cycles)
        if ran.report.races:
            race = ran.report.races[0]
            message = self._launch.locate(race.message, race.line)
            self.trial = replace(
                self.trial, status="race", message=message, line=race.line, model_cycles=None
            )
        elif first or (ran.changed and self.started <= self.repeats):
            self._judge(
                self.trial.outputs if first else series.outputs(self._launch.arguments), series.printed
            )

    def _judge(self, outputs: Outputs, printed: str) -> None:
        first = self.started == 1
        if not (first or self._criteria):
            self._criteria = Criteria(self.trial.outputs, None, self._criteria.rtol, self._criteria.atol)
        if complaint := self._criteria.complaint(outputs):
            self.trial = replace(
                self.trial,
                status="wrong" if first else "unstable",
                message=complaint if first else f"The result changed between runs: {complaint}",
                outputs=outputs,
                stdout=printed,
                model_cycles=None,
            )
