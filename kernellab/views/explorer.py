"""Source, PTX and SASS side by side. It is all CSS, so it still works in a saved notebook."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from kernellab.views.html import View, frame, highlight, tag
from kernellab.views.opcodes import meaning, split_instruction

Row = tuple[str, int | None]  # its text, and the source line that it came from
Stage = tuple[str, Sequence[Row]]  # the source comes first
MOST_ROWS = 3000
SHADES = 7


def explorer_view(title: str, stages: Sequence[Stage]) -> View:
    (_, source), *listings = stages
    used = sorted({line for _, rows in listings for _, line in rows if line})
    shades = {line: number % SHADES for number, line in enumerate(used)}
    coloured = zip(highlight("\n".join(text for text, _ in source) + "\n"), source, strict=True)
    shown = [(code, line) for code, (text, line) in coloured if text.strip()]
    panes = [pane(stages[0][0], [_row(code, line, shades) for code, line in shown])]
    for name, rows in listings:
        drawn = [_row(assembly(text), line, shades) for text, line in rows[:MOST_ROWS]]
        panes.append(pane(f"{name}, {count_instructions(rows):,} instructions", drawn, len(rows)))
    links = ",".join(f".kl-panes:has(.kl-l{line}:hover) .kl-l{line}" for line in used)
    html = frame(
        tag("style", Markup(links + "{--kl-tint:60%}")),
        tag("div", title, class_="kl-title"),
        tag(
            "div",
            "Point at a line to see what it became, and at an opcode to see what it does.",
            class_="kl-quiet",
        ),
        tag("div", *panes, class_="kl-panes"),
        styles=["explorer"],
    )
    texts = (
        f"{name}\n" + "\n".join(f"{line or '':>4}  {text}" for text, line in rows) for name, rows in stages
    )
    return View("\n\n".join((title, *texts)), html)


def pane(heading: str, rows: Sequence[Markup], total: int = 0) -> Markup:
    rest = [tag("div", f"… and {total - len(rows):,} more rows", class_="kl-quiet")] * (total > len(rows))
    body = tag("div", tag("div", *rows, *rest), class_="kl-rows kl-code")
    return tag("div", tag("div", heading, class_="kl-heading"), body, class_="kl-pane")


def assembly(text: str) -> Markup:
    if parts := split_instruction(text.strip()):
        before, opcode, operands = parts
        return (
            Markup("  ") + before + tag("b", opcode, title=meaning(opcode)) + " " + " ".join(operands.split())
        )
    return tag("span", text.strip(), class_="kl-quiet")


def count_instructions(rows: Sequence[Row]) -> int:
    return sum(bool(split_instruction(text)) for text, _ in rows)


def _row(content: Markup, line: int | None, shades: dict[int, int]) -> Markup:
    classes = f"kl-l{line} kl-s{shades[line]}" if line in shades else None
    return tag("div", tag("i", line or ""), content, class_=classes)
