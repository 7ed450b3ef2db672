"""What a search returns, and what a file opens as."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kernellab.errors import ArgumentError, Error
from kernellab.tuning import formats, summary
from kernellab.tuning.rows import RESOURCES, Config, Row, Study, cost_of, leaders

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from kernellab.tuning.winner import Winner

SHOWN_ROWS = 5


class TuneResult:
    """One row for each configuration, and the best of them.

    `verdict` says how outputs were judged, `reused` how many rows came from the journal, and `stopped` why
    the search ended early, if it did.

    >>> fill = kl.RawKernel("__global__ void fill(int* y) { y[threadIdx.x] = 1; }", "fill")
    >>> result = kl.tune(fill, {"threads": [16, 32]}, args=(np.zeros(32, np.int32),), grid=1,
    ...                  block=lambda threads: threads, expect={"y": 1})
    >>> result.best, list(result.table.status), result.verdict
    ({'threads': 32}, ['wrong', 'ok'], 'verified')
    """

    def __init__(
        self,
        study: Study,
        rows: Sequence[Row],
        *,
        reused: int = 0,
        stopped: str = "",
        winner: Winner | None = None,
    ) -> None:
        self.study, self.rows = study, tuple(rows)
        self.verdict, self.reused, self.stopped = study.verdict, reused, stopped
        self._winner = winner

    @property
    def best(self) -> Config:
        """The winning configuration. Raises, with the reasons, if none is `ok`."""
        if not (leading := leaders(self.rows)):
            lines = [f"{summary.headline(self.study, self.rows)}.", *summary.reason_lines(self.rows)]
            raise Error("\n  ".join(lines))
        return dict(leading[0].config)

    @property
    def ties(self) -> list[Config]:
        """The other configurations that cannot be told from the best."""
        return [dict(row.config) for row in leaders(self.rows)[1:]]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each configuration, in the order tried."""
        import pandas as pd

        def numbers(field: str) -> pd.Series[Any]:
            whole = field not in ("cost", "spread_ms", "occupancy")
            values = pd.Series([getattr(row, field) for row in self.rows], dtype=float)
            return values.round().astype("Int64") if whole else values

        columns: dict[str, Any] = {
            name: [row.config[name] for row in self.rows] for name in self.study.tunables
        }
        columns |= {"status": [row.status for row in self.rows], self.study.metric: numbers("cost")}
        if self.study.metric == "time_ms":
            columns["spread_ms"] = numbers("spread_ms")
        columns |= {name: numbers(name) for name in RESOURCES}
        return pd.DataFrame({**columns, "message": [row.message for row in self.rows]})

    @property
    def kernel(self) -> Winner:
        """The winner, ready to launch: `result.kernel(args)`."""
        if not self._winner:
            raise Error(f"This result holds measurements, but no code. Compile with defines={self.best}.")
        return self._winner

    @property
    def source(self) -> str:
        """The winner's source, with its values and headers put in, for plain CuPy to compile."""
        return self.kernel.source

    def plot(self, kind: str = "progress", **options: Any) -> Figure:
        """A figure: `progress`, `heatmap`, `effects`, `parallel`, `resources` or `roofline`.

        `heatmap` takes two tunables as `x=` and `y=`. `roofline` needs `flops=` and `bytes=`, as numbers
        or functions of the tunables.
        """
        from kernellab.tuning.plotting import plot

        return plot(self, kind, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write T4 JSON (`.json`) or CSV (`.csv`), gzipped if the name ends in `.gz`."""
        formats.write(path, self.study, self.rows)

    def facts(self) -> list[str]:
        """What was tuned, where, and how far it got."""
        study, ok = self.study, sum(row.status == "ok" for row in self.rows)
        where = " on ".join(filter(None, (study.kernel_name, study.device_name)))
        tried = f"{summary.count(len(self.rows), 'configuration')} tried, {ok:,} ok"
        reused = f"{self.reused:,} reused from the journal" if self.reused else ""
        return list(filter(None, (where, tried, study.verdict if ok else "", reused, self.stopped)))

    def __repr__(self) -> str:
        head = (summary.headline(self.study, self.rows), "; ".join(self.facts()))
        failures = (f"  {line}" for line in summary.reason_lines(self.rows))
        return "\n".join(filter(None, (*head, summary.disagreement(self.study, self.rows), *failures)))

    def _repr_html_(self) -> str:
        from kernellab.views.tuning import result_html

        study, leading = self.study, leaders(self.rows)
        rest = sorted((row for row in self.rows if row.cost is not None), key=cost_of)[:SHOWN_ROWS]
        shown = [*leading, *(row for row in rest if row not in leading)][:SHOWN_ROWS]
        used = [name for name in RESOURCES if any(getattr(row, name) for row in shown)]
        return result_html(
            summary.headline(study, self.rows),
            self.facts(),
            summary.disagreement(study, self.rows),
            [{**row.config, study.metric: row.cost, **{r: getattr(row, r) for r in used}} for row in shown],
            summary.reasons(self.rows)[: summary.MAX_REASONS],
        )


def load(path: str | os.PathLike[str]) -> TuneResult:
    """Open T4 JSON, a Kernel Tuner cache or CSV, gzipped or not.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "times.csv")).write_text("TILE;time_ms\\n8;2,5\\n16;1,25\\n")
    ...     kl.load(path).best
    {'TILE': 16}
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"load takes the path of a file, but was given a {type(path).__name__}.")
    return TuneResult(*formats.read(path))
