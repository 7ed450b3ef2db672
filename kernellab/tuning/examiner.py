"""From a compiled configuration to its row, by the cheapest way: limits, a twin, the journal, or a trial."""

from __future__ import annotations

import math
from concurrent.futures import Future
from dataclasses import dataclass, replace
from importlib import metadata

from kernellab import compiler
from kernellab.errors import ArgumentError, CompileError, Error, LaunchError
from kernellab.hardware.cost import MODEL_VERSION
from kernellab.hardware.gpus import check_limits
from kernellab.hardware.occupancy import occupancy
from kernellab.kernel import RawKernel
from kernellab.trials import Criteria, Launch, Settings
from kernellab.tuning.jobs import Baseline, Job, Measured
from kernellab.tuning.journal import Journal, Outcome, digest
from kernellab.tuning.problem import Problem
from kernellab.tuning.rows import UNCHECKED, Config, Row, spell
from kernellab.tuning.stations import Station, Stations, finished
from kernellab.tuning.winner import Footprint, sizes

CLEAR_LOSER = 1.3  # times the best time
# Once a good time is known, a run may last the longest of these.
DEADLINE_TIMES_BEST, DEADLINE_SHARE, DEADLINE_SECONDS = 20, 1 / 15, 1.0
CHECKED = ("ok", "wrong", "unstable")  # statuses that a `check` function has a say in


@dataclass(frozen=True)
class Attempt:
    """A configuration whose outcome is known or on its way. Twins share a `key`."""

    blank: Row
    outcome: Future[Outcome]
    key: str
    reused: bool = False
    footprint: Footprint | None = None

    @property
    def row(self) -> Row:
        status, cost, spread_ms, message, _ = self.outcome.result()
        return replace(self.blank, status=status, cost=cost, spread_ms=spread_ms, message=message)


@dataclass
class _Standard:
    """The configuration that the others must agree with. Its outputs are fetched when first needed."""

    config: Config
    label: str
    key: str
    job: Job
    baseline: Baseline | None = None


