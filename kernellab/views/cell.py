"""What a `%%cuda` cell shows once it has run."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from kernellab.views.html import View, frame, tag

LAUNCHES_SHOWN = 20


def notice(text: str) -> View:
    return View(text, frame(tag("div", text, class_="kl-quiet")))


def header(name: str) -> View:
    return notice(f'Cells that run from now on get this by #include "{name}".')


def outcome(
    launches: Sequence[tuple[str, str]],
    messages: Sequence[tuple[str, str]],
    host_functions: Sequence[str] = (),
    variables: Sequence[str] = (),
) -> View:
    """`launches` holds each kernel's call and a remark on it; `messages` the compiler's, by severity."""
    rows = [(text, tag("div", text, class_=f"kl-code kl-cell-{severity}")) for severity, text in messages]
    if host_functions:
        ending = " Launch the kernels from Python:" if launches else ""
        text = f"Host code was not run: {', '.join(host_functions)}.{ending}"
        rows.append((text, tag("div", text, class_="kl-cell-host")))
    for call, remark in launches[:LAUNCHES_SHOWN]:
        comment = f"  # {remark}" if remark else ""
        html = tag("div", call, tag("span", comment, class_="kl-quiet"), class_="kl-cell-launch")
        rows.append((call + comment, html))
    remarks = []
    if len(launches) > LAUNCHES_SHOWN:
        remarks.append(f"and {len(launches) - LAUNCHES_SHOWN:,} more kernels")
    if launches and variables:
        names = textwrap.shorten(", ".join(variables), 80, placeholder=" …")
        remarks.append(f"Variables start afresh: {names}. Set them in a kernel's .module.globals.")
    if not launches and not any(severity == "error" for severity, _ in messages):
        remarks.append(
            "This cell has no __global__ function. To share it with other cells, use %%cuda --header NAME."
        )
    rows += [(text, tag("div", text, class_="kl-quiet")) for text in remarks]
    return View("\n".join(text for text, _ in rows), frame(*(html for _, html in rows), styles=["cell"]))
