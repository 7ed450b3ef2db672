"""Kernel Tuner's cache files."""

from __future__ import annotations

import contextlib
import json
import re
import statistics
from typing import Any

from kernellab.tuning.formats.records import KERNEL_TUNER_FAILURES, Unreadable, make_row, read_config
from kernellab.tuning.rows import Row, Study

CACHE = re.compile(r'"cache"\s*:\s*\{')
ENTRY = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*(?=\{)')


def salvage(text: str) -> dict[str, Any] | None:
    """The whole entries of a cache whose writer was killed. Damage anywhere but at the end gives `None`."""
    if not (start := CACHE.search(text)):
        return None
    try:
        document: dict[str, Any] = json.loads(text[: start.end()] + "}}")
    except json.JSONDecodeError:
        return None
    decoder, position = json.JSONDecoder(), start.end()
    with contextlib.suppress(json.JSONDecodeError):
        while entry := ENTRY.match(text, position):
            position = entry.end()
            document["cache"][entry[1]], position = decoder.raw_decode(text, position)
    return None if re.search(r'\}\s*,\s*"', text[position:]) else document


def read(document: dict[str, Any]) -> tuple[Study, list[Row]]:
    tunables = tuple(document["tune_params_keys"])
    names = (str(document.get(field, "")) for field in ("kernel_name", "device_name"))
    rows = [_row(key, entry, tunables) for key, entry in document["cache"].items()]
    return Study(tunables, "time_ms", next(names), next(names)), rows


def _row(key: str, entry: dict[str, Any], tunables: tuple[str, ...]) -> Row:
    # A failure is named under whichever objective was tuned for.
    failure = next((v for v in entry.values() if isinstance(v, str) and v in KERNEL_TUNER_FAILURES), None)
    if not failure and "time" not in entry:
        raise Unreadable(f'the entry {key} has no "time", which is the one objective that the lab ranks by.')
    return make_row(
        f"the entry {key}",
        read_config(entry, tunables),
        None,
        failure or entry["time"],
        spread_ms=None if failure else spread(entry.get("times")),
    )


def spread(samples: list[float] | None) -> float | None:
    if not samples or len(samples) < 2:
        return None
    mean = statistics.fmean(samples)  # statistics.pstdev is exact, and thirty times slower
    return float(statistics.fmean((sample - mean) ** 2 for sample in samples) ** 0.5)
