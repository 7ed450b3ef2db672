"""Cost against the order tried, against resources, and against the hardware's roofs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from kernellab.views.palette import BLUE, GREEN, GREY, INK, ORANGE, UNITS, failure_colour
from kernellab.views.plots.sheet import Picture, Sheet, legend, literal, number, plain_numbers, tidy


def progress(sheet: Sheet) -> Figure:
    statuses, order = sheet.table["status"], np.arange(1, len(sheet.table) + 1)
    failures = statuses[~sheet.ok].value_counts()
    figure = sheet.figure("Progress", height=3.6 + 0.22 * len(failures))
    heights = [3, 0.22 * len(failures)] if len(failures) else [3]
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    sheet.scatter(panels[0], order)
    panels[0].step(order, np.fmin.accumulate(sheet.costs), GREEN, where="post", lw=2, label="best so far")
    sheet.scale(panels[0])
    panels[0].set_ylabel(sheet.unit)
    for lane, (status, count) in enumerate(failures.items()):
        marks, marker = order[statuses == status], "x" if count < 100 else "|"
        panels[1].scatter(marks, np.full(count, lane), 28, failure_colour(str(status)), marker=marker, lw=1.2)
    if len(failures):
        panels[1].set_yticks(range(len(failures)), [f"{n:,} {status}" for status, n in failures.items()])
        panels[1].set_ylim(len(failures) - 0.4, -0.6)
        tidy(panels[1])
    panels[-1].set_xlabel("configurations tried")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend(figure, panels[0])
    return figure


def resources(sheet: Sheet) -> Figure:
    figure = sheet.figure("Resources", width=8.5)
    panels = figure.subplots(1, 2, sharey=True)
    spilled = sheet.ok & (sheet.column("spill_bytes") > 0)
    for axes, name, label in zip(
        panels, ("registers", "occupancy"), ("registers a thread", "occupancy"), strict=True
    ):
        sheet.scatter(axes, x := sheet.column(name))
        if spilled.any():
            axes.scatter(x[spilled], sheet.costs[spilled], 24, INK, marker="+", lw=0.8, label="spills")
        sheet.scale(axes)
        axes.set_xlabel(label)
        if sheet.ok.any() and np.isnan(x).all():
            axes.text(0.5, 0.5, f"the file did not record {name}", ha="center", transform=axes.transAxes)
    panels[0].set_ylabel(sheet.unit)
    panels[0].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[1].set_xlim(0, 1.05)
    panels[1].xaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, panels[0])
    return figure


def roofline(
    sheet: Sheet, flops: NDArray[np.float64], moved: NDArray[np.float64], peaks: tuple[float, float] | None
) -> Figure:
    """`flops` and bytes `moved` are for each row. `peaks` has both for each unit of cost."""
    timed = sheet.metric == "time_ms"
    scale, rate, traffic = (
        (1e-6, "GFLOP/s", "GB/s") if timed else (1, "FLOP / modelled cycle", "bytes / cycle")
    )
    figure = sheet.figure("Roofline", height=4.2)
    axes = figure.subplots()
    intensity = flops / moved
    with np.errstate(divide="ignore"):
        sheet.scatter(axes, intensity, scale * flops / sheet.costs)
    if peaks:
        compute, memory = (scale * peak for peak in peaks)
        ridge = compute / memory
        left, right = min(ridge, intensity.min()) / 8, max(ridge, intensity.max()) * 8
        axes.plot([left, ridge], [left * memory, compute], GREEN, label=f"memory: {number(memory)} {traffic}")
        axes.plot(
            [ridge, right], [compute, compute], INK, ls="--", label=f"float32 peak: {number(compute)} {rate}"
        )
    axes.set(xlabel="arithmetic intensity (FLOP / byte)", ylabel=rate)
    if peaks or sheet.ok.any():
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            plain_numbers(axis, logarithmic=True)
    tidy(axes)
    legend(figure, axes)
    return figure


def bars(entries: Sequence[tuple[str, str, float | None, float | None, str]], title: str) -> Picture:
    """An entry has a name, a metric, a cost, a spread and a status. Each metric gets a panel of its own."""
    metrics = list(dict.fromkeys(entry[1] for entry in entries))
    groups = [[entry for entry in entries if entry[1] == metric] for metric in metrics]
    figure = Picture((7.5, 0.3 + 0.7 * len(groups) + 0.38 * len(entries)), layout="constrained")
    figure.suptitle(literal(title), fontsize=11)
    panels = figure.subplots(len(groups), height_ratios=list(map(len, groups)), squeeze=False)[:, 0]
    for axes, metric, group in zip(panels, metrics, groups, strict=True):
        least = min((cost for _, _, cost, _, _ in group if cost is not None), default=None)
        for at, (_, _, cost, spread, status) in enumerate(group):
            bar = axes.barh(
                at, cost or 0, 0.65, xerr=spread, color=ORANGE if cost == least else BLUE, ecolor=GREY
            )
            axes.bar_label(bar, [status if cost is None else number(cost, 4)], padding=4)
        axes.set_yticks(range(len(group)), [literal(entry[0]) for entry in group])
        axes.set(xlabel=f"{UNITS[metric]}; less is better", ylim=(len(group) - 0.5, -0.5))
        axes.margins(x=0.15)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        plain_numbers(axes.xaxis, logarithmic=False)
    return figure
