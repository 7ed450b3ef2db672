"""`defines`: a value replaces the source's own where it has one, and becomes a macro where it has none."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from kernellab.compiler.source.outline import Declaration, outline, template_names
from kernellab.compiler.source.tokens import (
    CLOSERS,
    Directive,
    Edit,
    Token,
    apply,
    closing,
    closing_angle,
    directives,
    replacing,
    tokenize,
    tokenize_directive,
    words,
)

File = TypeVar("File")
# Macros that configure the toolkit's headers, and so must come before them.
CONFIGURES = re.compile(r"NDEBUG|(_|CUB_|THRUST_|CCCL_|LIBCUDACXX_|CUDA_|CUDART_|CUPY_|QUALIFIERS).*")
REAL = r"(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+"


class Defined(NamedTuple):
    files: dict[str, str]
    macros: dict[str, str]  # the defines that are still to be made
    edits: dict[str, list[Edit]]


def put_in(files: Mapping[str, str], defines: Mapping[str, str], expressions: Iterable[str]) -> Defined:
    edits: dict[str, list[Edit]] = {file: [] for file in files}
    macros = dict(defines)
    texts = (*files.values(), *expressions, *defines.values())
    for name, value in defines.items():
        if value == "false" and _is_only_a_switch(texts, name):
            is_settled, found = True, {file: _undefined(text, name) for file, text in files.items()}
        else:
            is_settled, found = values_of(files, name, value)
        for file, changes in found.items():
            edits[file] += changes
        if is_settled:
            del macros[name]
    return Defined({file: apply(text, edits[file]) for file, text in files.items()}, macros, edits)


def values_of(files: Mapping[File, str], name: str, value: str) -> tuple[bool, dict[File, list[Edit]]]:
    """Whether replacing the source's own values of `name` is enough to define it, and those replacements."""
    using = {file: text for file, text in files.items() if name in words(text)}
    for find in (_macro_values, _file_constants, _local_constants):
        found = {file: list(find(text, name, value)) for file, text in using.items()}
        if any(found.values()):
            return find is not _macro_values or any(_surely_defines(t, name) for t in using.values()), found
    return False, {}


def shadowed_spans(text: str, names: frozenset[str]) -> Iterator[tuple[int, int, frozenset[str]]]:
    """Where a macro of one of these names must not reach: templates with such a parameter, and `a.name`."""
    if not names & words(text):
        return
    templates = [span for declaration in outline(text) for span in _shadowed_in(declaration, names)]
    yield from templates
    for before, token in itertools.pairwise(tokenize(text)):
        if token.text in names and before.text in (".", "->", "::"):
            inside = (own for start, end, own in templates if start <= token.start < end)
            if not any(token.text in own for own in inside):
                yield token.start, token.end, frozenset([token.text])


def _shadowed_in(
    declaration: Declaration, names: frozenset[str]
) -> Iterator[tuple[int, int, frozenset[str]]]:
    tokens = declaration.tokens
    own = frozenset(declaration.template_names) & names
    if not declaration.is_type:  # the member of a template, defined outside it, has two lists
        for at in (at for at, token in enumerate(tokens[:-1]) if token.text == "template"):
            own |= names.intersection(template_names(tokens[at + 2 : closing_angle(tokens, at + 1)]))
    if own:
        yield declaration.start, declaration.end, own
    for member in declaration.members:
        yield from _shadowed_in(member, names - own)


def _macro_values(text: str, name: str, value: str) -> Iterator[Edit]:
    for directive in _definitions(text, name):
        _, macro, *body = tokenize_directive(text, directive)
        if not body:
            yield Edit(macro.end, macro.end, f" {value}")
        elif body[0].start > macro.end:  # else it takes arguments
            new = _typed_like(text[body[0].start : body[-1].end], value)
            enclosed = body[0].text == "(" and closing(body, 0) == len(body) - 1
            # `(4 * 8)` was one operand, and its replacement must be too.
            new = f"({new})" if enclosed and not re.fullmatch(r"[\w.]*", new) else new
            yield replacing(text, body[0].start, body[-1].end, new, " \\\n")


def _definitions(text: str, name: str) -> list[Directive]:
    return [d for d in directives(text) if d.keyword == "define" and d.subject == name]


def _undefined(text: str, name: str) -> list[Edit]:
    return [replacing(text, d.start, d.end, f"#undef {name}") for d in _definitions(text, name)]