class Examiner:
    """`best_cost` is for the caller to keep up to date."""

    def __init__(
        self, problem: Problem, stations: Stations, journal: Journal, settings: Settings, *, resume: bool
    ) -> None:
        self.best_cost = math.inf
        self.stations = stations
        self.compares = True  # until the standard turns out to have no outputs
        self._problem, self._journal, self._settings, self._resume = problem, journal, settings, resume
        self._twins: dict[str, Attempt] = {}
        self._standard: _Standard | None = None
        device = stations.device
        versions = (metadata.version("kernellab"), compiler.version(), MODEL_VERSION, device.driver)
        self._context = (device.name, device.limits, versions, settings.repeats, settings.l2)

    def start(self, config: Config, variant: RawKernel, label: str = "") -> Attempt:
        """Returns at once where there are several stations. `label` is for messages about disagreements."""
        blank = Row(config, "")
        try:
            entry = variant.entry
            blank = replace(blank, **vars(entry.resources))
            launch = self._problem.prepare(variant, config)
            gpu, geometry = self.stations.device.limits_for(launch.binary.arch), launch.geometry
            fraction = occupancy(gpu, entry.resources, geometry.threads, geometry.shared_mem).fraction
            shared_bytes = entry.resources.shared_bytes + geometry.shared_mem
            blank = replace(blank, shared_bytes=shared_bytes, occupancy=fraction)
            check_limits(gpu, entry, geometry)
        except (CompileError, LaunchError, ArgumentError) as error:
            # Arguments that suit one type need not suit the next. Otherwise they suit no configuration.
            if isinstance(error, ArgumentError) and not (self._problem.tunes_types and blank.registers):
                raise
            return self._refuse(blank, variant, error)

        job = Job(launch, self._problem.criteria(config), self._paced())
        inputs = (launch.digest, job.criteria.digest, bool(job.criteria.check))
        twin = digest(compiler.code_digest(launch.binary, entry), inputs)
        if twin not in self._twins:
            key = digest(self._context, _written(variant), twin, self._standard and self._standard.key)
            self._twins[twin] = self._try(blank, key, job, label or f"the first that ran, {spell(config)}")
        footprint = Footprint(geometry, sizes(variant, launch.arguments))
        return replace(self._twins[twin], blank=blank, footprint=footprint)

    def job_for(self, config: Config, variant: RawKernel) -> Job:
        """A full trial, with no early stop."""
        job = Job(self._problem.prepare(variant, config), self._problem.criteria(config), self._settings)
        return self._with_baseline(job, config)

    def recall(self, key: str, job: Job) -> Outcome | None:
        known = self._journal.find(key) if self._resume else None
        if not known or (job.criteria.check and known.status in CHECKED):
            return None
        return None if known.status == "timeout" and known.timeout < job.settings.timeout else known

    def measure(self, station: Station, key: str, config: Config, job: Job) -> Measured:
        """Called on a station's thread, so that the outcome is saved the moment it is known."""
        measured = station.measure(job)
        self._journal.record(key, config, self.stations.device.name, measured.outcome)
        return measured

    def _try(self, blank: Row, key: str, job: Job, label: str) -> Attempt:
        config, known = blank.config, self.recall(key, job)
        if not (job.criteria or self._standard):
            return Attempt(
                blank, finished(self._nominate(_Standard(config, label, key, job), known)), key, bool(known)
            )
        if known:
            return Attempt(blank, finished(known), key, reused=True)
        job = self._with_baseline(job, config)
        return Attempt(blank, self.stations.submit(lambda s: self.measure(s, key, config, job).outcome), key)

    def _refuse(self, blank: Row, variant: RawKernel, error: Error) -> Attempt:
        message = str(error)
        if isinstance(error, CompileError):
            message = "\n".join(str(d) for d in error.diagnostics if d.severity == "error") or message
        # ptxas refuses too much static shared memory, but it is a limit like the others.
        broken = isinstance(error, CompileError) and not compiler.exceeds_shared_memory(error)
        outcome = Outcome("compile_error" if broken else "invalid", message=message)
        key = digest(self._context, _written(variant), blank.config, outcome)
        reused = self._resume and self._journal.find(key) is not None
        if not reused:
            self._journal.record(key, blank.config, self.stations.device.name, outcome)
        return Attempt(blank, finished(outcome), key, reused)

    def _paced(self) -> Settings:
        settings, best = self._settings, self.best_cost
        if self.stations.device.kind != "cuda" or best == math.inf:
            return settings
        enough = max(DEADLINE_TIMES_BEST * best / 1e3, DEADLINE_SHARE * settings.timeout, DEADLINE_SECONDS)
        return replace(settings, timeout=min(settings.timeout, enough), give_up_ms=CLEAR_LOSER * best)

    def _nominate(self, standard: _Standard, known: Outcome | None) -> Outcome:
        """The first configuration that runs cleanly becomes the standard."""
        outcome = known or self._run_standard(standard)
        if outcome.status == "ok":
            self._standard, self.compares = standard, outcome.message != UNCHECKED
        return outcome

    def _run_standard(self, standard: _Standard, *, again: bool = False) -> Outcome:
        job = standard.job._replace(returns_outputs=True)

        def run(station: Station) -> Measured:
            return (
                station.measure(job) if again else self.measure(station, standard.key, standard.config, job)
            )

        outcome, changed = self.stations.submit(run).result()
        standard.baseline = Baseline(
            standard.label, Criteria(changed, None, job.criteria.rtol, job.criteria.atol)
        )
        return outcome

    def _with_baseline(self, job: Job, config: Config) -> Job:
        if not (standard := self._standard):
            return job
        if not standard.baseline and (outcome := self._run_standard(standard, again=True)).status != "ok":
            raise Error(
                f"Configurations are compared with {standard.label}, which was ok in the journal but is "
                f"now {outcome.status}: {outcome.message}\nPass resume=False to measure afresh."
            )
        assert standard.baseline
        _check_comparable(job.launch, standard.baseline, config)
        return job._replace(baseline=standard.baseline)


def _written(variant: RawKernel) -> tuple[str, compiler.Request]:
    """Source, headers and options. The binary's own key would change whenever the lab is installed again."""
    return variant.name, replace(compiler.pinned(variant.module.request), directory="")


def _check_comparable(launch: Launch, baseline: Baseline, config: Config) -> None:
    for name, reference in baseline.criteria.references.items():
        slot_and_array = launch.arguments.arrays.get(name)
        if not slot_and_array or slot_and_array[1].values.shape != reference.expected.shape:
            raise ArgumentError(
                f"{name} has another shape with {spell(config)} than with {baseline.label}, so their outputs "
                "cannot be compared. Say what is right with expect= or check=."
            )
