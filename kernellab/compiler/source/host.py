"""Which declarations are host code, and how they are set aside without moving a line or a column."""

import re
from collections import defaultdict
from functools import cached_property

from kernellab.compiler.source.allowances import Place
from kernellab.compiler.source.library import is_host_header
from kernellab.compiler.source.outline import Declaration, outline
from kernellab.compiler.source.program import Program
from kernellab.compiler.source.tokens import (
    Edit,
    apply,
    directives,
    directives_between,
    tokenize_directive,
    words,
)

DEVICE_MARKS = frozenset({"__global__", "__device__", "__constant__", "__shared__", "__managed__"})
# NVRTC accepts no function that uses one of these.
_SURELY_HOST = frozenset({"<<<", "cudaMemcpy", "cudaMallocManaged", "cout", "PYBIND11_MODULE", "TORCH_CHECK"})
_HOST_WORD = re.compile(
    r"<<<|main|__host__|(cuda|cublas|cufft)[A-Z]\w+|torch|at|thrust|vector|string|c(out|err)|ostream|FILE|"
    r"s?rand|exit|fprintf|puts|fopen|calloc|gettimeofday|chrono"
)
# A kernel whose `__global__` is misspelt must get an error, and not be set aside.
_MISSPELT_MARK = re.compile(r"_*(global|device|constant)_*")
_THREAD_WORDS = frozenset({"threadIdx", "blockIdx", "__syncthreads"})


class HostCode:
    """Device code is whatever is marked as such, and all that it names. The rest is host code."""

    def __init__(self, program: Program) -> None:
        files, request = program.files, program.request
        roots = words(" ".join((*request.name_expressions, *(value for _, value in request.defines))))
        self._files = {file: files[file] for file in program.own_files}
        self._roots = roots
        self._declarations = {(file, d.start): d for file, text in self._files.items() for d in outline(text)}
        self._macros: dict[str, set[str]] = defaultdict(set)
        for text in files.values():
            for directive in directives(text):
                if directive.keyword == "define":
                    self._macros[directive.subject] |= {t.text for t in tokenize_directive(text, directive)}
        self._marks = self._with_macros(DEVICE_MARKS)
        self._host_marks = self._with_macros(_SURELY_HOST)

    @cached_property
    def is_present(self) -> bool:
        """Whether anything shows that there is host code. Without a sign of it, every error is a slip."""
        paths = (
            d.argument[1:-1]
            for text in self._files.values()
            for d in directives(text)
            if d.keyword == "include"
        )
        return any(map(is_host_header, paths)) or any(map(self._looks_like_host, self._declarations.values()))

    def _looks_like_host(self, declaration: Declaration) -> bool:
        return not self._is_device(declaration) and any(map(_HOST_WORD.fullmatch, declaration.words))

    def _with_macros(self, marks: frozenset[str]) -> frozenset[str]:
        while more := {name for name, body in self._macros.items() if body & marks} - marks:
            marks |= more
        return marks

    def unreached(self, rejected: frozenset[Place]) -> frozenset[Place]:
        """What to set aside, given declarations that must go whether or not device code names them."""
        by_name = defaultdict(list)
        kept, pending = set(), list(self._roots)
        for place, declaration in self._declarations.items():
            if place in rejected or self._is_launcher(declaration):
                continue
            if self._is_device(declaration) or _used_without_name(declaration):
                kept.add(place)
                pending += declaration.words
            for name in declaration.names:
                by_name[name].append(place)
        seen = set()
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += self._macros.get(name, ())
                kept.update(by_name[name])
                pending += (word for place in by_name[name] for word in self._declarations[place].words)
        return rejected | (self._declarations.keys() - kept)

    def blame(self, file: str, offset: int) -> tuple[Place, Declaration] | None:
        """The declaration or method around an error, unless it is device code."""
        for declaration in outline(self._files.get(file, "")):
            if (
                declaration.start <= offset < declaration.end
                and "static_assert" not in declaration.specifiers
            ):
                methods = (
                    m for m in declaration.members if m.parameters is not None and "virtual" not in m.words
                )
                culprit = next((m for m in methods if m.start <= offset < m.end), declaration)
                is_host = not self._is_device(culprit) and self._can_go(culprit, culprit is not declaration)
                return ((file, culprit.start), culprit) if is_host else None
        return None

    def _can_go(self, declaration: Declaration, is_method: bool) -> bool:
        """If a kernel needs what goes, it fails to compile, unless an overload or a default steps in.

        nvcc lets no kernel call an unmarked function, so in a whole program that cannot happen. CuPy does.
        """
        everything = self._declarations.values()
        namesakes = sum(other.names == declaration.names for other in everything)
        if not (is_method or namesakes > 1 or _used_without_name(declaration)):
            return True
        return self._looks_like_host(declaration) or any(
            other.names == ("main",) or "<<<" in other.words for other in everything
        )

    def _is_device(self, declaration: Declaration) -> bool:
        if declaration.parameters is None:
            return not self._marks.isdisjoint(declaration.words)
        # A host function may hold a device lambda, so only what precedes a function's body counts.
        if not self._marks.isdisjoint(declaration.specifiers):
            return True
        if not self._host_marks.isdisjoint(declaration.words) or "__device__" in declaration.words:
            return False
        return bool(declaration.words & _THREAD_WORDS or _MISSPELT_MARK.fullmatch(declaration.head[0].text))

    def _is_launcher(self, declaration: Declaration) -> bool:
        is_host = declaration.names == ("main",) or "__host__" in declaration.specifiers
        uses_host = declaration.parameters is not None and not declaration.words.isdisjoint(self._host_marks)
        return (is_host or uses_host) and not self._is_device(declaration)


