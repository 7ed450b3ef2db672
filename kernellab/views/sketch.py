"""The live plot. Pillow draws a frame in a twentieth of matplotlib's time, and needs no second to load."""

from __future__ import annotations

import io
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from kernellab.views.palette import BLUE, GREEN, GREY, INK, ORANGE, failure_colour

WIDTH, HEIGHT = 1400, 440  # twice the size shown, for sharp screens
LEFT, RIGHT, TOP, BOTTOM, LANE = 200, 30, 70, 76, 30
RULE = "#e4e4e4"


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(23)


@cache
def _lettering(text: str) -> Image.Image:
    """Each frame repeats most of the last one's words, and shaping them is the slow part."""
    mask = Image.new("L", (math.ceil(_font().getlength(text)) + 2, 30))
    ImageDraw.Draw(mask).text((1, 15), text, 255, _font(), anchor="lm")
    return mask.point(lambda level: 255 * (level > 96)).convert("1")


def sketch(trials: Sequence[tuple[str, float | None]], total: int, unit: str, title: str) -> bytes:
    """A PNG of each trial's status and cost, with room for `total` of them."""
    failures = Counter(status for status, cost in trials if cost is None)
    floor = HEIGHT - BOTTOM - LANE * len(failures)
    image = Image.new("P", (WIDTH, HEIGHT), "white")  # a palette makes it quick to compress
    draw = ImageDraw.Draw(image)

    def write(x: float, y: float, text: str, anchor: float = 0, colour: str = INK) -> None:
        mask = _lettering(text)
        draw.bitmap((round(x - anchor * mask.width), round(y - 15)), mask, colour)

    def across(number: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (number - 0.5) / total

    write(LEFT, 26, f"{title}: {unit}")
    write(WIDTH - RIGHT, 26, "best so far", 1, GREEN)
    write((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 20, "configurations tried", 0.5)
    draw.line([(LEFT, TOP - 12), (LEFT, HEIGHT - BOTTOM), (WIDTH - RIGHT, HEIGHT - BOTTOM)], GREY, 2)
    for tick in _even_ticks(1, total, least_step=1):
        write(across(tick), HEIGHT - BOTTOM + 22, f"{tick:,.0f}", 0.5)

    lanes = {status: floor + LANE * (at + 0.4) for at, status in enumerate(failures)}
    for status, y in lanes.items():
        write(LEFT - 12, y, status, 1)
    costs = [cost for _, cost in trials if cost is not None]
    ticks, share = _cost_scale(min(costs, default=0), max(costs, default=0))

    def down(cost: float) -> float:
        return floor - 20 - (floor - 20 - TOP) * share(cost)

    for tick in ticks if costs else ():
        draw.line([(LEFT + 2, down(tick)), (WIDTH - RIGHT, down(tick))], RULE, 2)
        write(LEFT - 12, down(tick), f"{tick:,.0f}" if tick >= 1000 else f"{tick:.5g}", 1)

    size = max(1, min(8, 80 / math.sqrt(total)))
    record: list[tuple[float, float]] = []
    for number, (status, cost) in enumerate(trials, 1):
        x = across(number)
        if cost is None:
            for slope in (size, -size):
                draw.line(
                    [(x - size, lanes[status] - slope), (x + size, lanes[status] + slope)],
                    failure_colour(status),
                    3,
                )
            continue
        draw.ellipse([x - size, (y := down(cost)) - size, x + size, y + size], BLUE)
        if not record or y > record[-1][1]:
            record += [(x, record[-1][1] if record else y), (x, y)]
    if record:
        x, y = record[-1]
        draw.line([*record, (across(len(trials)), y)], GREEN, 4)
        draw.ellipse([x - 11, y - 11, x + 11, y + 11], ORANGE, INK, 2)
    image.save(png := io.BytesIO(), "png", compress_level=1)
    return png.getvalue()


def _cost_scale(low: float, high: float) -> tuple[list[float], Callable[[float], float]]:
    """Ticks, and each cost's height from 0 to 1."""
    if low == high:
        return [low], lambda _: 0.5
    if not 0 < 8 * low < high:
        return _even_ticks(low, high), lambda cost: (cost - low) / (high - low)
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [
        digit * 10.0**decade for decade in decades for digit in ((1,) if high > 200 * low else (1, 2, 5))
    ]
    return [t for t in ticks if low <= t <= high], lambda cost: math.log(cost / low, high / low)


def _even_ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    rough = max((high - low) / 6, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= rough)
    return [at * step for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
