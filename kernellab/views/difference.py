"""What changed between two compiles of a kernel."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from kernellab.views.explorer import MOST_ROWS, Row, Stage, assembly, count_instructions, pane
from kernellab.views.html import View, frame, highlight, table, tag
from kernellab.views.opcodes import split_instruction

MOST_OPCODES = 8
# Registers and labels are renamed by any change, and that alone is no difference.
_NAMES = re.compile(r"%[a-z]+\d+|\bU?[RP]\d+(\.reuse)?|\$L__\w+|\.L_x_\d+")
_CLASSES = {"-": "kl-removed", "+": "kl-added"}


def difference_view(
    facts: Mapping[str, object],
    other_facts: Mapping[str, object],
    stages: Sequence[Stage],
    others: Sequence[Stage],
) -> View:
    pairs = [(name, old, new) for (name, old), (_, new) in zip(stages, others, strict=True)]
    summary = [
        (name, value, other_facts[name]) for name, value in facts.items() if value or other_facts[name]
    ]
    summary += [(f"{name} instructions", *map(count_instructions, sides)) for name, *sides in pairs[1:]]  # type: ignore[misc]
    tables = [table(("", "− this", "+ other"), summary)]
    if opcodes := _opcode_changes(*pairs[-1][1:]):
        tables.append(table((f"{pairs[-1][0]} opcode", "− this", "+ other"), opcodes))

    panes, texts = (
        [],
        ["\n".join(f"{name}: {old} → {new}" for name, old, new in summary if old != new)],
    )
    for number, (name, old, new) in enumerate(pairs):
        rows = _compare(old[:MOST_ROWS], new[:MOST_ROWS], source=not number)
        changed = [f"{sign} {text}" for sign, text in rows if sign in _CLASSES]
        drawn = [_row(sign, assembly(text) if number else highlight(text + "\n")[0]) for sign, text in rows]
        unseen = max(len(old), len(new), MOST_ROWS) - MOST_ROWS
        panes.append(pane(name if changed or unseen else f"{name}, the same", drawn, len(drawn) + unseen))
        texts += ["\n".join((name, *changed))] * bool(changed)
    html = frame(
        tag("div", *tables, class_="kl-tables"), tag("div", *panes, class_="kl-panes"), styles=["explorer"]
    )
    return View("\n\n".join(texts).strip() or "No difference.", html)


def _compare(old: Sequence[Row], new: Sequence[Row], *, source: bool) -> list[tuple[str, str]]:
    sides = [[text for text, _ in rows if text.strip()] for rows in (old, new)]
    keys = sides if source else [[_NAMES.sub("", text) for text in side] for side in sides]
    rows = []
    # On long unrolled listings, an exact match of so many equal rows would take minutes.
    matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=len(keys[1]) > 500)
    for change, start, end, other_start, other_end in matcher.get_opcodes():
        if change != "equal":
            rows += [("-", text) for text in sides[0][start:end]]
        rows += [(" " if change == "equal" else "+", text) for text in sides[1][other_start:other_end]]
    return rows


def _opcode_changes(old: Sequence[Row], new: Sequence[Row]) -> list[tuple[Markup, int, int]]:
    before, after = (
        Counter(parts[1].split(".")[0] for text, _ in rows if (parts := split_instruction(text)))
        for rows in (old, new)
    )
    changes = (before - after) + (after - before)
    return [
        (assembly(opcode), before[opcode], after[opcode]) for opcode, _ in changes.most_common(MOST_OPCODES)
    ]


def _row(sign: str, content: Markup) -> Markup:
    return tag("div", tag("i", sign), content, class_=_CLASSES.get(sign))
