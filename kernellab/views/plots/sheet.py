"""What the plots share: the data that they draw, the figure, and the cost axis."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from kernellab.views.palette import BLUE, INK, ORANGE, UNITS

COLOURS = "viridis_r"  # the brightest is the best
LOG_SPAN = 8  # costs that span more than this factor get a logarithmic axis
MOST_LABELS = 12


class Picture(Figure):
    """It shows in a notebook without pyplot, and is not kept alive by it."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(png := io.BytesIO(), format="png", dpi=200)
        return png.getvalue(), {"width": round(100 * self.get_figwidth())}


@dataclass(frozen=True)
class Levels:
    """A tunable's values in order, and each row's position among them."""

    name: str
    labels: list[str]
    of_row: NDArray[np.intp]

    def grouped(self, most: int) -> Levels:
        """Neighbouring values joined, so that at most `most` are left."""
        step = -(-len(self.labels) // most)
        groups = (self.labels[at : at + step] for at in range(0, len(self.labels), step))
        labels = [f"{group[0]}–{group[-1]}" if len(group) > 1 else group[0] for group in groups]
        return Levels(self.name, labels, self.of_row // step)

    def mark(self, axis: Axis, most: int = MOST_LABELS) -> None:
        shown = range(0, len(self.labels), -(-len(self.labels) // most))
        labels = [self.labels[at] for at in shown]
        crowded = isinstance(axis, XAxis) and len(labels) * max(map(len, labels)) > 2.5 * most
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(list(shown), labels, **slant)
        axis.set_label_text(literal(self.name))


@dataclass(frozen=True)
class Sheet:
    """`table` has the `tunables`, `status`, the `metric` and resources. `best` is the winner's row."""

    table: pd.DataFrame
    tunables: Sequence[str]
    metric: str
    title: str
    best: int | None

    @cached_property
    def costs(self) -> NDArray[np.float64]:
        """NaN for a failure."""
        return self.column(self.metric)

    @cached_property
    def ok(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.costs)

    @property
    def unit(self) -> str:
        return UNITS[self.metric]

    @property
    def wide(self) -> bool:
        costs = self.costs[self.ok]
        return bool(costs.size and 0 < LOG_SPAN * costs.min() < costs.max())

    def column(self, name: str) -> NDArray[np.float64]:
        return self.table[name].to_numpy(float, na_value=np.nan)

    def levels(self, name: str) -> Levels:
        column = self.table[name].tolist()
        values = sorted(set(column), key=lambda value: (isinstance(value, str), value))
        position = {value: at for at, value in enumerate(values)}
        return Levels(
            name, [literal(str(v)) for v in values], np.array([position[v] for v in column], np.intp)
        )

    def influence(self, name: str) -> float:
        """The share of the variance in log cost that this tunable's value explains."""
        logs = pd.Series(np.log(self.costs[self.ok] + 1e-12))
        means = logs.groupby(self.levels(name).grouped(32).of_row[self.ok]).transform("mean")
        return float(np.var(means) / np.var(logs)) if len(logs) and np.ptp(logs) else 0.0

    def by_influence(self) -> list[str]:
        """The tunables that vary, or all if none does."""
        varied = [name for name in self.tunables if self.table[name].nunique() > 1]
        return sorted(varied or self.tunables, key=self.influence, reverse=True)

    def norm(self, costs: NDArray[np.float64]) -> Normalize:
        known = costs[np.isfinite(costs)]
        low, high = (known.min(), known.max()) if known.size else (0, 1)
        return LogNorm(low, high) if 0 < LOG_SPAN * low < high else Normalize(low, high)

    def figure(self, subject: str, width: float = 7.5, height: float = 3.8) -> Picture:
        figure = Picture((width, height), layout="constrained")
        figure.suptitle(literal(f"{subject}: {self.title}"), fontsize=11, wrap=True)
        return figure

    def scale(self, axes: Axes) -> None:
        """Make the vertical axis one of costs."""
        axes.set_yscale("log" if self.wide else "linear")
        plain_numbers(axes.yaxis, self.wide)
        tidy(axes)
        if not self.ok.any():
            axes.set_yticks([])
            axes.text(0.5, 0.5, "no configuration is ok", ha="center", transform=axes.transAxes)

    def scatter(self, axes: Axes, x: NDArray[Any], y: NDArray[Any] | None = None, label: str = "ok") -> None:
        """The `ok` rows, fainter where there are many, with a star on the winner."""
        y, count = self.costs if y is None else y, int(self.ok.sum())
        size, alpha = np.clip(300 / np.sqrt(count + 1), 3, 30), np.clip(14 / np.sqrt(count + 1), 0.15, 0.8)
        axes.scatter(
            x[self.ok], y[self.ok], size, BLUE, alpha=alpha, lw=0, label=label, rasterized=count > 999
        )
        if self.best is not None:
            star(axes, x[self.best], y[self.best])


def star(axes: Axes, x: float, y: float) -> None:
    axes.scatter([x], [y], 170, ORANGE, marker="*", edgecolors=INK, lw=0.7, zorder=5, label="best")


def legend(figure: Figure, *panels: Axes) -> None:
    """Below the plot, where it hides no data."""
    found = {
        label: handle for a in panels for handle, label in zip(*a.get_legend_handles_labels(), strict=True)
    }
    if found:
        key = figure.legend(
            found.values(), found, loc="outside lower center", ncols=5, frameon=False, fontsize=9
        )
        for handle in filter(None, key.legend_handles):
            handle.set_alpha(1)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)


def plain_numbers(axis: Axis, logarithmic: bool) -> None:
    if logarithmic:
        low, high = axis.get_data_interval()
        digits = (1,) if high > 1000 * low > 0 else (1, 2, 5)
        axis.set_major_locator(ticker.LogLocator(subs=digits) if high > 5 * low else ticker.AutoLocator())
        axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: number(value, 6))


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{digits}g}"


def literal(text: str) -> str:
    """Between two dollar signs, matplotlib would read text as mathematics."""
    return text.replace("$", r"\$")
