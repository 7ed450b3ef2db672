"""Occupancy against block size."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator, PercentFormatter

from kernellab.views.palette import BLUE, ORANGE, PURPLE, SKY
from kernellab.views.plots.sheet import Picture, legend, literal, tidy

COLOURS = {"threads": BLUE, "blocks": SKY, "registers": ORANGE, "shared memory": PURPLE}


def plot_occupancy(title: str, fits: Sequence[tuple[int, float, str]]) -> Figure:
    """`fits` has, for each block size, its occupancy and what limits it."""
    figure = Picture((7.5, 3.2), layout="constrained")
    figure.suptitle(literal(title), fontsize=11)
    axes = figure.subplots()
    for limit, colour in COLOURS.items():
        if bars := [(threads, fraction) for threads, fraction, why in fits if why == limit]:
            threads, fractions = zip(*bars, strict=True)
            axes.bar(threads, fractions, 26, color=colour, label=f"limited by {limit}")
    axes.set(xlabel="Threads a block", ylabel="Occupancy", ylim=(0, 1))
    axes.xaxis.set_major_locator(MultipleLocator(128 if len(fits) > 8 else 32))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(axes)
    legend(figure, axes)
    return figure
