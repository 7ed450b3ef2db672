"""A trial's verdict, with the source line that it is about."""

from __future__ import annotations

from collections.abc import Iterable

from markupsafe import Markup

from kernellab.views.html import frame, highlight, tag

CONTEXT_LINES = 2


def trial_html(
    kernel: str, status: str, facts: Iterable[str], message: str, source: str, line: int | None, stdout: str
) -> str:
    head = (
        tag("span", status, class_="kl-verdict"),
        kernel,
        tag("span", " · ".join(facts), class_="kl-quiet"),
    )
    parts = [tag("div", *head, class_="kl-signature")]
    if line and line <= len(lines := source.split("\n")):
        if status != "compile_error":  # the excerpt shows it better than the message does
            message = message.replace(f"\n    {lines[line - 1].strip()}", "", 1)
        parts.append(_excerpt(source, line))
    if message:
        monospace = " kl-code" * (status == "compile_error")  # for its caret
        parts.insert(1, tag("div", message, class_=f"kl-message{monospace}"))
    if stdout:
        parts.append(tag("div", stdout, class_="kl-excerpt kl-code"))
    mood = "kl-passed" if status == "ok" else "kl-failed"
    return frame(tag("div", *parts, class_=f"kl-card {mood}"), styles=["card"])


def _excerpt(source: str, line: int) -> Markup:
    rows = (
        tag("div", tag("span", number, class_="kl-quiet"), text, class_="kl-at" if number == line else None)
        for number, text in enumerate(highlight(source), 1)
        if abs(number - line) <= CONTEXT_LINES and (text.striptags() or number == line)
    )
    return tag("div", *rows, class_="kl-excerpt kl-code")
