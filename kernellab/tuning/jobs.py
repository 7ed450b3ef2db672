"""One trial as plain data, and what runs it: the same here and on a cluster's node."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernellab.trials import Criteria, Launch, Runner, Settings, Trial, run_trial
from kernellab.trials.criteria import Outputs
from kernellab.tuning.journal import Outcome
from kernellab.tuning.rows import UNCHECKED


class Baseline(NamedTuple):
    """With nothing to check against, the arrays that one configuration changed stand in."""

    label: str
    criteria: Criteria


class Job(NamedTuple):
    launch: Launch
    criteria: Criteria
    settings: Settings
    baseline: Baseline | None = None
    returns_outputs: bool = False


class Measured(NamedTuple):
    outcome: Outcome
    changed: Outputs  # empty unless the job asked


def measure(runner: Runner, job: Job) -> Measured:
    trial = run_trial(runner, job.launch, job.criteria, job.settings)
    if trial.status == "ok" and job.baseline and (difference := _difference(trial, job, job.baseline)):
        message = f"Disagrees with {job.baseline.label}: {difference}"
        trial = replace(trial, status="wrong", message=message)
    cost = trial.model_cycles if trial.time_ms is None else trial.time_ms
    if trial.status != "ok":
        return Measured(Outcome(trial.status, None, None, trial.message, job.settings.timeout), {})
    changed = {name: trial.outputs[name] for name in _changed(trial, job)} if job.returns_outputs else {}
    message = UNCHECKED if job.returns_outputs and not changed else trial.message
    return Measured(Outcome("ok", cost, trial.spread_ms, message, job.settings.timeout), changed)


def _changed(trial: Trial, job: Job) -> Outputs:
    """The first values of the arrays that the kernel changed."""
    inputs = {name: array.to_numpy() for name, (_, array) in job.launch.arguments.arrays.items()}
    return {
        name: before
        for name, before in inputs.items()
        if not np.array_equal(
            before.reshape(-1).view(np.uint8), trial.outputs[name].reshape(-1).view(np.uint8)
        )
    }


def _difference(trial: Trial, job: Job, baseline: Baseline) -> str | None:
    expected = baseline.criteria
    left_alone = {
        name: array for name, array in _changed(trial, job).items() if name not in expected.references
    }
    untouched = Criteria(left_alone, None, expected.rtol, expected.atol)
    return expected.complaint(trial.outputs) or untouched.complaint(trial.outputs)
