"""The pieces that every HTML view is made of. Whatever is not `Markup` is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from markupsafe import Markup, escape


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. `class_` gives `class`, `data_line` gives `data-line`, and `None` leaves one out."""
    spelled = Markup().join(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
        if value is not None
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, spelled, Markup().join(map(escape, children)))


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", head), tag("tbody", *body))


def highlight(source: str) -> list[Markup]:
    """CUDA source as coloured HTML, one item a line."""
    import pygments
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    coloured = pygments.highlight(
        source, get_lexer_by_name("cuda", stripnl=False), HtmlFormatter(nowrap=True)
    )
    return [Markup(line) for line in coloured.removesuffix("\n").split("\n")]


@cache
def _stylesheet(name: str) -> Markup:
    return Markup(" ".join(files(__package__).joinpath(f"{name}.css").read_text("utf-8").split()))


def frame(*children: object, styles: Sequence[str] = ()) -> Markup:
    """A whole view. It carries `base.css` and the named sheets, so a saved notebook needs nothing else."""
    sheets = tag("style", *map(_stylesheet, ("base", *styles)))
    # The two "ignore" classes keep MathJax away from dollar signs in the user's text.
    return tag("div", sheets, *children, class_="kl tex2jax_ignore mathjax_ignore")


@dataclass(frozen=True)
class View:
    """Static output: HTML in a notebook, and plain text in a terminal."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return str(self.html)
