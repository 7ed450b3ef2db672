"""CSV: one row for each configuration, as the lab writes it and as a spreadsheet saves it again."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kernellab.tuning.formats import cells
from kernellab.tuning.formats.records import (
    FORMAT_VERSION,
    KERNEL_TUNER_FAILURES,
    Unreadable,
    check_version,
    make_row,
)
from kernellab.tuning.rows import COLUMNS, DETAILS, METRICS, RESOURCES, SHARED, Metric, Row, Study, Value

DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # rows: a title and notes may come first
TEXTS = ("status", "message", "kernel_name", "device_name", "verdict", "tunables")
SUMMARY = re.compile(
    r"(?i)\W*((grand |sub)?total|sum|average|avg|mean|median|m(in|ax)(imum)?|best|count)s?\W*"
)
BOM = "\ufeff"  # without it, Excel does not read UTF-8


def write(study: Study, rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    header = (*study.tunables, "status", study.metric, *DETAILS, *SHARED, "tunables", "format_version")
    shared = (*(getattr(study, name) for name in SHARED), "/".join(study.tunables), FORMAT_VERSION)
    writer.writerow(map(cells.write, header))
    for row in rows:
        details = (getattr(row, name) for name in DETAILS)
        facts = (None if fact == "" else fact for fact in (row.status, row.cost, *details, *shared))
        writer.writerow(map(cells.write, (*(row.config[name] for name in study.tunables), *facts)))
    return BOM + text.getvalue()


def read(text: str) -> tuple[Study, list[Row]]:
    sheet = _Sheet(text)
    check_version(max(filter(None, sheet.numbers("format_version")), default=0))
    metric, tunables = sheet.metric(), sheet.tunables()
    if len(devices := set(filter(None, sheet.texts("device_name")))) > 1:
        raise Unreadable(f"it mixes {' and '.join(sorted(devices))}. Keep each device in a file of its own.")
    columns = {name: sheet.texts(name) if name in TEXTS else sheet.numbers(name) for name in SHARED}
    shared: dict[str, Any] = {
        name: next(filter(None, found)) for name, found in columns.items() if any(found)
    }

    details: dict[str, Sequence[Any]] = {name: sheet.numbers(name) for name in ("spread_ms", *RESOURCES)}
    details |= {"tie": list(map(bool, sheet.numbers("tie"))), "message": sheet.texts("message")}
    values_of = {name: sheet.values(name) for name in tunables}
    rows = [
        make_row(
            f"line {line}",
            {name: values[at] for name, values in values_of.items()},
            status.lower() or None,
            cost,
            **{name: values[at] for name, values in details.items()},
        )
        for at, (line, status, cost) in enumerate(
            zip(sheet.lines, sheet.texts("status"), sheet.numbers(metric), strict=True)
        )
    ]
    return Study(tunables, metric, **shared), rows


class _Sheet:
    """Columns of cells, by name. One that the file lacks reads as blank."""

    def __init__(self, text: str) -> None:
        delimiter, header, records = _find_header(text)
        self.lines: list[int] = []
        table = []
        for line, record in records:
            if "".join(record[len(header) :]).strip():
                raise Unreadable(
                    f"line {line} has more cells than the header. Quote those with a {delimiter!r}."
                )
            if "".join(record).strip() and _column_names(record) != header:
                self.lines.append(line)
                table.append(record + [""] * (len(header) - len(record)))
        self._columns: dict[str, list[str]] = {}
        for at, name in enumerate(header):
            if name in self._columns:
                raise Unreadable(f"two columns are called {name}. Rename one.")
            if name:  # pandas leaves its index unnamed
                self._columns[name] = [record[at] for record in table]
        found = {cell for name, column in self._columns.items() if name not in TEXTS for cell in column}
        # Semicolons are a sign of decimal commas. Without them or a comma in a number, 1.234 is plain.
        plain = delimiter != ";" and not any("," in cell and cells.is_number(cell) for cell in found)
        self._mark = cells.decimal_mark(found) or ("." if plain else None)

    def metric(self) -> Metric:
        present = [name for name in METRICS if name in self._columns]
        filled = [name for name in present if any(self.texts(name))]
        if len(filled) > 1:
            raise Unreadable("it mixes time_ms with model_cycles. Keep each in a file of its own.")
        return (filled or present)[0]

    def tunables(self) -> tuple[str, ...]:
        """Without the lab's own list: the columns before the cost, if those tell the rows apart."""
        others = [name for name in self._columns if name not in COLUMNS]
        listed = next(filter(None, self.texts("tunables")), "").split("/")
        if set(listed) <= set(others):
            return tuple(listed)
        if not others:
            raise Unreadable("it has no column for a tunable.")
        before = list(itertools.takewhile(lambda name: name not in METRICS, self._columns))
        first = [name for name in others if name in before]
        distinct = set(zip(*(self._columns[name] for name in first), strict=True))
        return tuple(first if first and len(distinct) == len(self.lines) else others)

    def texts(self, name: str) -> list[str]:
        return list(map(cells.read_text, self._columns.get(name, [""] * len(self.lines))))

    def values(self, name: str) -> list[Value]:
        numeric = any(map(cells.is_number, self._columns[name]))
        for line, cell, status in zip(self.lines, self._columns[name], self.texts("status"), strict=True):
            if numeric and not status and SUMMARY.fullmatch(cell):
                raise Unreadable(
                    f"line {line}, {cell.strip()}, looks like a summary. Delete it, or give it a status."
                )
            if not cell.strip():
                raise Unreadable(f"line {line} has no value for {name}. Fill it in, or delete the line.")
        return list(self._read(name))

    def numbers(self, name: str) -> list[Any]:
        """`None` for a blank. Kernel Tuner's names for failures pass as they are."""
        if name not in self._columns:
            return [None] * len(self.lines)
        numbers: list[Any] = []
        for line, value in zip(self.lines, self._read(name), strict=True):
            blank = isinstance(value, str) and value.lower() in cells.BLANKS
            if isinstance(value, str) and not (blank or (name in METRICS and value in KERNEL_TUNER_FAILURES)):
                raise Unreadable(f"line {line} has {value!r} for {name}. Give a plain number.")
            numbers.append(None if blank else value)
        return numbers

    def _read(self, name: str) -> Iterator[Value]:
        column = self._columns[name]
        mark = cells.decimal_mark(column) or self._mark
        return (cells.read(cell, mark, f"line {line}") for line, cell in zip(self.lines, column, strict=True))


def _find_header(text: str) -> tuple[str, list[str], Iterator[tuple[int, list[str]]]]:
    """The delimiter, the first row that names a cost among other columns, and the rows after it."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        for record in itertools.islice(reader, HEADER_WITHIN):
            header = _column_names(record)
            if len(header) > 1 and not set(header).isdisjoint(METRICS):
                return delimiter, header, ((reader.line_num, record) for record in reader)
    raise Unreadable("it has no header with the tunables and a column time_ms or model_cycles.")


def _column_names(record: list[str]) -> list[str]:
    """The lab's own columns are known in any spelling, such as "Time (ms)"."""
    names = list(map(cells.read_text, record))
    if "compile_time" in names:  # Kernel Tuner's results, whose times are milliseconds
        names = ["time_ms" if name == "time" else name for name in names]
    plain = (re.sub(r"\W+", "_", name.lower()).strip("_") for name in names)
    return [
        ours if ours in COLUMNS and ours not in names else n for n, ours in zip(names, plain, strict=True)
    ]
