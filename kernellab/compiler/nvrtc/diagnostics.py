"""The compiler's messages, moved to the user's own line and column."""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache

from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface.names import demangle
from kernellab.compiler.nvrtc.log import NAME_MAP, Message
from kernellab.compiler.nvrtc.toolkit import PROGRAM, find_header
from kernellab.compiler.request import MAIN
from kernellab.compiler.source.lookalikes import lookalikes
from kernellab.compiler.source.program import LOCAL, Program
from kernellab.compiler.source.tokens import directives, line_of, tokenize
from kernellab.errors import Diagnostic, Severity

_ADVICE = {
    'open source file "curand': "cuRAND is installed apart. Run: pip install nvidia-curand",
    "(cannot|could not) open source file": (
        "Put the header beside the source, add its folder with -I, or make it a %%cuda --header cell."
    ),
    "uses too much shared data": (
        "Static shared memory ends at 48 KiB. Use smaller tiles, or `extern __shared__` with shared_mem=."
    ),
    "Unresolved extern": "It is declared but never defined. Define it here, or #include its definition.",
    "kernel launch (from|could not)": "A kernel cannot launch another here. Launch each from Python.",
    r'"cuda(Malloc|Free|Memcpy|Memset|Stream|Device|Event)\w*" is undefined': (
        "The CUDA runtime is for host code. Allocate and launch from Python."
    ),
    r'"_*(half2?|float2half\w*|half2float)" is undefined': "Add #include <cuda_fp16.h>.",
    r'"\w*bfloat16\w*" is undefined': "Add #include <cuda_bf16.h>.",
    r'"__(shfl(_up|_down|_xor)?|ballot|any|all)" is undefined': (
        "Add _sync to its name, and a mask of lanes, such as 0xffffffff, as its first argument."
    ),
}


def offset_of(text: str, line: int, byte: int) -> int:
    """NVRTC counts a column in bytes."""
    lines = text.split("\n")[:line]
    column = len(lines[-1].encode(errors="replace")[:byte].decode(errors="ignore")) if lines else 0
    return sum(len(earlier) + 1 for earlier in lines[:-1]) + column


def at_offset(severity: Severity, text: str, offset: int, message: str) -> Diagnostic:
    start = text.rfind("\n", 0, offset) + 1
    return Diagnostic(
        severity, line_of(text, offset), offset - start + 1, message, text[start:].partition("\n")[0]
    )


def _end_of_statement(text: str, offset: int) -> int:
    """NVRTC misses a semicolon at the next token. If that starts a line, the line before lacks it."""
    before = [token for token in tokenize(text) if token.end <= offset][-1:]
    macros = tuple(f"{d.subject}(" for d in directives(text) if d.keyword == "define")
    if not before or before[0].kind == "directive" or text.startswith(macros, offset):
        return offset  # the error may lie inside the macro
    return before[0].start if "\n" in text[before[0].end : offset] else offset


def _without_misread_kernels(messages: Iterable[Message]) -> Iterator[Message]:
    """If a kernel's first parameter has an unknown type, NVRTC reads a variable, and objects at length."""
    remaining = iter(messages)
    for message in remaining:
        if '"__global__" does not apply' not in message.text:
            yield message
            continue
        cascade = [message]
        while not cascade[-1].text.startswith('expected a ";"') and (following := next(remaining, None)):
            cascade.append(following)
        causes = [error for error in cascade[2:3] if error.text.endswith("is undefined")]
        yield from causes or cascade


