"""What a request's source says about a name, found without compiling it."""

import difflib

from kernellab.compiler.includes import headers_of
from kernellab.compiler.request import Request
from kernellab.compiler.source.defines import CONFIGURES, values_of
from kernellab.compiler.source.outline import outline
from kernellab.compiler.source.tokens import clean, directives, tokenize, words

_BEFORE_A_VALUE = frozenset({"return", "else", "case", "do", "sizeof", "const", "new", "and", "or", "not"})


def identifiers(request: Request) -> frozenset[str]:
    """Every name that the code, its headers or its name expressions use."""
    return frozenset().union(*map(words, (*_texts(request), *request.name_expressions)))


def unused_defines(request: Request) -> dict[str, str]:
    """A complaint for each define that nothing names, and that is therefore probably misspelt."""
    named = identifiers(request) if request.defines else frozenset()
    named = named.union(*(words(value) for _, value in request.defines))
    complaints = {}
    for name, _ in request.defines:
        if name not in named and not CONFIGURES.fullmatch(name):
            spellings = {word.upper(): word for word in sorted(named, reverse=True)}
            near = difflib.get_close_matches(name.upper(), spellings, 1)
            hint = f" Did you mean {spellings[near[0]]}?" if near else ""
            complaints[name] = f"{name} is defined, but nothing in the source names it.{hint}"
    return complaints


def written_value(request: Request, name: str) -> str | None:
    """The text that `name` stands for: from the request's defines, or the source's macro or constant."""
    if name in (given := dict(request.defines)):
        return given[name]
    texts = _texts(request)
    values = values_of(dict(enumerate(texts)), name, "")[1]
    return next(
        (texts[file][edit.start : edit.end] for file, edits in values.items() for edit in edits), None
    )


def mentions(request: Request, name: str) -> bool:
    """Whether defining `name` could mean something. For a variable, parameter or member it cannot."""
    if name in words(" ".join((*request.name_expressions, *dict(request.defines).values()))):
        return True
    texts = [text for text in _texts(request) if name in words(text)]
    if written_value(request, name) is not None:  # but is it ever read?
        uses = sum(token.text == name for text in texts for token in tokenize(text))
        uses += sum(name in words(d.argument) for text in texts for d in directives(text))
        own = values_of(dict(enumerate(texts)), name, "")[1].values()
        return uses > sum(map(len, own)) or bool(CONFIGURES.fullmatch(name))
    if any(name in declaration.template_names for text in texts for declaration in outline(text)):
        return True
    used = any(name in words(directive.argument) for text in texts for directive in directives(text))
    for tokens in map(tokenize, texts):
        for at in (at for at in range(len(tokens) - 1) if tokens[at].text == name):
            before, after = tokens[at - 1], tokens[at + 1]
            if before.kind == "word" and before.text not in _BEFORE_A_VALUE and after.text in "=,;)[{(":
                return False
            used |= before.text not in (".", "->")
    return used


def _texts(request: Request) -> list[str]:
    return [clean(request.code), *(header.text for header in headers_of(request))]
