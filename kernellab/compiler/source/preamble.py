"""The toolkit headers that a program could as well include first, where they can be precompiled."""

from collections.abc import Callable, Iterator

from kernellab.compiler.request import MAIN
from kernellab.compiler.source.defines import CONFIGURES
from kernellab.compiler.source.program import Program
from kernellab.compiler.source.tokens import Directive, directives, tokenize


def leading_lines(
    program: Program, is_left_out: Callable[[str], bool], exists: Callable[[str], object]
) -> list[str]:
    """The toolkit's #includes and the #defines that configure them, up to anything else that might."""
    lines = []
    for directive, path, is_certain in _in_reading_order(program, MAIN, set()):
        if directive.keyword in ("define", "undef") and CONFIGURES.fullmatch(directive.subject):
            if directive.keyword == "undef" or not is_certain:
                break
            lines.append(f"#define {directive.argument}")
        elif _reaches_into_headers(directive):
            break
        elif path and is_certain and not is_left_out(path):
            if not exists(path):
                break
            lines.append(f"#include <{path}>")
    return lines


def _in_reading_order(program: Program, file: str, seen: set[str]) -> Iterator[tuple[Directive, str, bool]]:
    """Each directive before the user's first code, the toolkit header it names, and if it is surely read."""
    text = program.files[file]
    targets = {directive: (path, header) for directive, path, header in program.includes(file)}
    found = directives(text)
    if file == MAIN:
        tokens = tokenize(text) if targets else ()
        first_code = next((token.start for token in tokens if token.kind != "directive"), len(text))
        found = tuple(directive for directive in found if directive.start < first_code)
    elif _has_guard(found):
        found = found[2:-1]
    depth = 0
    for directive in found:
        depth += directive.keyword.startswith("if") - (directive.keyword == "endif")
        path, header = targets.get(directive, ("", None))
        if header is None:
            yield directive, path, not depth
        elif header not in seen:
            seen.add(header)
            for inner, path, is_certain in _in_reading_order(program, header, seen):
                yield inner, path, is_certain and not depth


def _reaches_into_headers(directive: Directive) -> bool:
    if directive.keyword == "pragma":
        return directive.argument.startswith("pack")
    return directive.keyword == "define" and directive.subject.islower()  # such as `assert` or `float`


def _has_guard(found: tuple[Directive, ...]) -> bool:
    keywords = [directive.keyword for directive in found[:2] + found[-1:]]
    return keywords == ["ifndef", "define", "endif"] and found[0].subject == found[1].subject
