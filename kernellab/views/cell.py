"""What a `%%cuda` cell shows once it has run."""

from __future__ import annotations

from collections.abc import Sequence

from kernellab.views.html import View, frame, tag


def notice(text: str) -> View:
    return View(text, frame(tag("div", text, class_="kl-quiet")))


def header(name: str) -> View:
    return notice(f'Cells that run from now on get this by #include "{name}".')


def outcome(
    launches: Sequence[tuple[str, str]], messages: Sequence[tuple[str, str]], host_functions: Sequence[str]
) -> View:
    """`launches` holds each kernel's call and a remark on it; `messages` the compiler's, by severity."""
    rows = [(text, tag("div", text, class_=f"kl-code kl-cell-{severity}")) for severity, text in messages]
    if host_functions:
        ending = " Launch the kernels from Python:" if launches else ""
        text = f"Host code was not run: {', '.join(host_functions)}.{ending}"
        rows.append((text, tag("div", text, class_="kl-cell-host")))
    for call, remark in launches:
        comment = f"  # {remark}" if remark else ""
        html = tag("div", call, tag("span", comment, class_="kl-quiet"), class_="kl-cell-launch")
        rows.append((call + comment, html))
    if not launches and not any(severity == "error" for severity, _ in messages):
        text = "This cell has no __global__ function. To share it with other cells, use %%cuda --header NAME."
        rows.append((text, tag("div", text, class_="kl-quiet")))
    return View("\n".join(text for text, _ in rows), frame(*(html for _, html in rows), styles=["cell"]))