def _is_only_a_switch(texts: Sequence[str], name: str) -> bool:
    """Whether nothing needs the value of `name`. Defining it as false would then only turn it on."""
    for text in (text for text in texts if name in words(text)):
        others = (d for d in directives(text) if d.subject != name or "def" not in d.keyword)
        if any(token.text == name for token in tokenize(text)) or any(
            name in words(re.sub(rf"\bdefined\W*{re.escape(name)}\b", "", d.argument)) for d in others
        ):
            return False
    return True


def _typed_like(old: str, value: str) -> str:
    """A number takes the type of the literal that it replaces, or `1 / SCALE` would become 0."""
    old = old.strip("()+- ")
    if (real := re.fullmatch(rf"(?:{REAL})([fF]?)", old)) and re.fullmatch(
        rf"-?(?:{REAL}|0|[1-9]\d*)", value
    ):
        return (f"{value}.0" if value.lstrip("-").isdigit() else value) + real[1]
    whole = re.fullmatch(r"(?:0[xX][\da-fA-F]+|\d+)([uUlL]+)", old)
    return value + whole[1] if whole and value.isdigit() else value


def _surely_defines(text: str, name: str) -> bool:
    """Whether a #define of `name` is outside every #if, but for those that only supply a default."""
    found = directives(text)
    defaults: list[bool] = []
    for directive, following in zip(found, found[1:] + found[:1], strict=True):
        if directive.keyword.startswith("if"):
            missing = re.fullmatch(r"ifndef (\w+)|if ! ?defined\W*(\w+)\W*", " ".join(directive[:2]))
            defaults.append(
                missing is not None and missing[missing.lastindex or 0] == following.subject == name
            )
        elif directive.keyword.startswith("el"):
            defaults[-1:] = [False]
        elif directive.keyword == "endif":
            del defaults[-1:]
        elif directive.keyword == "define" and directive.subject == name and all(defaults):
            return True
    return False


def _file_constants(text: str, name: str, value: str) -> Iterator[Edit]:
    for declaration in outline(text):
        if name not in declaration.names or declaration.parameters is not None or declaration.template:
            continue
        tokens = declaration.tokens
        at = next(at for at, token in enumerate(tokens) if token.text == name)
        if tokens[0].text == "typedef" and declaration.body is None and at == len(tokens) - 2 > 1:
            yield replacing(text, tokens[1].start, tokens[at - 1].end, value)
        elif declaration.specifiers & {"const", "constexpr", "using", "enum"} and (old := _value(tokens, at)):
            yield _constant(text, declaration.specifiers, old, value)


def _local_constants(text: str, name: str, value: str) -> Iterator[Edit]:
    """Inside functions and classes, only what is plainly a constant: not `const int n = threadIdx.x`."""
    for declaration in outline(text):
        tokens = declaration.body or ()
        for at in (at for at, token in enumerate(tokens) if token.text == name):
            start = next((n for n in range(at, 0, -1) if tokens[n - 1].text in (";", "{", "}")), 0)
            before = [token.text for token in tokens[start:at]]
            if (
                not (old := _value(tokens, at))
                or before.count("(") > before.count(")")
                or "template" in before
            ):
                continue
            plain = all(t.kind != "word" or t.text.isupper() or t.text in ("true", "false") for t in old)
            if "constexpr" in before[:3] or ("const" in before[:3] and plain):
                yield _constant(text, before, old, value)


def _constant(text: str, specifiers: Collection[str], old: Sequence[Token], value: str) -> Edit:
    if "auto" in specifiers:
        value = _typed_like(text[old[0].start : old[-1].end], value)
    elif "int" in specifiers and re.fullmatch(rf"-?(?:{REAL})", value) and float(value) % 1:
        value = f"int{{{value}}}"  # NVRTC then says that the fraction is dropped
    return replacing(text, old[0].start, old[-1].end, value)


def _value(tokens: Sequence[Token], name: int) -> Sequence[Token]:
    """The initialiser of the name at this place, in `N = 1` or `N{1}`."""
    mark = tokens[name + 1].text if name + 2 < len(tokens) else ""
    if mark == "{":
        return tokens[name + 2 : closing(tokens, name + 1)]
    end = name + 2
    while mark == "=" and end < len(tokens) and tokens[end].text not in (",", ";", *CLOSERS):
        is_call = tokens[end].text == "<" and tokens[end - 1].kind == "word"
        after = closing_angle(tokens, end) if is_call else end
        # In `A = B < 2, C = D > 1` the angles are comparisons.
        end = (end if any(t.text == "=" for t in tokens[end:after]) else max(after, closing(tokens, end))) + 1
    return tokens[name + 2 : end]
