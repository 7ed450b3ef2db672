"""`kl.tune`: the search, with its live display. It ends as static output, which a saved notebook keeps."""

from __future__ import annotations

import base64
import contextlib
import functools
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol

from kernellab import tuning
from kernellab.tuning import Progress, TuneResult, summary
from kernellab.tuning.rows import Row
from kernellab.views.palette import UNITS

P = ParamSpec("P")
DRAWING_SHARE = 0.03  # of the run
FRAME_SECONDS = 0.2


class Screen(Protocol):
    def show(self, progress: Progress) -> None: ...

    def finish(self, progress: Progress, result: TuneResult | None) -> None:
        """With no `result`, the search raised."""


class Throttle:
    """Passes reports on to a screen, as often as its share of the time allows."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._due = 0.0
        self.latest: Progress | None = None
        self.drawing_seconds = 0.0

    def __call__(self, progress: Progress) -> None:
        self.latest, start = progress, time.monotonic()
        if start >= self._due:
            self._screen.show(progress)
            self.drawing_seconds += (spent := time.monotonic() - start)
            # The first frame loads what drawing needs, while the search waits for its first compile anyway.
            self._due = start + max(FRAME_SECONDS, spent / DRAWING_SHARE if self._due else 0)


class Inline:
    """Two outputs that are updated in place. Widgets would be lost when the notebook is opened again."""

    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}
        self._drawn = -1

    def show(self, progress: Progress) -> None:
        done, left = len(progress.rows), progress.seconds_left
        fraction = max(done / (progress.total or sys.maxsize), progress.elapsed / progress.seconds)
        state = [f"{done:,} of {progress.total:,}" if progress.total else f"{done:,} tried"]
        if progress.finals:
            state.append("measuring the finalists again")
        elif left is not None:
            state.append(f"about {_duration(left)} left")
        self._write(progress, progress.rows, min(1, fraction), state)
        if done != self._drawn:
            self._draw(progress, progress.rows, progress.total or 0)

    def finish(self, progress: Progress, result: TuneResult | None) -> None:
        rows = result.rows if result else progress.rows
        facts = result.facts() if result else ["stopped by an error"]
        self._write(progress, rows, None, [*facts, _duration(progress.elapsed)])
        self._draw(progress, rows, 0)

    def _write(
        self, progress: Progress, rows: Sequence[Row], fraction: float | None, state: list[str]
    ) -> None:
        from kernellab.views.tuning import progress_html

        best = summary.headline(progress.study, rows) if rows else "Compiling" * (fraction is not None)
        warning, line = summary.disagreement(progress.study, rows), " · ".join(state)
        html = progress_html(fraction, line, best, _failures(rows), warning)
        self._put(
            "words", {"text/html": html, "text/plain": "\n".join(filter(None, (line, best, warning)))}, {}
        )

    def _draw(self, progress: Progress, rows: Sequence[Row], room: int) -> None:
        from kernellab.views import sketch

        study, self._drawn = progress.study, len(rows)
        title = f"{study.kernel_name:.32} on {study.device_name}"
        trials = [(row.status, row.cost) for row in rows]
        png = sketch.sketch(trials, max(room, len(rows), 1), UNITS[study.metric], title)
        data = {"image/png": base64.b64encode(png).decode(), "text/plain": f"<the progress of {title}>"}
        self._put("plot", data, {"image/png": {"width": sketch.WIDTH // 2}})

    def _put(self, part: str, data: dict[str, str], metadata: dict[str, Any]) -> None:
        from IPython.display import display

        if part in self._handles:
            self._handles[part].update(data, raw=True, metadata=metadata)
        else:
            self._handles[part] = display(data, raw=True, metadata=metadata, display_id=True)


class Terminal:
    """A text progress bar, on standard error."""

    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, progress: Progress) -> None:
        self._update(progress, progress.rows)
        self._bar.refresh()

    def finish(self, progress: Progress, result: TuneResult | None) -> None:
        self._update(progress, result.rows if result else progress.rows)
        self._bar.close()
        if result and (warning := summary.disagreement(result.study, result.rows)):
            print(warning, file=sys.stderr)

    def _update(self, progress: Progress, rows: Sequence[Row]) -> None:
        if self._bar is None:
            from tqdm import tqdm

            total = progress.total if progress.seconds == math.inf else None  # or tqdm would promise years
            self._bar = tqdm(
                desc=progress.study.kernel_name, total=total, unit=" configs", dynamic_ncols=True
            )
        best = [summary.headline(progress.study, rows)] if rows else []
        self._bar.n = len(rows)
        self._bar.set_postfix_str(
            "; ".join([*best, *(f"{n} {kind}" for kind, n in _failures(rows).items())]), False
        )


def _failures(rows: Sequence[Row]) -> dict[str, int]:
    return dict(Counter(row.status for row in rows if row.status != "ok").most_common())


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 100 else f"{seconds:.{int(seconds < 10)}f} s"


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


def _with_display(search: Callable[P, TuneResult]) -> Callable[P, TuneResult]:
    @functools.wraps(search)
    def tune(*args: P.args, **keywords: P.kwargs) -> TuneResult:
        if keywords.get("report"):
            return search(*args, **keywords)
        screen: Screen = Inline() if _in_notebook() else Terminal()
        keywords["report"] = throttle = Throttle(screen)
        result = None
        try:
            return (result := search(*args, **keywords))
        finally:
            if throttle.latest:
                with contextlib.suppress(KeyboardInterrupt):  # a second press must not cost the result
                    screen.finish(throttle.latest, result)

    return tune


tune = _with_display(tuning.tune)
