"""Strings that remember where in the notebook each of their characters was typed."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

MAX_CHARACTERS = 1 << 22
MAX_PIECES = 1 << 16


class Unknown(Exception):
    """Only running the cell would give this value. The text says which value."""


@dataclass(frozen=True)
class Span:
    cell: str
    start: int
    end: int


@dataclass(frozen=True)
class Piece:
    """Either typed as it stands, or made from all of `span`, as an escape or a filled-in field is."""

    value: str
    span: Span
    verbatim: bool = True

    def cut(self, start: int, end: int) -> Piece:
        value = self.value[start:end]
        if not self.verbatim:
            return Piece(value, self.span, verbatim=False)
        first = self.span.start + start
        return Piece(value, Span(self.span.cell, first, first + len(value)))


@dataclass(frozen=True)
class Text:
    pieces: tuple[Piece, ...] = ()

    @staticmethod
    def typed(value: str, cell: str, start: int) -> Text:
        return Text((Piece(value, Span(cell, start, start + len(value))),) if value else ())

    @staticmethod
    def made(value: str, span: Span) -> Text:
        return Text((Piece(value, span, verbatim=False),) if value else ())

    @staticmethod
    def join(texts: Iterable[Text]) -> Text:
        pieces: list[Piece] = []
        characters = 0
        for text in texts:
            pieces += text.pieces
            characters += len(text)
            if characters > MAX_CHARACTERS or len(pieces) > MAX_PIECES:
                raise Unknown("a string this long")
        return Text(tuple(pieces))

    @cached_property
    def value(self) -> str:
        return "".join(piece.value for piece in self.pieces)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(piece.value) for piece in self.pieces)]

    def __len__(self) -> int:
        return self._starts[-1]

    def cut(self, start: int, end: int) -> Text:
        if start >= end:
            return Text()
        overlapping = range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, end - 1))
        return Text(
            tuple(
                self.pieces[i].cut(max(0, start - self._starts[i]), end - self._starts[i])
                for i in overlapping
            )
        )

    def span(self, start: int, end: int) -> Span:
        """Where these characters were typed, as far as they run on in one place."""
        first, *others = (piece.span for piece in self.cut(start, end).pieces)
        last = first
        for span in others:
            if span.cell != last.cell or span.start != last.end:
                break
            last = span
        return Span(first.cell, first.start, last.end)

    def substitute(self, pattern: re.Pattern[str], fill: Callable[[re.Match[str]], Text | str]) -> Text:
        """`re.sub`. A plain string that `fill` returns counts as typed where the match was."""

        def parts() -> Iterable[Text]:
            position = 0
            for match in pattern.finditer(self.value):
                yield self.cut(position, match.start())
                filling = fill(match)
                yield filling if isinstance(filling, Text) else Text.made(filling, self.span(*match.span()))
                position = match.end()
            yield self.cut(position, len(self))

        return Text.join(parts())
