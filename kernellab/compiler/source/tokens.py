"""C++ as tokens and directives, and edits that keep every line where it was."""

import bisect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import NamedTuple, TypeVar

# Each pattern also matches its unfinished form, so half-typed text costs one pass like any other.
COMMENT = r"//(?:\\\n|[^\n])*+|/\*(?s:.*?)(?:\*/|\Z)"
QUOTED = r""""(?:\\[\s\S]|[^"\\\n])*+"?|'(?:\\[\s\S]|[^'\\\n])*+'?"""
RAW_STRING = r'(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)'
DIRECTIVE = rf'\#(?:\\\n|{COMMENT}|"(?:\\.|[^"\\\n])*+"|[^\n])*+'
NUMBER = r"\.?\d(?:[eEpP][+-]|'\w|[\w.])*+"
WORD = r"[^\W\d]\w*+"
_NUMBERS = rf"{NUMBER}(?:(?:\s*+,\s*+-?{NUMBER}){{16,}}+)?"  # a long table is one token
_CODE = rf"(?P<literal>{RAW_STRING}|{QUOTED}|{_NUMBERS})|(?P<word>{WORD})|(?P<mark>::|->|<<<|[=!<]=|\S)"
_TOKEN = re.compile(rf"{COMMENT}|(?P<directive>{DIRECTIVE})|{_CODE}")
_TOKEN_IN_DIRECTIVE = re.compile(rf"{COMMENT}|\\\n|{_CODE}")
_DIRECTIVES = re.compile(rf"{COMMENT}|{RAW_STRING}|\d'\w|{QUOTED}|(?P<directive>{DIRECTIVE})")
_WORDS = re.compile(rf"{COMMENT}|{RAW_STRING}|{QUOTED}|{_NUMBERS}|\#\s*include\s*<.*?>|(?P<word>{WORD})")
_KEYWORD = re.compile(r"\#\s*(\w*)")
_COMMENTS = re.compile(rf"({QUOTED})|{COMMENT}|\\\n")

T = TypeVar("T")
OPENERS, CLOSERS = frozenset("([{"), frozenset(")]}")


class Token(NamedTuple):
    kind: str  # "word", "literal", "mark" or "directive"
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Directive(NamedTuple):
    keyword: str
    argument: str  # without comments
    start: int
    end: int

    @property
    def subject(self) -> str:
        """The macro that a #define, #undef or #ifdef names."""
        return found[0] if (found := re.match(WORD, self.argument)) else ""


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def remembered(budget: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """Cache a function of a text, bounded by the characters in the texts: their number says nothing."""

    def decorate(function: Callable[[str], T]) -> Callable[[str], T]:
        results: dict[str, T] = {}
        spent = 0

        @wraps(function)
        def get(text: str) -> T:
            nonlocal spent
            if (result := results.get(text)) is None:
                if spent > budget:
                    results.clear()
                    spent = 0
                result = results[text] = function(text)
                spent += len(text) + 100
            return result

        return get

    return decorate


def clean(text: str) -> str:
    """Without a byte-order mark, and with plain line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@remembered(4 << 20)
def tokenize(text: str) -> tuple[Token, ...]:
    return tuple(Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text) if m.lastgroup)


def tokenize_directive(text: str, directive: Directive) -> list[Token]:
    """The tokens after its `#`."""
    found = _TOKEN_IN_DIRECTIVE.finditer(text, directive.start + 1, directive.end)
    return [Token(m.lastgroup, m[0], m.start()) for m in found if m.lastgroup]


@remembered(64 << 20)
def directives(text: str) -> tuple[Directive, ...]:
    found = []
    for match in _DIRECTIVES.finditer(text) if "#" in text else ():
        if match["directive"]:
            _, keyword, argument = _KEYWORD.split(_COMMENTS.sub(lambda m: m[1] or " ", match[0]), maxsplit=1)
            found.append(Directive(keyword, argument.strip(), *match.span()))
    return tuple(found)


def directives_between(text: str, start: int, end: int) -> Sequence[Directive]:
    found = directives(text)
    first, last = (bisect.bisect(found, offset, key=lambda d: d.start) for offset in (start, end - 1))
    return found[first:last]


@remembered(64 << 20)
def words(text: str) -> frozenset[str]:
    """The identifiers and keywords, outside comments and strings."""
    return frozenset(word for _, word in _WORDS.findall(text) if word)


def closing(tokens: Sequence[Token], index: int) -> int:
    """Where the bracket at `index` closes: at the last token, if it never does."""
    depth = 0
    for at in range(index, len(tokens)):
        depth += (tokens[at].text in OPENERS) - (tokens[at].text in CLOSERS)
        if not depth:
            return at
    return len(tokens) - 1


def closing_angle(tokens: Sequence[Token], index: int) -> int:
    """Where the `<` at `index` closes: at `index` itself, if it is a comparison."""
    depth, at = 0, index
    while at < min(len(tokens), index + 2000) and tokens[at].text not in (";", "{", *CLOSERS):
        depth += (tokens[at].text == "<") - (tokens[at].text == ">")
        if not depth:
            return at
        at = closing(tokens, at) + 1
    return index


def split_at_commas(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    parts, start, at = [], 0, 0
    while at < len(tokens):
        if tokens[at].text == ",":
            parts.append(tokens[start:at])
            start = at + 1
        at = (closing_angle if tokens[at].text == "<" else closing)(tokens, at) + 1
    return [*parts, tokens[start:]] if tokens else []


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def replacing(text: str, start: int, end: int, new: str, newline: str = "\n") -> Edit:
    """An edit that leaves later lines where they were."""
    return Edit(start, end, new + newline * text.count("\n", start, end))


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Of edits that overlap, the first in the text wins."""
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join([*pieces, text[done:]])
