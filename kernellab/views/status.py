"""The status widget's table."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from markupsafe import Markup

from kernellab.views.html import View, frame, table, tag

ERRORS_SHOWN = 3
HEADER = ("Module", "State", "Time", "Cache", "Errors")
CACHE = {"memory": "hit, memory", "disk": "hit, disk", "compiled": "miss"}


class Module(NamedTuple):
    name: str
    detail: str
    state: str
    seconds: float | None
    origin: str
    errors: tuple[str, ...]


class Worker(NamedTuple):
    role: str
    pid: int
    state: str


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.0f} ms"


@lru_cache(maxsize=1)  # the widget asks several times a second
def status(
    device: str, queue: str, modules: tuple[Module, ...], earlier: int, workers: tuple[Worker, ...]
) -> View:
    """`earlier` counts the modules that are left out."""
    rest = [f"and {earlier} earlier"] if earlier else []
    text = [
        f"{device} · {queue}",
        *("  ".join((m.name, m.detail, m.state, *_cost(m), *_errors(m))).rstrip() for m in modules),
        *rest,
        "Workers: " + (", ".join(f"{w.role} {w.pid} {w.state}" for w in workers) or "none"),
    ]
    chips = [tag("span", _dot(w.state), f"{w.role} ", _quiet(f"{w.state} · pid {w.pid}")) for w in workers]
    html = frame(
        tag(
            "div",
            tag("div", tag("span", device, class_="kl-title"), _quiet(queue), class_="kl-status-head"),
            table(HEADER, map(_row, modules)) if modules else tag("p", _quiet("Nothing has compiled yet.")),
            *(tag("p", _quiet(line)) for line in rest),
            tag("div", tag("b", "Workers"), *chips or [_quiet("none")], class_="kl-status-workers"),
            class_="kl-status",
        ),
        styles=["status"],
    )
    return View("\n".join(text), html)


def _row(module: Module) -> list[object]:
    name = tag("span", module.name, class_="kl-status-name") + " " + _quiet(module.detail)
    errors = Markup().join(tag("div", error, class_="kl-bad") for error in _errors(module))
    return [name, _dot(module.state) + module.state, *_cost(module), errors]


def _cost(module: Module) -> tuple[str, str]:
    return ("", "") if module.seconds is None else (duration(module.seconds), CACHE.get(module.origin, ""))


def _errors(module: Module) -> list[str]:
    shown = [error.partition("\n")[0] for error in module.errors[:ERRORS_SHOWN]]
    hidden = len(module.errors) - len(shown)
    return [*shown, f"and {hidden} more"] if hidden else shown


def _dot(state: str) -> Markup:
    return tag("span", class_="kl-status-dot", data_state=state)


def _quiet(text: str) -> Markup:
    return tag("span", text, class_="kl-quiet")