def _used_without_name(declaration: Declaration) -> bool:
    """Operators, specialisations, `using namespace`, assertions, macros that stand alone, and fragments."""
    if len(declaration.head) < 2 or declaration.head[1].text in ("=", "["):
        return True
    if declaration.names in ((), ("operator",), ("static_assert",)):
        return True
    if declaration.is_type:
        return declaration.template is not None and "<" in declaration.specifiers
    return len(declaration.head) == 2 and declaration.parameters is not None and declaration.body is None


def surely_has_host_code(text: str) -> bool:
    """Whether trying the text as it stands would be a waste."""
    suspects = outline(text) if "<<<" in text or words(text) & _SURELY_HOST else ()
    return any(not d.conditional and d.words & _SURELY_HOST and not _has_directive(text, d) for d in suspects)


def _has_directive(text: str, declaration: Declaration) -> bool:
    inside = directives_between(text, declaration.start, declaration.end)
    return any(directive.keyword.startswith("if") for directive in inside)


def _chosen(file: str, text: str, aside: frozenset[Place]) -> list[Declaration]:
    offsets = {offset for name, offset in aside if name == file}
    everything = (d for outer in outline(text) for d in (outer, *outer.members)) if offsets else ()
    return [declaration for declaration in everything if declaration.start in offsets]


def blank(file: str, text: str, aside: frozenset[Place]) -> str:
    """`text` with spaces for these declarations. Their directives stay: later code may need them."""
    edits = []
    for declaration in _chosen(file, text, aside):
        inside = directives_between(text, declaration.start, declaration.end)
        kept = (d for d in inside if d.keyword not in ("pragma", "include"))
        bounds = [declaration.start, *(edge for d in kept for edge in (d.start, d.end)), declaration.end]
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            edits.append(Edit(start, end, re.sub(r"[^\n]", " ", text[start:end])))
    return apply(text, edits)


def host_functions(file: str, text: str, aside: frozenset[Place]) -> tuple[str, ...]:
    """The functions that will not run: those set aside, and a `main` that NVRTC happened to accept."""
    mains = [d for d in outline(text) if d.names == ("main",)] if "main" in text else []
    functions = sorted((*_chosen(file, text, aside), *mains), key=lambda d: d.start)
    return tuple(
        dict.fromkeys(d.qualified_name for d in functions if d.parameters is not None and d.body is not None)
    )
