"""T4, the JSON format for results that autotuners share."""

from __future__ import annotations

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from kernellab.tuning.formats.kernel_tuner import spread
from kernellab.tuning.formats.records import FORMAT_VERSION, Unreadable, check_version, make_row, read_config
from kernellab.tuning.rows import RESOURCES, SHARED, Metric, Row, Study

STATUS_OF = {
    "correct": "ok",
    "compile": "compile_error",
    "runtime": "fault",
    "timeout": "timeout",
    "correctness": "wrong",
    "constraints": "invalid",
}
INVALIDITY_OF = {status: invalidity for invalidity, status in STATUS_OF.items()}
INVALIDITY_OF |= {"unstable": "correctness", "race": "correctness"}
MEASURED = ("spread_ms", *RESOURCES)
OBJECTIVES = {"time_ms": ("time", "ms"), "model_cycles": ("model_cycles", "modelled cycles")}
MILLISECONDS = {
    **dict.fromkeys(("s", "seconds"), 1e3),
    **dict.fromkeys(("ms", "milliseconds", "miliseconds"), 1.0),  # published files have this spelling
    **dict.fromkeys(("us", "µs", "microseconds"), 1e-3),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-6),
}


def write(study: Study, rows: Sequence[Row]) -> str:
    metadata = {"timeunit": "milliseconds", "kernellab": {"format_version": FORMAT_VERSION, **asdict(study)}}
    results = ",\n".join(json.dumps(_result(row, study.metric)) for row in rows)
    return (
        f'{{"schema_version": "1.0.0",\n"metadata": {json.dumps(metadata)},\n"results": [\n{results}\n]}}\n'
    )


def _result(row: Row, metric: Metric) -> dict[str, Any]:
    objective, unit = OBJECTIVES[metric]
    measured = [{"name": objective, "value": row.cost, "unit": unit}]
    measured += [{"name": name, "value": getattr(row, name), "unit": ""} for name in MEASURED]
    return {
        "configuration": row.config,
        "times": {},
        "invalidity": INVALIDITY_OF.get(row.status, "runtime"),
        "correctness": int(row.status == "ok"),
        "measurements": [measurement for measurement in measured if measurement["value"] is not None],
        "objectives": [objective],
        "kernellab": {"status": row.status, "tie": row.tie, "message": row.message},
    }


def read(document: dict[str, Any]) -> tuple[Study, list[Row]]:
    results, metadata = document["results"], document.get("metadata") or {}
    if ours := metadata.get("kernellab"):
        check_version(ours["format_version"])
        shared = {name: ours[name] for name in SHARED if ours.get(name)}
        study = Study(tuple(ours["tunables"]), ours["metric"], **shared)
    else:
        modelled = any("model_cycles" in result.get("objectives", ()) for result in results)
        tunables = tuple(results[0]["configuration"]) if results else ()
        study = Study(tunables, "model_cycles" if modelled else "time_ms")
    unit = metadata.get("timeunit") or "ms"
    return study, [_row(f"result {at}", result, study, unit) for at, result in enumerate(results, 1)]


def _row(place: str, result: dict[str, Any], study: Study, unit: str) -> Row:
    measured = {measurement["name"].lower(): measurement for measurement in result.get("measurements") or ()}
    values = {name: measured[name]["value"] for name in MEASURED if name in measured}
    details: dict[str, Any] = {
        name: value for name, value in values.items() if isinstance(value, int | float)
    }
    objective = measured.get(OBJECTIVES[study.metric][0], {})
    cost = objective.get("value")
    if study.metric == "time_ms":
        if samples := [_in_ms(sample, unit) for sample in result.get("times", {}).get("runtimes") or ()]:
            details.setdefault("spread_ms", spread(samples))
        if isinstance(cost, int | float):
            cost = _in_ms(cost, objective.get("unit") or unit)
        elif cost is None and samples:
            cost = statistics.fmean(samples)
    status: str | None = STATUS_OF.get(result["invalidity"], result["invalidity"])
    if status == "ok" and not result.get("correctness", 1):
        status = "wrong"
    if ours := result.get("kernellab"):
        status = ours["status"]
        details |= {"tie": ours["tie"], "message": ours["message"]}
    return make_row(place, read_config(result["configuration"], study.tunables), status, cost, **details)


def _in_ms(time: float, unit: str) -> float:
    if unit not in MILLISECONDS:
        raise Unreadable(f"its times are in {unit!r}. Use one of s, ms, us and ns.")
    return time * MILLISECONDS[unit]
