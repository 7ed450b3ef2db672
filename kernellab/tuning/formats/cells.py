"""Values as spreadsheet cells, and back, in whichever way the spreadsheet's locale spells numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from kernellab.tuning.formats.records import Unreadable
from kernellab.tuning.rows import Value

BOOLEANS = {"true": True, "false": False}
BLANKS = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf"))
MONTH = re.compile(r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?\d+")
NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def write(value: Value | None) -> Value:
    """Text gets a leading apostrophe wherever it could be taken for a formula, a number or a date."""
    if not isinstance(value, str):
        return "" if value is None else value
    plain = value[:1].isidentifier() and value == value.strip() and not MONTH.fullmatch(value)
    return value if plain and value.lower() not in {*BOOLEANS, *BLANKS} else f"'{value}"


def read_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") else cell.strip()


@lru_cache(4096)
def _numbers(cell: str) -> dict[str, int | float]:
    """What the cell means under each decimal mark that can read it."""
    cell = cell.strip().replace("−", "-")
    readings = {}
    for mark, pattern in NUMBERS.items():
        if pattern.fullmatch(cell):
            plain = re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", ".")
            readings[mark] = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    return readings


def is_number(cell: str) -> bool:
    return bool(_numbers(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells prove, if they prove just one. `1,5` does; `1,500` does not."""
    proven = {mark for cell in set(cells) if len(readings := _numbers(cell)) == 1 for mark in readings}
    return proven.pop() if len(proven) == 1 else None


def read(cell: str, mark: str | None, place: str) -> Value:
    readings = _numbers(cell)
    if not readings:
        return BOOLEANS.get(cell.strip().lower(), read_text(cell))
    if mark in readings:
        return readings[mark]
    if len(set(readings.values())) > 1:
        raise Unreadable(
            f"{place} has {cell.strip()}, which may be {readings['.']} or {readings[',']}. "
            "Save it without thousands separators, with commas between cells and a point before decimals."
        )
    return next(iter(readings.values()))
