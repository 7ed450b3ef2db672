"""A search as HTML: while it runs, and when it has ended."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from kernellab.views.html import frame, table, tag
from kernellab.views.palette import failure_colour


def progress_html(
    fraction: float | None, state: str, best: str, failures: Mapping[str, int], warning: str
) -> str:
    """With no `fraction`, there is no bar."""
    filled = tag("div", style=f"width: {fraction or 0:.1%}")
    bar = tag("div", filled, class_="kl-bar", role="progressbar", aria_valuenow=round(100 * (fraction or 0)))
    kinds = (_status(status, f"{count:,} {status}") for status, count in failures.items())
    return str(
        frame(
            tag(
                "div",
                "" if fraction is None else bar,
                tag("span", state, class_="kl-quiet"),
                class_="kl-line",
            ),
            tag("div", tag("span", best, class_="kl-title"), *kinds, class_="kl-line"),
            _warning(warning),
            styles=["tuning"],
        )
    )


def result_html(
    headline: str,
    facts: Iterable[str],
    warning: str,
    leaders: Sequence[Mapping[str, object]],
    reasons: Sequence[tuple[str, int, str, str]],
) -> str:
    failures = (
        (
            _status(status, f"{count:,} {status}"),
            tag("div", example, class_="kl-example"),
            tag("div", message, class_="kl-reason"),
        )
        for status, count, example, message in reasons
    )
    return str(
        frame(
            tag("div", headline, class_="kl-title"),
            tag("div", " · ".join(facts), class_="kl-quiet"),
            _warning(warning),
            records(leaders),
            table(("failures", "such as", "why"), failures) if reasons else "",
            styles=["tuning"],
        )
    )


def comparison_html(rows: Sequence[Mapping[str, object]], picture: str) -> str:
    """`picture` is a PNG in base64."""
    image = tag("img", src=f"data:image/png;base64,{picture}", width=750, alt="The table's costs, as bars")
    return str(frame(records(rows), image))


def records(rows: Sequence[Mapping[str, object]]) -> Markup:
    """A table, less the columns that are empty."""
    header = [name for name in (rows[0] if rows else ()) if any(row[name] not in (None, "") for row in rows)]
    return table(header, ([_cell(row[name]) for name in header] for row in rows)) if rows else Markup()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return "" if value is None else value


def _status(status: str, text: str) -> Markup:
    return tag("span", tag("b", "× ", style=f"color: {failure_colour(status)}"), text, class_="kl-kind")


def _warning(text: str) -> Markup:
    return tag("div", text, class_="kl-bad") if text else Markup()
