"""The declarations of a file, found by their brackets.

A grammar loses its footing on macros, on #if branches that each open a brace, and on half-typed code.
Brackets do not, and where a declaration starts and ends is nearly all that the lab must know.
"""

from __future__ import annotations

import itertools
import re
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from kernellab.compiler.source.tokens import (
    CLOSERS,
    OPENERS,
    Token,
    clean,
    closing,
    closing_angle,
    line_of,
    remembered,
    split_at_commas,
    tokenize,
)

TYPE_KEYS = frozenset({"struct", "class", "union", "enum"})
ATTRIBUTES = re.compile(
    r"__(attribute__|launch_bounds__|align__|declspec|maxnreg__|cluster_dims__|block_size__)"
    r"|alignas|decltype|noexcept|throw|requires|sizeof|_Pragma"
)
QUALIFIERS = re.compile(
    r"const|volatile|register|typename|struct|class|enum|__restrict(__)?|__grid_constant__"
)
BUILT_IN = re.compile(r"void|bool|char|short|int|long|float|double|signed|unsigned|auto")


@dataclass(frozen=True, eq=False)
class Declaration:
    tokens: Sequence[Token]
    scope: tuple[str, ...]  # named namespaces
    conditional: bool  # begins inside an #if
    template: Sequence[Token] | None  # between the angles of `template <...>`
    head: Sequence[Token]  # after `template <...>` and before the body, with only the brackets of groups
    parameters: Sequence[Token] | None  # of a function
    body: Sequence[Token] | None  # between the braces

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(token.text for token in self.tokens)

    @cached_property
    def specifiers(self) -> frozenset[str]:
        return frozenset(token.text for token in self.head)

    @property
    def is_type(self) -> bool:
        return self.parameters is None and self.body is not None and not self.specifiers.isdisjoint(TYPE_KEYS)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What it declares."""
        if "operator" in self.specifiers:
            return ("operator",)
        if self.parameters is not None:
            return (self.head[_function_name(self.head) or 0].text,)
        names = list(_declarators(self.head))
        if self.is_type and self.body is not None:
            after = (self.body[-1] if self.body else self.head[-1]).start
            names += [token.text for token in self.tokens if token.start > after and token.kind == "word"]
            if "enum" in self.specifiers:
                names += [part[0].text for part in split_at_commas(self.body) if part]
        elif "typedef" in self.specifiers:  # of a function pointer
            texts = [token.text for token in self.tokens]
            names += [texts[at + 2] for at in range(len(texts) - 2) if texts[at : at + 2] == ["(", "*"]]
        return tuple(names)

    @property
    def qualified_name(self) -> str:
        return "::".join((*self.scope, *self.names[:1]))

    @cached_property
    def members(self) -> tuple[Declaration, ...]:
        return tuple(_declarations(self.body or (), set())) if self.is_type else ()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        parts = [
            part for part in split_at_commas(self.parameters or ()) if [t.text for t in part] != ["void"]
        ]
        return tuple(_parameter_name(part) or f"arg{number}" for number, part in enumerate(parts))

    @property
    def template_names(self) -> tuple[str, ...]:
        return template_names(self.template or ())


@dataclass(frozen=True)
class DeclaredKernel:
    name: str
    line: int
    parameters: tuple[str, ...]
    template_parameters: tuple[str, ...] | None  # None unless it is a template


def declared_kernels(code: str) -> tuple[DeclaredKernel, ...]:
    """The kernels that `code` spells out, found without compiling it."""
    code = clean(code)
    return tuple(
        DeclaredKernel(
            kernel.qualified_name,
            line_of(code, kernel.start),
            kernel.parameter_names,
            kernel.template_names if kernel.template else None,
        )
        for kernel in kernels_in(code)
        if kernel.template is None or kernel.template  # not a specialisation
    )


def declarations_around(code: str, lines: Collection[int]) -> set[int]:
    """These lines, and all the others of the declarations that they lie in."""
    starts = list(itertools.accumulate(len(line) + 1 for line in code.split("\n")))
    spans = (range(bisect(starts, d.start) + 1, bisect(starts, d.end - 1) + 2) for d in outline(code))
    return set(lines).union(*(span for span in spans if any(line in lines for line in span)))


@remembered(4 << 20)
def kernels_in(text: str) -> list[Declaration]:
    if "__global__" not in text:
        return []
    functions = (d for d in outline(text) if d.parameters is not None and d.body is not None)
    return [function for function in functions if "__global__" in function.specifiers]


@remembered(4 << 20)
def outline(text: str) -> tuple[Declaration, ...]:
    """The declarations at file and namespace scope."""
    return tuple(_declarations(*_code(tokenize(text))))


def template_names(tokens: Sequence[Token]) -> tuple[str, ...]:
    names = []
    for part in split_at_commas(tokens):
        declared = [token.text for token in _before_default(part) if token.kind == "word"]
        names.append(declared[-1] if len(declared) > 1 else "")
    return tuple(names)


def _code(tokens: Sequence[Token]) -> tuple[list[Token], set[int]]:
    """The tokens that make balanced code, and the offsets of those inside an #if.

    `#if 0` is left out, as is every branch after one that leaves a bracket open.
    """
    code: list[Token] = []
    conditional = set()
    branches: list[tuple[int, bool]] = []  # for each open #if: the depth at its start, and whether to skip
    depth, skipping = 0, False
    for token in tokens:
        if token.kind == "directive":
            keyword, *condition = re.findall(r"\w+|\S", token.text)[1:3] or [""]
            if keyword.startswith("if"):
                branches.append((depth, keyword == "if" and condition == ["0"]))
            elif keyword.startswith("el") and branches:
                branches[-1] = (branches[-1][0], depth != branches[-1][0])
            elif keyword == "endif" and branches:
                branches.pop()
            skipping = any(skip for _, skip in branches)
        elif not skipping:
            depth += (token.text in OPENERS) - (token.text in CLOSERS)
            code.append(token)
            if branches:
                conditional.add(token.start)
    return code, conditional


def _declarations(tokens: Sequence[Token], conditional: set[int]) -> Iterator[Declaration]:
    scopes: list[list[str]] = []
    at = 0
    while at < len(tokens):
        ahead = [token.text for token in tokens[at : at + 12]]
        opening = ahead[: ahead.index("{")] if "{" in ahead else []
        if ahead[0] in ("}", ";", ":", "public", "private", "protected"):
            del scopes[len(scopes) - (ahead[0] == "}") :]
            at += 1
        elif opening in (["extern", '"C"'], ["extern", '"C++"']):
            scopes.append([])
            at += 3
        elif ";" not in opening and "namespace" in opening[: 1 + (ahead[0] == "inline")]:
            scopes.append([name for name in opening if name not in ("inline", "namespace", "::")])
            at += len(opening) + 1
        else:
            scope = tuple(name for names in scopes for name in names)
            declaration = _declaration(tokens, at, scope, tokens[at].start in conditional)
            at += len(declaration.tokens)
            yield declaration


def _declaration(
    tokens: Sequence[Token], start: int, scope: tuple[str, ...], conditional: bool
) -> Declaration:
    head: list[Token] = []
    groups: dict[int, Sequence[Token]] = {}  # by the place of the bracket in `head`
    template = body = None
    at = start
    while at < len(tokens):
        token, previous = tokens[at], head[-1].text if head else ""
        if token.text == ";" or (token.text == "}" and at > start):
            at += token.text == ";"
            break
        is_angle = token.text == "<" and previous != "operator"
        end = (closing_angle if is_angle else closing)(tokens, at) if token.text not in CLOSERS else at
        inside, at = tokens[at + 1 : end], end + 1
        following = tokens[at] if at < len(tokens) else token
        if is_angle and previous == "template":
            template = inside
            head.pop()
        elif token.text == "{" and _function_name(head) is not None:
            body = inside
            if following.text not in (",", "{"):  # else it was a member's initialiser
                break
        elif token.text == "{" and body is None and "=" not in (t.text for t in head):
            body = inside
        elif body is None:
            groups[len(head)] = inside
            head.append(token)
            if len(head) == 2 and token.text == "(" and previous.isupper() and following.kind == "word":
                break  # a macro that needs no semicolon
    name = _function_name(head)
    parameters = (
        None if name is None else next(groups[n] for n in range(name, len(head)) if head[n].text == "(")
    )
    return Declaration(tokens[start:at], scope, conditional, template, head, parameters, body)


def _function_name(head: Sequence[Token]) -> int | None:
    """Where in `head` a function's name is: before the last brackets that are not an attribute's."""
    texts = [token.text for token in head]
    if "operator" in texts and "(" in texts[texts.index("operator") :]:
        return texts.index("operator")
    name = None
    for at, text in enumerate(texts):
        if text == "=" or (text in (":", "->") and name is not None):
            break
        before = at - 1 - (at > 1 and texts[at - 1] == "<")
        if text == "(" and at and head[before].kind == "word" and not ATTRIBUTES.fullmatch(texts[before]):
            name = None if BUILT_IN.fullmatch(texts[before]) else before
    if name is None or "typedef" in texts or (name and texts[name - 1] in TYPE_KEYS):  # struct ALIGN(8) S
        return None
    return name


def _declarators(head: Sequence[Token]) -> Iterator[str]:
    if [token.text for token in head[:2]] == ["using", "namespace"]:
        return
    name, in_value = "", False
    for token in head:
        if token.text == ",":
            yield from filter(None, [name])
            name, in_value = "", False
        elif token.text in ("=", ":"):
            in_value = True
        elif token.kind == "word" and not in_value:
            is_keyword = token.text in (*TYPE_KEYS, "final") or ATTRIBUTES.fullmatch(token.text)
            name = name if is_keyword else token.text
    yield from filter(None, [name])


def _before_default(tokens: Sequence[Token]) -> list[Token]:
    """A parameter up to its default value, without what is in square or angle brackets."""
    kept, at = [], 0
    while at < len(tokens) and tokens[at].text != "=":
        kept.append(tokens[at])
        skip = {"<": closing_angle, "[": closing}.get(tokens[at].text)
        at = (skip(tokens, at) if skip else at) + 1
    return kept


def _parameter_name(tokens: Sequence[Token]) -> str | None:
    texts = [token.text for token in _before_default(tokens)]
    texts = texts[: texts.index(")")] if ")" in texts else texts  # as in `float (*f)(float)`
    texts = [t for t in texts if (t.isidentifier() or t == "::") and not QUALIFIERS.fullmatch(t)]
    return texts[-1] if len(texts) > 1 and texts[-2] != "::" and not BUILT_IN.fullmatch(texts[-1]) else None
