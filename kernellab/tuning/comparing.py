"""Trials and results, side by side."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kernellab.errors import ArgumentError
from kernellab.trials import Trial
from kernellab.tuning.result import TuneResult
from kernellab.tuning.rows import METRICS, Metric, leaders, name_device, spell

if TYPE_CHECKING:
    import pandas as pd

    from kernellab.views.plots.sheet import Picture


@dataclass(frozen=True)
class _Entry:
    name: str
    status: str
    metric: Metric
    cost: float | None
    spread_ms: float | None
    device: str
    config: str = ""


class Comparison:
    """`table` has a row for each entry. `speedup` is over the first `ok` one with the same kind of cost."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = entries

    @property
    def table(self) -> pd.DataFrame:
        import pandas as pd

        records = self._records()
        numeric = [name for name in (*METRICS, "spread_ms", "speedup") if name in records[0]]
        return pd.DataFrame(records).astype(dict.fromkeys(numeric, float))

    def plot(self) -> Picture:
        """A bar for each entry. Times and modelled cycles never share an axis."""
        from kernellab.views.plots.costs import bars

        devices = list(dict.fromkeys(entry.device for entry in self._entries))
        named = ((f"{e.name}\n{e.device}" if len(devices) > 1 else e.name, e) for e in self._entries)
        entries = [(name, e.metric, e.cost, e.spread_ms, e.status) for name, e in named]
        return bars(entries, devices[0] if len(devices) == 1 else "")

    def _records(self) -> list[dict[str, Any]]:
        metrics = [metric for metric in METRICS if any(entry.metric == metric for entry in self._entries)]
        firsts = {entry.metric: entry.cost for entry in reversed(self._entries) if entry.cost}
        return [
            {
                "name": entry.name,
                "status": entry.status,
                **{metric: entry.cost if metric == entry.metric else None for metric in metrics},
                **({"spread_ms": entry.spread_ms} if "time_ms" in metrics else {}),
                "speedup": firsts[entry.metric] / entry.cost if entry.cost else None,
                "config": entry.config,
                "device": entry.device,
            }
            for entry in self._entries
        ]

    def __repr__(self) -> str:
        return self.table.to_string(index=False, na_rep="")

    def _repr_html_(self) -> str:
        from kernellab.views.tuning import comparison_html

        return comparison_html(self._records(), base64.b64encode(self.plot()._repr_png_()[0]).decode())


def compare(*items: Any, **named: Trial | TuneResult) -> Comparison:
    """A table and a plot of trials and of results' winners. Name them by keyword or in a dict.

    >>> fill = kl.RawKernel("__global__ void fill(int* y, int step) { y[step * threadIdx.x] = 1; }", "fill")
    >>> y = np.zeros(1024, np.int32)
    >>> both = kl.compare(strided=fill.trial(1, 32, (y, 32)), dense=fill.trial(1, 32, (y, 1)))
    >>> list(both.table.name), list(both.table.status)
    (['strided', 'dense'], ['ok', 'ok'])
    """
    pairs: list[tuple[object, object]] = []
    for item in (*items, named):
        several = item if isinstance(item, list | tuple) else [item]
        pairs += item.items() if isinstance(item, Mapping) else [("", one) for one in several]
    if not pairs:
        raise ArgumentError("compare needs trials or results, as in kl.compare(naive=trial, tuned=result).")
    seen: Counter[str] = Counter()
    entries = []
    for given, item in pairs:
        kernel_name, *facts = _describe(item)
        seen[name := str(given) or kernel_name or "result"] += 1
        entries.append(_Entry(name if seen[name] == 1 else f"{name} ({seen[name]})", *facts))
    return Comparison(entries)


def _describe(item: object) -> tuple[Any, ...]:
    if isinstance(item, Trial):
        timed = item.device.kind == "cuda"
        cost = (item.time_ms if timed else item.model_cycles) if item.status == "ok" else None
        metric = "time_ms" if timed else "model_cycles"
        return item.kernel, item.status, metric, cost, item.spread_ms, name_device(item.device, item.arch)
    if not isinstance(item, TuneResult):
        raise ArgumentError(
            f"compare takes what kernel.trial and kl.tune return, not a {type(item).__name__}."
        )
    study = item.study
    if not (leading := leaders(item.rows)):
        return study.kernel_name, "none ok", study.metric, None, None, study.device_name
    best = leading[0]
    return (
        study.kernel_name,
        "ok",
        study.metric,
        best.cost,
        best.spread_ms,
        study.device_name,
        spell(best.config),
    )
