"""Gathers the facts that a kernel's views show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kernellab import compiler
from kernellab.compiler import Request, Row
from kernellab.compiler.binary import Binary, Entry
from kernellab.devices.discovery import device
from kernellab.hardware.gpus import MAX_THREADS, WARP
from kernellab.hardware.occupancy import Occupancy, occupancy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kernellab.views.explorer import Stage
    from kernellab.views.html import View

ADDRESS = re.compile(r"^\s*/\*\w+\*/")  # nvdisasm starts each instruction with one
WHOLE_SOURCE_LINES = 60  # of a longer source, only the functions that became the kernel are shown
USUAL_BLOCKS = (64, 128, 256, 512, 1024)


def card(binary: Binary, entry: Entry) -> View:
    from kernellab.views.card import card_view

    sizes = [size for size in USUAL_BLOCKS if size <= (entry.max_threads or MAX_THREADS)]
    fits = _occupancies(binary, entry, sizes or [entry.max_threads or WARP])
    rows = [(size, fit.blocks_per_sm, fit.fraction, fit.limited_by) for size, fit in fits.items()]
    return card_view(str(entry.signature), _target(binary), _resources(entry), rows)


def notice(name: str, message: str) -> str:
    from kernellab.views.card import notice_html

    return notice_html(name, message)


def occupancy_figure(binary: Binary, entry: Entry, shared_mem: int) -> Figure:
    from kernellab.views.occupancy import plot_occupancy

    fits = _occupancies(
        binary, entry, list(range(WARP, (entry.max_threads or MAX_THREADS) + WARP, WARP)), shared_mem
    )
    used = entry.resources
    title = (
        f"{entry.name} on {_target(binary)}: {used.registers} registers, "
        f"{used.shared_bytes + shared_mem:,} bytes of shared memory"
    )
    return plot_occupancy(title, [(size, fit.fraction, fit.limited_by) for size, fit in fits.items()])


def explorer(binary: Binary, entry: Entry) -> View:
    from kernellab.views.explorer import explorer_view

    (language, source), *listings = _stages(binary, entry)
    if len(source) > WHOLE_SOURCE_LINES:
        used = {line for _, rows in listings for _, line in rows if line} | {entry.line}
        kept = compiler.declarations_around(binary.source, used)
        source = [(text, line) for text, line in source if line in kept]
    return explorer_view(f"{entry.name} for {_target(binary)}", [(language, source), *listings])


def difference(first: tuple[Binary, Entry, Request], second: tuple[Binary, Entry, Request]) -> View:
    from kernellab.views.difference import difference_view

    facts = [_facts(*side) for side in (first, second)]
    return difference_view(facts[0], facts[1], _stages(*first[:2]), _stages(*second[:2]))


def _stages(binary: Binary, entry: Entry) -> list[Stage]:
    return [
        ("CUDA C++", [(text, line) for line, text in enumerate(binary.source.split("\n"), 1)]),
        ("PTX", _without_clutter(compiler.ptx_listing(binary, entry), entry.symbol)),
        ("SASS", _without_clutter(compiler.sass_listing(binary, entry), entry.symbol)),
    ]


def _without_clutter(rows: Sequence[Row], symbol: str) -> list[tuple[str, int | None]]:
    """No addresses, comments, register declarations, or labels that nothing jumps to."""
    texts = [(ADDRESS.sub("", text).replace(f"{symbol}_param", "param").strip(), line) for text, line in rows]
    targets = {label for text, _ in texts for label in re.findall(r"`\((\.L\w+)", text)}
    return [
        (text, line)
        for text, line in texts
        if not text.startswith(("//", ".reg")) and not (text.startswith(".L") and text[:-1] not in targets)
    ]


def _facts(binary: Binary, entry: Entry, request: Request) -> dict[str, object]:
    flags = (*request.options, *(f"-D{name}={value}" for name, value in request.defines))
    return {
        "kernel": entry.name,
        "architecture": binary.arch,
        "options": " ".join(flags) or "none",
        **_resources(entry),
    }


def _resources(entry: Entry) -> dict[str, int]:
    used = entry.resources
    return {
        "registers": used.registers,
        "shared bytes": used.shared_bytes,
        "local bytes": used.local_bytes,
        "spilled bytes": used.spill_bytes,
    }


def _target(binary: Binary) -> str:
    return f"{binary.arch} ({device().limits_for(binary.arch).name})"


def _occupancies(binary: Binary, entry: Entry, sizes: list[int], shared_mem: int = 0) -> dict[int, Occupancy]:
    gpu = device().limits_for(binary.arch)
    return {size: occupancy(gpu, entry.resources, size, shared_mem) for size in sizes}
