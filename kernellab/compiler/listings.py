"""A kernel's PTX and SASS, row by row with the user's lines. Each is made on first use, and kept."""

import functools
import hashlib
import re
import subprocess
import tempfile
from collections.abc import Callable
from typing import TypeVar

from kernellab.compiler.binary import Binary, Entry
from kernellab.compiler.includes import safe_name
from kernellab.compiler.interface import ptx as assembly
from kernellab.compiler.interface.ptx import Row
from kernellab.errors import UnsupportedError

T = TypeVar("T")
DISASSEMBLY_SECONDS = 120


def _kept(make: Callable[[Binary, Entry], T]) -> Callable[[Binary, Entry], T]:
    """Keeps the result with the binary, so that it goes when the binary does."""

    @functools.wraps(make)
    def get(binary: Binary, entry: Entry) -> T:
        key = f"{make.__name__} {entry.symbol}"
        if key not in vars(binary):
            vars(binary)[key] = make(binary, entry)
        result: T = vars(binary)[key]
        return result

    return get


def _reached(binary: Binary, entry: Entry) -> list[assembly.Function]:
    """The kernel, and then the functions that it calls."""
    functions = {function.symbol: function for function in assembly.functions(binary.ptx)}
    found = [functions.pop(entry.symbol)]
    for function in found:
        symbols = re.findall(r"[\w$]+", binary.ptx[function.start : function.end]) if functions else []
        found += [functions.pop(symbol) for symbol in symbols if symbol in functions]
    return found


@_kept
def ptx_listing(binary: Binary, entry: Entry) -> tuple[Row, ...]:
    spans = (slice(function.start, function.end) for function in _reached(binary, entry))
    rows = (
        row for span in spans for row in assembly.rows(binary.ptx, binary.filename, binary.includes, span)
    )
    return tuple(row for row in rows if row.text.strip() and not row.text.lstrip().startswith(".loc\t"))


@_kept
def ptx(binary: Binary, entry: Entry) -> str:
    return "\n".join(row.text for row in ptx_listing(binary, entry))


@_kept
def code_digest(binary: Binary, entry: Entry) -> str:
    """The same for two kernels that do the same, however their source is laid out or commented."""
    code = "\n".join(row.text.partition("//")[0].strip() for row in ptx_listing(binary, entry))
    symbols = set(re.findall(r"[\w$]+", code))
    declarations = re.findall(
        r"(?m)^(?:\.\w+ )*\.(?:global|const|shared) .*?([\w$]+)((?:\[\d*\])?(?: = .*)?;)", binary.ptx
    )
    code += "".join(name + rest for name, rest in declarations if name in symbols)
    # Labels are numbered by the kernel's place in its file, and names do not change what runs.
    code = re.sub(r"(\$L__BB|__local_depot)\d+", r"\1", code.replace(entry.symbol, "kernel"))
    return hashlib.sha256(f"{binary.arch} {entry.resources} {code}".encode()).hexdigest()


@_kept
def sass_listing(binary: Binary, entry: Entry) -> tuple[Row, ...]:
    if "disassembly" not in vars(binary):
        vars(binary)["disassembly"] = _disassemble(binary.cubin)
    sections = re.split(r"(?m)^\s*\.section\s+", vars(binary)["disassembly"])
    own = next(section for section in sections if section.startswith(f".text.{entry.symbol},"))
    rows: list[Row] = []
    line, chain = None, list[tuple[str, int]]()
    for text in own.split("\n"):
        if "//## File" in text:  # one for each level of inlining, innermost first
            chain += [(name.lstrip("/"), int(at)) for name, at in re.findall(r'"(.*?)", line (\d+)', text)]
        elif instruction := re.match(r"\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", text):
            lines = [at for name, at in chain if name == safe_name(binary.filename)]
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


def _disassemble(cubin: bytes) -> str:
    from cuda import pathfinder

    if not (program := pathfinder.find_nvidia_binary_utility("nvdisasm")):
        raise UnsupportedError("Showing SASS needs nvdisasm. Run: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [program, "--print-code", "--print-line-info-inline", file.name]
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=DISASSEMBLY_SECONDS)
    if done.returncode:
        raise UnsupportedError(f"nvdisasm could not read this binary: {done.stderr.strip()}")
    return done.stdout
