"""What the file formats share: the version, and the rules that any row must meet."""

from __future__ import annotations

import json
import math
import typing
from collections.abc import Mapping
from typing import Any

from kernellab.trials.trial import Status
from kernellab.tuning.rows import Config, Row

FORMAT_VERSION = 1
# "failed" is for a file that gives no reason.
STATUSES = (*typing.get_args(Status), "failed")
KERNEL_TUNER_FAILURES = {
    "InvalidConfig": "invalid",
    "CompilationFailedConfig": "compile_error",
    "RuntimeFailedConfig": "fault",
    "ErrorConfig": "failed",
}


class Unreadable(Exception):
    """The text continues a sentence that starts with the file's name."""


def check_version(version: float) -> None:
    if version > FORMAT_VERSION:
        raise Unreadable(f"it has format {version:g}, from a later kernellab. Upgrade to open it.")


def read_config(values: Mapping[str, Any], tunables: tuple[str, ...]) -> Config:
    """Other tuners allow lists and nulls as values, which become their text."""
    found = ((name, values[name]) for name in tunables)
    return {name: v if isinstance(v, int | float | str) else json.dumps(v) for name, v in found}


def make_row(place: str, config: Config, status: str | None, cost: object, **details: Any) -> Row:
    """Without a `status`, the cost tells: Kernel Tuner writes a failure's name there, or a huge number."""
    measured = isinstance(cost, int | float) and not isinstance(cost, bool) and cost < 1e20
    status = status or ("ok" if measured else KERNEL_TUNER_FAILURES.get(str(cost), "failed"))
    if status not in STATUSES:
        raise Unreadable(f"{place} has the status {status!r}. Use one of {', '.join(STATUSES)}.")
    if status != "ok":
        return Row(config, status, **{**details, "tie": False})
    if not (measured and isinstance(cost, int | float) and 0 < cost < math.inf):
        raise Unreadable(f"{place} is ok, but its cost is {'missing' if cost is None else repr(cost)}.")
    return Row(config, status, float(cost), **details)
