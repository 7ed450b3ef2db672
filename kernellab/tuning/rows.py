"""What a search finds out about one configuration, and about itself. Plain data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from kernellab.devices.discovery import DeviceInfo
from kernellab.errors import ArgumentError

Value = bool | int | float | str
Config = dict[str, Value]
Metric = Literal["time_ms", "model_cycles"]

VERIFIED = "verified"
CONSISTENT = "consistent, not verified"
UNCHECKED = "not checked: it changes no array, so there was nothing to compare"


@dataclass(frozen=True)
class Row:
    """`cost` is in the study's metric, and only an `ok` row has one."""

    config: Config
    status: str
    cost: float | None = None
    spread_ms: float | None = None
    registers: int | None = None
    shared_bytes: int | None = None  # static and dynamic
    local_bytes: int | None = None
    spill_bytes: int | None = None
    occupancy: float | None = None
    tie: bool = False  # the best, or a finalist that could not be told from it
    message: str = ""


@dataclass(frozen=True)
class Study:
    """What all rows of a result share. The peaks are per millisecond or per modelled cycle."""

    tunables: tuple[str, ...]
    metric: Metric
    kernel_name: str = ""
    device_name: str = ""
    verdict: str = ""
    peak_flops: float | None = None
    peak_bytes: float | None = None


METRICS: tuple[Metric, ...] = ("time_ms", "model_cycles")
RESOURCES = ("registers", "shared_bytes", "local_bytes", "spill_bytes", "occupancy")
DETAILS = ("spread_ms", *RESOURCES, "tie", "message")
SHARED = ("kernel_name", "device_name", "verdict", "peak_flops", "peak_bytes")
COLUMNS = ("status", *METRICS, *DETAILS, *SHARED, "tunables", "format_version")


def check_names(tunables: Iterable[str]) -> None:
    for name in tunables:
        if name in COLUMNS:
            raise ArgumentError(f"{name} names a column of the results. Call the tunable {name.upper()}.")


def spell(config: Mapping[str, Value]) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items())


def spell_cost(cost: float, metric: Metric) -> str:
    return f"{cost:.4g} ms" if metric == "time_ms" else f"{cost:,.0f} modelled cycles"


def name_device(device: DeviceInfo, arch: str) -> str:
    modelled = device.limits_for(arch or device.arch).name
    return device.name if device.kind == "cuda" else f"{device.name} (modelled {modelled})"


def cost_of(row: Row) -> float:
    """For ranking: a failure is worse than any cost."""
    return math.inf if row.cost is None else row.cost


def leaders(rows: Iterable[Row]) -> list[Row]:
    """The best row, then its ties. Where finalists were measured again, only they can lead."""
    ranked = sorted((row for row in rows if row.cost is not None), key=cost_of)
    return [row for row in ranked if row.tie] or [row for row in ranked if row.cost == ranked[0].cost]
