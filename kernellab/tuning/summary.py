"""A search in words: what won, and why the rest did not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from kernellab.tuning.rows import CONSISTENT, Row, Study, leaders, spell, spell_cost

MAX_REASONS = 8


def headline(study: Study, rows: Sequence[Row]) -> str:
    if not (leading := leaders(rows)):
        return "No configuration is ok" if rows else "No configuration was tried"
    best, ties = leading[0], len(leading) - 1
    assert best.cost is not None
    tied = f", tied with {count(ties, 'other')}" if ties else ""
    return f"Best: {spell(best.config)} at {spell_cost(best.cost, study.metric)}{tied}"


def disagreement(study: Study, rows: Sequence[Row]) -> str:
    """A warning, where configurations gave different answers and nothing says which is right."""
    wrong = sum(row.status == "wrong" for row in rows)
    if study.verdict != CONSISTENT or not wrong:
        return ""
    return (
        f"The outputs disagree: {wrong:,} of {count(len(rows), 'configuration')} gave another answer. "
        "Either side may be the wrong one, so pass expect= or check= before you trust the winner."
    )


def reasons(rows: Sequence[Row]) -> list[tuple[str, int, str, str]]:
    """Failures that differ only in their numbers, commonest first: status, count, an example, its message."""
    groups: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.status != "ok":
            gist = re.sub(
                r"<.*>|\([\d, ]+\)|[-+]?\d[\w.,+-]*|\b(nan|inf)\b", "", row.message.partition("\n")[0]
            )
            groups[row.status, gist].append(row)
    ranked = sorted(groups.values(), key=len, reverse=True)
    return [(group[0].status, len(group), spell(group[0].config), group[0].message) for group in ranked]


def reason_lines(rows: Sequence[Row]) -> list[str]:
    found = reasons(rows)
    lines = [
        f"{number:,} {status}, {'such as ' * (number > 1)}{example}: {message.partition(chr(10))[0]}".rstrip(
            ": "
        )
        for status, number, example, message in found[:MAX_REASONS]
    ]
    rest = len(found) - MAX_REASONS
    return [*lines, f"{count(rest, 'more reason')}: see table"] if rest > 0 else lines


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
