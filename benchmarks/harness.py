"""What the benchmarks share: interleaved medians, and one table format."""

import statistics
import time


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rounds, *samplers):
    """The median of each sampler's seconds. They take turns, so that drift hits all of them alike."""
    samples = [[sample() for sample in samplers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def duration(value):
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if value * scale >= 1:
            return f"{value * scale:,.0f} {unit}" if value * scale >= 100 else f"{value * scale:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def heading(title):
    print(f"\n## {title}\n\n| Work | Lab | Baseline | Ratio | Target |\n|---|--:|--:|--:|--:|", flush=True)


def row(work, ours, baseline, *, faster=None, within=None):
    """One comparison, against a target of `faster` times the baseline's speed or `within` times its time."""
    if within:
        ratio, target, met = f"{ours / baseline:.2f}× the time", f"≤ {within:g}×", ours / baseline <= within
    else:
        gain = baseline / ours
        ratio = f"{gain:,.0f}× faster" if gain >= 100 else f"{gain:.3g}× faster"
        target, met = (f"≥ {faster:,g}×", gain >= faster) if faster else ("", True)
    verdict = "" if met else ", missed"
    print(f"| {work} | {duration(ours)} | {duration(baseline)} | {ratio} | {target}{verdict} |", flush=True)
