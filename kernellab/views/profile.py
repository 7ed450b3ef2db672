"""A heat map of counts beside the source, and one warp's addresses over sectors or banks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from kernellab.views.html import View, frame, highlight, tag

COLUMNS = {
    "instructions": "PTX instructions, for a whole warp each",
    "active_lanes": "How many of a warp's 32 threads took part, on average",
    "global_requests": "Loads, stores and atomics on global memory, for a whole warp each",
    "global_sectors": "The 32-byte sectors that those touched: 4 a request for neighbouring floats",
    "shared_requests": "Loads, stores and atomics on shared memory, for a whole warp each",
    "bank_conflicts": "Extra passes, because threads wanted different words of one bank",
}
SECTOR, BANKS, WORD = 32, 32, 4
CONTEXT = 2  # lines shown around those that ran
WIDTH, LEFT = 768, 56  # of the picture, and its margin for labels


class Row(NamedTuple):
    line: int
    instructions: int
    active_lanes: float
    global_requests: int
    global_sectors: int
    shared_requests: int
    bank_conflicts: int


class Picture(NamedTuple):
    """One request. `cost` and `ideal` are sectors, or passes for shared memory."""

    line: int
    space: str
    verb: str
    size: int
    addresses: Sequence[int | None]
    cost: int
    ideal: int


def profile_view(
    title: str, notes: Sequence[str], source: str, rows: Sequence[Row], picture: Picture | None
) -> View:
    plain, counted = source.split("\n"), {row.line: row for row in rows}
    near = {line + step for line in counted for step in range(-CONTEXT, CONTEXT + 1)}
    near &= set(range(min(counted), max(counted)))
    shown = [line for line, text in enumerate(plain, 1) if line in counted or (line in near and text.strip())]
    parts = [tag("div", title, class_="kl-title"), *(tag("div", note, class_="kl-quiet") for note in notes)]
    parts.append(_heat_map(highlight(source + "\n"), shown, counted, picture.line if picture else 0))
    text = [title, *notes, "  ".join(("line", *COLUMNS))]
    for row in rows:
        figures = (figure.rjust(len(name)) for name, figure in zip(COLUMNS, _figures(row), strict=True))
        text.append("  ".join((f"{row.line:>4}", *figures, "".join(plain[row.line - 1 : row.line]).strip())))
    if picture:
        parts += [tag("div", _caption(picture), class_="kl-caption"), _drawing(picture)]
        text.append(_caption(picture))
    return View("\n".join(text), frame(*parts, styles=["profile"]))


def _figures(row: Row) -> list[str]:
    return [
        f"{value:.3g}" if isinstance(value, float) else f"{value:,}" if value else "" for value in row[1:]
    ]


def _heat_map(code: Sequence[Markup], shown: Sequence[int], counted: dict[int, Row], worst: int) -> Markup:
    """Each column is shaded against its own highest figure. Lanes are shaded by how many are idle."""
    highest = [max(column) or 1 for column in zip(*counted.values(), strict=True)]
    head = (tag("th", name.replace("_", " "), title=meaning) for name, meaning in COLUMNS.items())
    body = []
    for before, line in zip([shown[0], *shown], shown, strict=False):
        cells = [tag("td")] * len(COLUMNS)
        if row := counted.get(line):
            heats = [value / top for value, top in zip(row, highest, strict=True)][1:]
            heats[1] = 1 - row.active_lanes / 32
            cells = [
                tag("td", figure, class_=f"kl-{name}", style=f"--kl-heat:{heat * 55:.0f}%")
                for name, figure, heat in zip(COLUMNS, _figures(row), heats, strict=True)
            ]
        marks = " ".join(["kl-worst"] * (line == worst) + ["kl-gap"] * (line > before + CONTEXT))
        text = tag("td", code[line - 1], class_="kl-code")
        body.append(tag("tr", *cells, tag("td", line, class_="kl-quiet"), text, class_=marks or None))
    table = tag("table", tag("thead", tag("tr", *head, tag("th"), tag("th"))), tag("tbody", *body))
    return tag("div", table, class_="kl-heat")


def _caption(picture: Picture) -> str:
    active = sum(address is not None for address in picture.addresses)
    unit = ("pass", "passes") if picture.space == "shared" else ("sector", "sectors")
    what = (
        f"Line {picture.line}: {active} of one warp's threads {picture.verb} {picture.size} "
        f"byte{'s' * (picture.size > 1)} each of {picture.space} memory "
        f"in {picture.cost} {unit[picture.cost > 1]}"
    )
    if picture.cost <= picture.ideal:
        return f"{what}, the fewest possible."
    if picture.space == "global":
        advice = "Let neighbouring threads touch neighbouring addresses, from an aligned start."
    elif picture.verb == "updated":
        advice = "Atomics on one bank take turns: spread them over more words."
    else:
        advice = "A bank serves one word a pass: pad the array's rows, or change the index."
    return f"{what}, where {picture.ideal} would do. {advice}"


def _box(x: float, y: float, width: float, height: float, kind: str, tip: str = "") -> Markup:
    size = {"x": f"{x:.1f}", "y": y, "width": f"{width:.1f}", "height": height}
    return tag("rect", *[tag("title", tip)] * bool(tip), class_=kind, **size)


def _text(x: float, y: float, text: object, anchor: str = "middle") -> Markup:
    return tag("text", text, x=f"{x:.1f}", y=y, text_anchor=anchor)


def _drawing(picture: Picture) -> Markup:
    """Lanes along the top, each with a line down to where it points."""
    step, floor = WIDTH / 32, 70
    shapes = [_text(LEFT - 8, 13, "thread", "end")]
    below, ends, height = (_banks if picture.space == "shared" else _sectors)(picture, floor)
    for lane, address in enumerate(picture.addresses):
        x = LEFT + lane * step
        shapes += [
            _box(x + 1, 1, step - 2, 16, "kl-idle" if address is None else "kl-lane"),
            _text(x + step / 2, 13, lane),
        ]
        if address is not None:
            shapes.append(tag("line", x1=x + step / 2, y1=17, x2=f"{ends[address]:.1f}", y2=floor))
    box = f"0 0 {LEFT + WIDTH + 2} {height}"
    return tag(
        "svg", *shapes, *below, viewBox=box, class_="kl-warp", role="img", aria_label=_caption(picture)
    )


def _sectors(picture: Picture, top: int) -> tuple[list[Markup], dict[int, float], int]:
    """Only the sectors that were touched, with a break where others lie between."""
    addresses = sorted({address for address in picture.addresses if address is not None})
    sectors = sorted({address // SECTOR for address in addresses})
    slots, slot = dict[int, float](), 0.0
    for sector in sectors:
        slot += 0.35 * (bool(slots) and sector - 1 not in slots)
        slots[sector], slot = slot, slot + 1
    width = WIDTH / max(slot, 4)
    shapes, ends = [_text(LEFT - 8, top + 15, "sectors", "end")], {}
    for address in addresses:
        x = LEFT + (slots[address // SECTOR] + address % SECTOR / SECTOR) * width
        shapes.append(_box(x, top, width * picture.size / SECTOR, 22, "kl-used"))
        ends[address] = x + width * picture.size / SECTOR / 2
    for at, sector in enumerate(sectors):
        x, label = LEFT + slots[sector] * width, f"+{(sector - sectors[0]) * SECTOR:,} B"
        shapes.append(_box(x, top, width, 22, "kl-outline", label))
        if at % int(70 / width + 1) == 0 and x + 50 < LEFT + WIDTH:
            shapes.append(_text(x, top + 35, label, "start"))
    return shapes, ends, top + 40


def _banks(picture: Picture, top: int) -> tuple[list[Markup], dict[int, float], int]:
    """Under each bank, a stack of the words that it must serve."""
    step, depth = WIDTH / BANKS, [0] * BANKS
    wanted = [address for address in picture.addresses if address is not None]
    words = [word for a in wanted for word in range(a // WORD, (a + picture.size - 1) // WORD + 1)]
    shapes = [_text(LEFT - 8, top + 12, "bank", "end"), _text(LEFT - 8, top + 28, "words", "end")]
    for bank in range(BANKS):
        shapes += [
            _box(LEFT + bank * step, top, step, 16, "kl-outline"),
            _text(LEFT + (bank + 0.5) * step, top + 12, bank),
        ]
    tall = 10 if picture.cost <= 8 else 4
    for word in words if picture.verb == "updated" else sorted(set(words)):
        bank = word % BANKS
        kind = "kl-used" if depth[bank] < picture.ideal else "kl-extra"
        shapes.append(
            _box(
                LEFT + bank * step + 2,
                top + 19 + depth[bank] * tall,
                step - 4,
                tall - 1,
                kind,
                f"word {word}",
            )
        )
        depth[bank] += 1
    ends = {address: LEFT + (address // WORD % BANKS + 0.5) * step for address in wanted}
    return shapes, ends, top + 24 + max(*depth, 1) * tall
