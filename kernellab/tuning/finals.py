"""The leaders, measured again in turns: one timing cannot tell a winner from a lucky run."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from kernellab.tuning.examiner import Attempt, Examiner
from kernellab.tuning.jobs import Job
from kernellab.tuning.journal import Outcome, digest
from kernellab.tuning.loop import Variants
from kernellab.tuning.rows import Config, Row, cost_of
from kernellab.tuning.stations import Station

FINALISTS = 6
WITHIN = 1.1  # times the best time
ROUNDS = 5
STUDENT_T = 2.78  # 95% confidence, with ROUNDS - 1 degrees of freedom
RESOLUTION = 0.005  # smaller differences do not outlast a change of clock speed


def run_finals(attempts: Sequence[Attempt], examiner: Examiner, variants: Variants) -> list[Row]:
    """Every attempt's row, with the finalists' new times, and `tie` set on the best and its equals."""
    rows = {attempt.key: attempt.row for attempt in attempts}
    while finalists := _finalists(rows):
        jobs = {key: (c := rows[key].config, examiner.job_for(c, variants(c))) for key in finalists}
        # A round stays on one station, so that a faster GPU helps every finalist alike.
        futures = [examiner.stations.submit(partial(_round, examiner, jobs, turn)) for turn in range(ROUNDS)]
        rounds = [future.result() for future in futures]
        failures = {key: outcome for turn in rounds for key, outcome in turn.items() if outcome.cost is None}
        for key, outcome in failures.items():
            message = f"{outcome.message}\nIt passed at first, and failed when it was measured again."
            rows[key] = replace(rows[key], status=outcome.status, cost=None, spread_ms=None, message=message)
        if times := {
            key: [turn[key].cost or 0 for turn in rounds] for key in finalists if key not in failures
        }:
            best = min(times.values(), key=statistics.median)
            for key, samples in times.items():
                spread_ms = statistics.median(turn[key].spread_ms or 0 for turn in rounds)
                cost = statistics.median(samples)
                rows[key] = replace(rows[key], cost=cost, spread_ms=spread_ms, tie=ties(samples, best))
            break
    return [replace(rows[attempt.key], config=attempt.blank.config) for attempt in attempts]


def ties(samples: Sequence[float], best: Sequence[float]) -> bool:
    """A paired t-test: each pair of times comes from one round."""
    gaps = [ours - theirs for ours, theirs in zip(samples, best, strict=True)]
    doubt = STUDENT_T * statistics.stdev(gaps) / math.sqrt(len(gaps))
    return statistics.fmean(gaps) <= max(doubt, RESOLUTION * statistics.median(best))


def _finalists(rows: Mapping[str, Row]) -> list[str]:
    costs = {key: cost_of(row) for key, row in rows.items() if row.status == "ok"}
    ranked = sorted(costs, key=costs.__getitem__)[:FINALISTS]
    return [key for key in ranked if costs[key] <= WITHIN * costs[ranked[0]]]


def _round(
    examiner: Examiner, jobs: Mapping[str, tuple[Config, Job]], turn: int, station: Station
) -> dict[str, Outcome]:
    keys, outcomes = list(jobs), {}
    start = turn % len(keys)  # whoever goes first may find the clocks low
    for key in keys[start:] + keys[:start]:
        (config, job), entry = jobs[key], digest(keys, turn, key)
        outcomes[key] = examiner.recall(entry, job) or examiner.measure(station, entry, config, job).outcome
    return outcomes
