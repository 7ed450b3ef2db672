"""A kernel at a glance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from kernellab.views.html import View, frame, highlight, table, tag

Fit = tuple[int, int, float, str]  # threads a block, blocks an SM, occupancy, what limits it


def card_view(signature: str, target: str, resources: Mapping[str, int], fits: Sequence[Fit]) -> View:
    figures = (
        tag("div", tag("b", f"{count:,}", class_="kl-bad" if count and "spill" in name else None), name)
        for name, count in resources.items()
    )
    rows = ((threads, _bar(fraction), blocks, limit) for threads, blocks, fraction, limit in fits)
    html = frame(
        tag(
            "div",
            tag("div", highlight(signature)[0], class_="kl-signature"),
            tag("div", f"compiled for {target}", class_="kl-quiet"),
            tag("div", *figures, class_="kl-figures"),
            table(("Threads a block", "Occupancy", "Blocks an SM", "Limited by"), rows),
            class_="kl-card",
        ),
        styles=["card"],
    )
    threads, _, fraction, limit = min(fits, key=lambda fit: abs(fit[0] - 256))
    text = (
        f"{signature} for {target}\n{', '.join(f'{count:,} {name}' for name, count in resources.items())}\n"
        f"{fraction:.0%} occupancy with {threads} threads a block, limited by {limit}"
    )
    return View(text, html)


def notice_html(name: str, message: str) -> str:
    body = (tag("div", name, class_="kl-signature"), tag("div", message, class_="kl-message"))
    return frame(tag("div", *body, class_="kl-card"), styles=["card"])


def _bar(fraction: float) -> Markup:
    return tag("span", tag("i", style=f"width:{fraction:.0%}"), class_="kl-meter") + f"{fraction:.0%}"
