"""Cost against the tunables: one at a time, two at a time, and all at once."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from kernellab.views.palette import GREEN, GREY, INK, ORANGE, VERMILION
from kernellab.views.plots.sheet import COLOURS, Levels, Sheet, legend, literal, number, plain_numbers, star

MOST_CELLS = 48  # along one side of a heatmap
MOST_WRITTEN = 10  # along one side, for each cell to show its number
MOST_STRIPS = 32
BEST_LINES, OTHER_LINES = 100, 700


def effects(sheet: Sheet) -> Figure:
    names = sheet.by_influence()
    columns = min(len(names), 2 if len(names) == 4 else 3)
    rows = -(-len(names) // columns)
    figure = sheet.figure("Effects", width=max(7.5, 3.3 * columns), height=1 + 2.5 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(sheet.table)) * min(1, len(sheet.table) / 60)
    for axes, name in zip(panels.flat, names, strict=False):
        levels = sheet.levels(name).grouped(MOST_STRIPS)
        sheet.scatter(axes, levels.of_row + jitter)
        costs = pd.Series(sheet.costs).groupby(levels.of_row)
        axes.plot(costs.median(), color=INK, lw=1.2, ls="--", label="median")
        axes.plot(costs.min(), color=GREEN, lw=2, label="lowest")
        if (hopeless := np.flatnonzero(costs.count() == 0)).size:
            top = {"transform": axes.get_xaxis_transform(), "label": "all failed"}
            axes.plot(hopeless, np.full(hopeless.size, 0.96), "x", color=VERMILION, mew=1.6, **top)
        sheet.scale(axes)
        levels.mark(axes.xaxis, max(12, MOST_STRIPS // (columns + 1)))
        axes.set_xlim(-0.6, len(levels.labels) - 0.4)
        if len(names) > 1:
            axes.set_title(f"explains {sheet.influence(name):.0%} of the variation", fontsize=9, color=GREY)
    for axes in panels.flat[len(names) :]:
        axes.remove()
    for axes in panels[:, 0]:
        axes.set_ylabel(sheet.unit)
    legend(figure, *figure.axes)
    return figure


def heatmap(sheet: Sheet, x: str, y: str | None) -> Figure:
    """Each cell shows its lowest cost, whatever the other tunables were."""
    across = sheet.levels(x).grouped(MOST_CELLS)
    down = sheet.levels(y).grouped(MOST_CELLS) if y else Levels("", [""], np.zeros_like(across.of_row))
    shape, cell = (len(down.labels), len(across.labels)), (down.of_row, across.of_row)
    lowest, failed = np.full(shape, np.nan), np.zeros(shape, bool)
    np.fmin.at(lowest, cell, sheet.costs)
    np.logical_or.at(failed, cell, ~sheet.ok)

    figure = sheet.figure("Heatmap", height=float(np.clip(1.9 + 0.45 * shape[0], 2.8, 5.6)))
    axes, norm = figure.subplots(), sheet.norm(lowest)
    image = axes.imshow(lowest, COLOURS, norm, aspect="auto", origin="lower", interpolation="none")
    alone = len(sheet.table) == len(set(zip(*cell, strict=True)))
    _colour_bar(sheet, axes, image, sheet.unit if alone else f"lowest {sheet.unit}")
    size = float(np.clip(1200 / max(shape), 12, 140))
    rows, columns = np.nonzero(failed & np.isnan(lowest))
    if rows.size:
        axes.scatter(columns, rows, size, VERMILION, marker="x", label="failed")
    rows, columns = np.nonzero(failed & ~np.isnan(lowest))
    if rows.size:
        axes.scatter(
            columns + 0.35, rows + 0.3, size / 4, VERMILION, edgecolors="w", lw=0.5, label="some failed"
        )
    written = max(shape) <= MOST_WRITTEN
    for row, column in np.argwhere(~np.isnan(lowest)) if written else ():
        colour = "white" if norm(lowest[row, column]) > 0.45 else INK
        axes.text(
            column, row, number(lowest[row, column]), ha="center", va="center", color=colour, fontsize=8
        )
    if sheet.best is not None:
        star(axes, across.of_row[sheet.best] - 0.35 * written, down.of_row[sheet.best] + 0.28 * written)
    across.mark(axes.xaxis, 16)
    down.mark(axes.yaxis, 16)
    axes.tick_params(left=bool(y))
    legend(figure, axes)
    return figure


def parallel(sheet: Sheet) -> Figure:
    """A line for each configuration. Of very many, the best and a sample of the rest are drawn."""
    axes_of = [sheet.levels(name) for name in sheet.by_influence()]
    ranked = np.argsort(sheet.costs)
    others = np.sort(np.random.default_rng(0).permutation(len(ranked[BEST_LINES:]))[:OTHER_LINES])
    drawn = np.concatenate([ranked[:BEST_LINES], ranked[BEST_LINES:][others]])[::-1]  # the best on top
    sampled = f" (the best {BEST_LINES} and {OTHER_LINES} more, of {len(ranked):,})" * (
        len(drawn) < len(ranked)
    )
    figure = sheet.figure(f"Configurations{sampled}", width=max(8.5, 2.5 + 0.95 * len(axes_of)), height=4.4)
    axes = figure.subplots()

    colours = ScalarMappable(sheet.norm(sheet.costs), COLOURS)
    heights = [_heights(levels)[levels.of_row] for levels in axes_of]
    heights.append(np.where(sheet.ok, np.ma.filled(colours.norm(np.nan_to_num(sheet.costs, nan=1)), 0), 1.07))
    lines = np.stack(np.broadcast_arrays(np.arange(len(heights)), np.column_stack(heights)), axis=-1)
    # Lines between the same values would hide each other.
    lines[:, :-1, 1] += np.random.default_rng(0).uniform(-1, 1, (len(lines), 1)) * min(
        0.015, len(lines) / 2000
    )
    good, bad = drawn[sheet.ok[drawn]], drawn[~sheet.ok[drawn]]
    alpha = float(np.clip(7 / np.sqrt(len(drawn)), 0.25, 0.95))
    if bad.size:
        axes.add_collection(
            LineCollection(list(lines[bad]), colors=GREY, lw=0.8, ls=":", alpha=alpha, label="failed")
        )
    axes.add_collection(
        LineCollection(list(lines[good]), colors=colours.to_rgba(sheet.costs[good]), alpha=alpha)
    )
    if sheet.best is not None:
        outline = [withStroke(linewidth=4.5, foreground=INK)]
        axes.plot(*lines[sheet.best].T, color=ORANGE, lw=2.5, path_effects=outline, label="best")
    for at, levels in enumerate(axes_of):
        axes.axvline(at, color=GREY, lw=0.8)
        for level in range(0, len(levels.labels), -(-len(levels.labels) // 12)):
            _tag(axes, at, _heights(levels)[level], levels.labels[level])
    if bad.size:
        _tag(axes, len(axes_of), 1.07, "failed")
    long = sum(len(levels.name) for levels in axes_of) > 11 * len(axes_of) > 30
    axes.set_xticks(range(len(axes_of)), [literal(levels.name) for levels in axes_of], rotation=20 * long)
    axes.set(xlim=(-0.04 * len(axes_of), len(axes_of)), ylim=(-0.05, 1.11), yticks=[], frame_on=False)
    _colour_bar(sheet, axes, colours, sheet.unit, axes.inset_axes((1, 0.05 / 1.16, 0.02, 1 / 1.16)))
    legend(figure, axes)
    return figure


def _heights(levels: Levels) -> NDArray[np.float64]:
    return np.linspace(0, 1, len(levels.labels)) if len(levels.labels) > 1 else np.array([0.5])


def _tag(axes: Axes, x: float, y: float, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    axes.text(x, y, text, ha="center", va="center", fontsize=8, bbox=box, zorder=6)


def _colour_bar(
    sheet: Sheet, axes: Axes, colours: ScalarMappable, label: str, place: Axes | None = None
) -> None:
    bar = axes.figure.colorbar(colours, place, axes, label=label)
    plain_numbers(bar.ax.yaxis, isinstance(colours.norm, LogNorm))
    if not sheet.ok.any():
        bar.set_ticks([])
