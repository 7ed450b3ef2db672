"""Python's ways of filling in a string, done on `Text` so that positions survive."""

from __future__ import annotations

import re
import string
import textwrap
from collections.abc import Callable, Mapping, Sequence
from itertools import count

from kernellab.notebook.finding.text import Text, Unknown

_BRACE_FIELD = re.compile(r"\{\{|\}\}|\{(?P<field>[^{}:]*)(?::(?P<spec>[^{}]*))?\}|[{}]")
_PERCENT_FIELD = re.compile(r"%(?:\((?P<key>\w+)\))?(?P<spec>[^a-zA-Z%]*.?)")
_SHORT_SPEC = re.compile(r"[-+#]?\d{0,2}(?:\.\d{1,2})?[a-zA-Z]?")  # a wide field could fill the memory


def fill_braces(template: Text, lookup: Callable[[str], object]) -> Text:
    """An f-string, or `str.format`."""

    def fill(match: re.Match[str]) -> Text | str:
        if match[0] in ("{{", "}}"):
            return match[0][0]
        if match["field"] is None:
            raise Unknown("a string with a lone brace")
        return _spell(lookup(match["field"]), match["spec"] or "", format)

    return template.substitute(_BRACE_FIELD, fill)


def fill_format(template: Text, args: Sequence[object], keywords: Mapping[str, object]) -> Text:
    positions = count()

    def lookup(field: str) -> object:
        if field and not field.isdigit():
            return keywords[field]
        return args[int(field) if field else next(positions)]

    return fill_braces(template, lookup)


def fill_percents(template: Text, values: object) -> Text:
    remaining = list(values) if isinstance(values, tuple) else [values]

    def fill(match: re.Match[str]) -> Text | str:
        if match[0] == "%%":
            return "%"
        value = values[match["key"]] if match["key"] and isinstance(values, dict) else remaining.pop(0)
        spec = "" if match["spec"] == "s" else match["spec"]
        return _spell(value, spec, lambda value, spec: f"%{spec or 's'}" % value)

    return template.substitute(_PERCENT_FIELD, fill)


def fill_dollars(template: Text, values: Mapping[str, object], *, safe: bool) -> Text:
    """`string.Template`."""

    def fill(match: re.Match[str]) -> Text | str:
        name = match["named"] or match["braced"]
        if match["escaped"]:
            return "$"
        return match[0] if safe and name not in values else _spell(values[name], "", format)

    return template.substitute(string.Template.pattern, fill)


def replace(text: Text, old: Text, new: Text) -> Text:
    return text.substitute(re.compile(re.escape(old.value)), lambda _: new)


def strip(text: Text, method: str) -> Text:
    kept: str = getattr(text.value, method)()
    start = text.value.find(kept)
    return text.cut(start, start + len(kept))


def dedent(text: Text) -> Text:
    lines = zip(text.value.split("\n"), textwrap.dedent(text.value).split("\n"), strict=True)
    margin = next((len(before) - len(after) for before, after in lines if after), 0)
    return text.substitute(re.compile(rf"(?m)^[ \t]+$|^[ \t]{{{margin}}}"), lambda _: "")


def _spell(value: object, spec: str, formatter: Callable[[object, str], str]) -> Text | str:
    if isinstance(value, Text) and not spec:
        return value
    if isinstance(value, int | float) and _SHORT_SPEC.fullmatch(spec):
        return formatter(value, spec)
    raise Unknown("a formatted field")
