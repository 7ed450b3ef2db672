"""A kernel's PTX and SASS, row by row with the user's lines. Each is made on first use, and kept."""

import functools
import hashlib
import re
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from kernellab.compiler.binary import Binary, Entry
from kernellab.compiler.includes import safe_name
from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface.ptx import Row
from kernellab.compiler.source.tokens import Edit, apply
from kernellab.errors import UnsupportedError

P = ParamSpec("P")
T = TypeVar("T")
_STORAGE = re.compile(r"(?m)^(?:\.\w+ )*\.(?:global|const|shared) .*?([\w$]+)(?:\[\d*\])?(?: = .*)?;")
DISASSEMBLY_SECONDS = 120


_results: dict[int, dict[object, Any]] = {}  # by the identity of a binary, for as long as it lives


def _kept(make: Callable[Concatenate[Binary, P], T]) -> Callable[Concatenate[Binary, P], T]:
    @functools.wraps(make)
    def get(binary: Binary, /, *args: P.args, **keywords: P.kwargs) -> T:
        if id(binary) not in _results:
            _results[id(binary)] = {}
            weakref.finalize(binary, _results.pop, id(binary), None)
        results, key = _results[id(binary)], (make, *args, *keywords.values())
        if key not in results:
            results[key] = make(binary, *args, **keywords)
        return cast(T, results[key])

    return get


@_kept
def _definitions(binary: Binary) -> dict[str, slice]:
    """Where the PTX defines each function and variable."""
    found = {match[1]: slice(*match.span()) for match in _STORAGE.finditer(binary.ptx)}
    return found | {f.symbol: slice(f.start, f.end) for f in assembly.functions(binary.ptx)}


def _reached(binary: Binary, entry: Entry) -> list[slice]:
    """The kernel, and then the functions and variables that it uses, at any remove."""
    unseen = dict(_definitions(binary))
    found = [unseen.pop(entry.symbol)]
    for span in found:
        found += [unseen.pop(name) for name in re.findall(r"[\w$]+", binary.ptx[span]) if name in unseen]
    return found


@_kept
def ptx_listing(binary: Binary, entry: Entry) -> tuple[Row, ...]:
    spans = (span for span in _reached(binary, entry) if binary.ptx[span.stop - 1] == "}")
    rows = (
        row for span in spans for row in assembly.rows(binary.ptx, binary.filename, binary.includes, span)
    )
    return tuple(row for row in rows if row.text.strip() and not row.text.lstrip().startswith(".loc\t"))


@_kept
def ptx(binary: Binary, entry: Entry) -> str:
    """The module's PTX, without its other kernels."""
    others = (f for f in assembly.functions(binary.ptx) if f.is_kernel and f.symbol != entry.symbol)
    text = apply(binary.ptx, [Edit(f.start, f.end, "") for f in others])
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^\s*// \.globl.*", "", text))


@_kept
def code_digest(binary: Binary, entry: Entry) -> str:
    """The same for two kernels that do the same, however their source is laid out or commented."""
    code = "\n".join(binary.ptx[span] for span in _reached(binary, entry))
    code = " ".join(re.sub(r"//.*|\.loc\s.*", "", code).split())
    # Labels are numbered by the kernel's place in its file, and names do not change what runs.
    code = re.sub(r"(\$L__BB|__local_depot)\d+", r"\1", code)
    code = re.sub(rf"(?<![\w.%$]){re.escape(entry.symbol)}(?=\(|_param_)", "kernel", code)
    return hashlib.sha256(f"{binary.arch} {entry.resources} {code}".encode()).hexdigest()


@_kept
def sass_listing(binary: Binary, entry: Entry) -> tuple[Row, ...]:
    sections = re.split(r"(?m)^\s*\.section\s+", _disassembly(binary))
    own = next(section for section in sections if section.startswith(f".text.{entry.symbol},"))
    real = {row.line for row in ptx_listing(binary, entry)}  # the others drifted there from an asm statement
    rows: list[Row] = []
    line, chain = None, list[tuple[str, int]]()
    for text in own.split("\n"):
        if "//## File" in text:  # one for each level of inlining, innermost first
            chain += [(name.lstrip("/"), int(at)) for name, at in re.findall(r'"(.*?)", line (\d+)', text)]
        elif instruction := re.match(r"\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", text):
            lines = [at for name, at in chain if name == safe_name(binary.filename) and at in real]
            lines += [binary.includes.get(name.removeprefix("local/"), 0) for name, _ in chain]
            line, chain = next(filter(None, lines), line), []
            rows.append(Row(f"/*{instruction[1]}*/  {instruction[2]} ;", line))
        elif re.fullmatch(r"(\.L_|\$)\S+:", text):
            rows.append(Row(text, None))
    while rows and re.search(r"NOP ;|:$", rows[-1].text):  # padding
        rows.pop()
    return tuple(rows)


@_kept
def sass(binary: Binary, entry: Entry) -> str:
    """With each source line as a comment above its instructions."""
    source = binary.source.split("\n")
    text, shown = [], None
    for row in sass_listing(binary, entry):
        if row.line and row.line != shown and row.line <= len(source):
            text.append(f"// line {row.line}: {source[row.line - 1].strip()}")
            shown = row.line
        text.append(row.text)
    return "\n".join(text)


@_kept
def _disassembly(binary: Binary) -> str:
    from cuda import pathfinder

    if not (program := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        raise UnsupportedError("Showing SASS needs nvdisasm. Run: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.cubin)
        file.flush()
        command = [program, "--print-code", "--print-line-info-inline", file.name]
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=DISASSEMBLY_SECONDS)
    if done.returncode:
        raise UnsupportedError(f"nvdisasm could not read this binary: {done.stderr.strip()}")
    return done.stdout