class Translator:
    def __init__(self, program: Program, ptx: str) -> None:
        self._program = program
        self._code = program.written[MAIN]
        self._ptx = ptx
        self._lookalikes = cache(lookalikes)

    def translate(self, messages: Iterable[Message]) -> tuple[Diagnostic, ...]:
        found: dict[Diagnostic, None] = {}
        explained = set()
        for message in _without_misread_kernels(messages):
            file = self._program.file_named(message.file)
            if message.severity != "error" and message.file and file is None:
                continue  # a warning about the toolkit's code is of no use to anyone
            if (file, message.line) in explained:
                continue
            if (
                file is not None
                and message.severity == "error"
                and (named := self._name_lookalikes(file, message))
            ):
                explained.add((file, message.line))  # the line's other errors only follow from these
                found |= dict.fromkeys(named)
            else:
                found[self._translate(message, file)] = None
        return tuple(sorted(found, key=lambda diagnostic: diagnostic.severity != "error"))

    def _name_lookalikes(self, file: str, message: Message) -> list[Diagnostic]:
        text = self._program.files[file]
        start, end = offset_of(text, message.line, 0), offset_of(text, message.line, len(text) * 4)
        # A letter of another alphabet may be meant, so it is named only in the word that the error is about.
        here = offset_of(text, message.line, message.byte)
        word = re.compile(r"\w*").match(text, here)
        spans = [range(start, end)]
        if word and "unrecognized token" in message.text:  # it may come from a macro
            spans += [range(d.start, d.end) for d in directives(text) if d.subject == word[0]]
        return [
            self._place("error", file, offset, explanation)
            for offset, explanation in sorted(self._lookalikes(text).items())
            if any(offset in span for span in spans)
            and (not text[offset].isalpha() or (word and here <= offset < word.end()))
        ]

    def _translate(self, message: Message, file: str | None) -> Diagnostic:
        text = re.sub(r"\b_Z\w+", lambda symbol: demangle(symbol[0]), message.text).replace(LOCAL, "")
        text = re.sub(rf" \((no directories in search list|declared at line \d+ of {PROGRAM})\)", "", text)
        text = re.sub(r"0x([0-9a-f]+) (bytes|max)", lambda size: f"{int(size[1], 16)} {size[2]}", text)
        if advice := next((advice for sign, advice in _ADVICE.items() if re.search(sign, text)), None):
            text = f"{text.rstrip('.')}. {advice}"
        context = [(self._program.file_named(where), line, what) for where, line, what in message.context]
        own = next(((line, what) for where, line, what in context if where == MAIN), None)
        if context:
            line, what = own or (0, context[-1][2])
            text += f"\n  in the {what}" + f", at line {line}" * (file == MAIN and line > 0)

        if file == MAIN or (file is not None and not own):
            offset = offset_of(self._program.files[file], message.line, message.byte)
            rest = self._program.files[file][offset:].partition("\n")[0]
            name = re.split(r"\W", rest)[0]
            if name in self._program.macros and message.severity == "error":
                text += f" ({name} is defined as {self._program.macros[name]})"
            elif name in ("torch", "at", "c10") and "followed by" in text:
                text = "torch's own types cannot be used in kernels. Use pointers, and half for at::Half."
            elif text.startswith('expected a ";"'):
                offset = _end_of_statement(self._program.files[file], offset)
            return self._place(message.severity, file, offset, text)
        if message.file == "<end>":
            end = tokenize(self._code)[-1].end - 1 if tokenize(self._code) else 0
            return at_offset(
                message.severity, self._code, end, re.sub("(?m)$", " at the end of the source", text, count=1)
            )
        if message.file == NAME_MAP:
            return self._about_expression(message, text)
        if not message.file:
            return self._on_line(message.severity, self._assembly_line(message), text)
        where = file or re.split("/include/(?:cccl/|cupy/_cccl/[a-z]+/)?", message.file)[-1]
        text = text if where == PROGRAM else f"in {where}, line {message.line}: {text}"
        lines = self._program.include_lines
        through = [lines[name] for name, _, _ in context if name] + [lines.get(f"<{where}>", 0)]
        direct = {
            name[1:-1]: line for name, line in lines.items() if name[0] == "<" and find_header(name[1:-1])
        }
        toolkit = [direct[name] for name in difflib.get_close_matches(where, direct, n=1, cutoff=0)]
        return self._on_line(
            message.severity, own[0] if own else next(filter(None, through + toolkit), 1), text
        )

    def _place(self, severity: Severity, file: str, offset: int, text: str) -> Diagnostic:
        found = at_offset(severity, self._program.written[file], self._program.as_written(file, offset), text)
        if file == MAIN:
            return found
        text = f"in {file}, line {found.line}, column {found.column}: {text}\n  | {found.source_line.strip()}"
        return self._on_line(severity, self._program.include_lines[file], text)

    def _on_line(self, severity: Severity, line: int, text: str) -> Diagnostic:
        start = offset_of(self._code, line, 0)
        shown = self._code[start:].partition("\n")[0]
        return at_offset(severity, self._code, start + len(shown) - len(shown.lstrip()), text)

    def _about_expression(self, message: Message, text: str) -> Diagnostic:
        expressions = self._program.request.name_expressions
        expression = expressions[min(max(message.line - 2, 0), len(expressions) - 1)] if expressions else ""
        name = re.findall(r"\w+", expression.partition("<")[0])[-1:]
        offset = next((token.start for token in tokenize(self._code) if [token.text] == name), 0)
        text = "it does not name one kernel" if "Input name expression" in text else text
        return at_offset(message.severity, self._code, offset, f"in the name {expression}: {text}")

    def _assembly_line(self, message: Message) -> int:
        """ptxas names a line of the PTX, or a symbol."""
        rows = assembly.rows(self._ptx, self._program.request.filename, self._program.include_lines)
        if 0 < message.line <= len(rows):
            return rows[message.line - 1].line or 1
        symbols = re.findall(r"'([\w$]+)'", message.text)
        uses = (
            row.line for symbol in symbols for row in rows if re.search(rf"\b{re.escape(symbol)}\b", row.text)
        )
        return next(filter(None, uses), 1)
