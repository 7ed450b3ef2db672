"""Takes the string literals out of a cell, which leaves Python that is easy to mend and parse."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

from IPython.core.inputtransformer2 import leading_indent

from kernellab.notebook.finding.text import Text

# A string that is still being typed ends with its line, or with the cell if it is triple-quoted.
_STRING_OR_COMMENT = re.compile(
    r"""
    \#[^\n]*
    | (?P<prefix>\b[rbfu]{1,2})?
      (?: (?P<triple>'''|\"\"\") (?P<long>(?:\\.|.)*?) (?:(?P=triple)|\Z)
        | (?P<single>['"]) (?P<short>(?:\\.|[^\n])*?) (?:(?P=single)|(?=\n)|\Z) )
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_ESCAPE = re.compile(
    r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|N\{[ -z]+\})"""
)
# IPython 9 empties the lines of a cell that hold only spaces, even inside a string.
_EMPTIES_BLANK_LINES = leading_indent(["x\n", " \n"])[1] == "\n"
_BLANK_LINE = re.compile(r"(?<=\n)[ \t]+(?=\n)")


@dataclass(frozen=True)
class Literal:
    text: Text  # with its escapes worked out
    is_template: bool  # an f-string


def take_literals(cell: str, python: str) -> tuple[str, list[Literal]]:
    """The code without comments and with `"7,"` for the eighth literal, and the literals.

    The comma keeps the numbers apart when Python joins neighbouring strings.
    """
    literals: list[Literal] = []

    def take(match: re.Match[str]) -> str:
        if match[0].startswith("#"):
            return ""
        body = "long" if match["triple"] else "short"
        prefix = (match["prefix"] or "").lower()
        text = Text.typed(match[body], cell, match.start(body))
        if _EMPTIES_BLANK_LINES:
            text = text.substitute(_BLANK_LINE, lambda _: "")
        if "r" not in prefix:
            text = text.substitute(_ESCAPE, _unescape)
        literals.append(Literal(text, "f" in prefix))
        return f'{"b" if "b" in prefix else ""}"{len(literals) - 1},"'

    return _STRING_OR_COMMENT.sub(take, python), literals


def literal_numbers(placeholder: str) -> list[int]:
    return [int(number) for number in placeholder.split(",")[:-1]]


def _unescape(match: re.Match[str]) -> str:
    return codecs.decode(match[0], "unicode_escape", "replace")
