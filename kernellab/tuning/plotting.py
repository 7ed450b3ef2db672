"""`TuneResult.plot`: checks what was asked for, and hands the table to the views."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kernellab.errors import ArgumentError
from kernellab.tuning.formulas import Formula
from kernellab.tuning.rows import leaders
from kernellab.views.plots import costs, tunables
from kernellab.views.plots.sheet import Sheet

if TYPE_CHECKING:
    from kernellab.tuning.result import TuneResult


def plot(result: TuneResult, kind: str, options: Mapping[str, Any]) -> Figure:
    if kind not in KINDS:
        raise ArgumentError(f"There is no {kind!r} plot. Choose one of {', '.join(KINDS)}.")
    known = list(inspect.signature(KINDS[kind]).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        raise ArgumentError(f"The {kind} plot takes {', '.join(known) or 'no options'}, not {unknown[0]}.")
    if not result.rows:
        raise ArgumentError("The result has no rows, so there is nothing to plot.")
    study, leading = result.study, leaders(result.rows)
    title = " on ".join(filter(None, (study.kernel_name, study.device_name or "an unnamed device")))
    best = result.rows.index(leading[0]) if leading else None
    return KINDS[kind](result, Sheet(result.table, study.tunables, study.metric, title, best), **options)


def _heatmap(result: TuneResult, sheet: Sheet, x: str | None = None, y: str | None = None) -> Figure:
    for name in (x, y):
        if name is not None and name not in sheet.tunables:
            raise ArgumentError(f"{name!r} is not a tunable. Choose among {', '.join(sheet.tunables)}.")
    if x and x == y:
        raise ArgumentError(f"x and y are both {x}. Choose two tunables.")
    others = (name for name in sheet.by_influence() if name not in (x, y))
    x = x or next(others, None)
    y = y or next(others, None)
    return tunables.heatmap(sheet, x, y) if x else tunables.heatmap(sheet, str(y), None)


def _roofline(
    result: TuneResult,
    sheet: Sheet,
    flops: object = None,
    bytes: object = None,
    peak_gflops: object = None,
    peak_gb_per_s: object = None,
) -> Figure:
    def for_rows(name: str, given: object) -> NDArray[np.float64]:
        formula = Formula(name, given, {tunable: {} for tunable in sheet.tunables})
        formula.others()
        return np.array([_positive(name, formula(row.config)) for row in result.rows])

    if flops is None or bytes is None:
        raise ArgumentError("The roofline plot needs the work of one launch: flops= and bytes=.")
    if sheet.metric != "time_ms" and (peak_gflops or peak_gb_per_s):
        raise ArgumentError("Modelled cycles are not times, so peaks for each second do not apply to them.")
    study = result.study
    compute = study.peak_flops if peak_gflops is None else 1e6 * _positive("peak_gflops", peak_gflops)
    memory = study.peak_bytes if peak_gb_per_s is None else 1e6 * _positive("peak_gb_per_s", peak_gb_per_s)
    peaks = (compute, memory) if compute and memory else None
    if not peaks and (compute or memory):
        raise ArgumentError("This result records no peaks, so give both peak_gflops= and peak_gb_per_s=.")
    return costs.roofline(sheet, for_rows("flops", flops), for_rows("bytes", bytes), peaks)


def _positive(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ArgumentError(f"{name} is {value!r}. Give a positive number.")
    return float(value)


KINDS: dict[str, Callable[..., Figure]] = {
    "progress": lambda result, sheet: costs.progress(sheet),
    "heatmap": _heatmap,
    "effects": lambda result, sheet: tunables.effects(sheet),
    "parallel": lambda result, sheet: tunables.parallel(sheet),
    "resources": lambda result, sheet: costs.resources(sheet),
    "roofline": _roofline,
}
