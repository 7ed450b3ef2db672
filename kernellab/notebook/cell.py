"""Reads a `%%cuda` cell. Typing and running both come here, so that they ask for the same compile."""

from __future__ import annotations

import argparse
import keyword
import os
import re
import shlex
from dataclasses import dataclass
from typing import NoReturn

from kernellab.errors import ArgumentError

USAGE = "%%cuda [-D NAME=VALUE] [-I DIR] [--arch A] [--name M] [--header F] [--background] [NVRTC options]"

_MAGIC_LINE = re.compile(r"\s*(?:%%time\s+)?%%cuda(?!\S)(?P<line>.*)\n?")


@dataclass(frozen=True)
class CudaCell:
    line: str  # what follows "%%cuda"
    body: str
    body_start: int = 0
    blank_lines: str = "\n"  # for the lines above the body, so that the compiler counts as the editor does

    @staticmethod
    def read(text: str) -> CudaCell | None:
        match = _MAGIC_LINE.match(text)
        if not match:
            return None
        return CudaCell(match["line"], text[match.end() :], match.end(), "\n" * match[0].count("\n"))

    @property
    def code(self) -> str:
        return self.blank_lines + self.body


def with_plain_newlines(text: str) -> str:
    """A notebook file may hold carriage returns, which neither the editor nor Python shows."""
    return re.sub("\r\n?", "\n", text)


@dataclass(frozen=True)
class Settings:
    options: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    arch: str | None
    name: str | None
    header: str | None
    background: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{message}. Usage: {USAGE}")


_PARSER = _Parser(add_help=False, allow_abbrev=False)
_PARSER.add_argument("-D", dest="defines", action="append", default=[])
_PARSER.add_argument("-I", dest="includes", action="append", default=[])
_PARSER.add_argument("--arch", "-arch", "--gpu-architecture")
_PARSER.add_argument("--name")
_PARSER.add_argument("--header")
_PARSER.add_argument("--background", action="store_true")


def parse_settings(line: str) -> Settings:
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        _PARSER.error(str(error))
    known, others = _PARSER.parse_known_args(words)
    if known.name is not None and not is_python_name(known.name):
        _PARSER.error(f"--name takes a Python name, not {known.name!r}")
    if known.header is not None and (known.name or not known.header):
        _PARSER.error("--header takes a file name, and makes no module for --name")
    includes = [f"-I{os.path.expanduser(directory)}" for directory in known.includes]
    defines = dict(define.split("=", 1) if "=" in define else (define, "1") for define in known.defines)
    options = (*includes, *_join_values(others))
    return Settings(options, tuple(defines.items()), known.arch, known.name, known.header, known.background)


def is_python_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _join_values(words: list[str]) -> list[str]:
    """NVRTC takes an option and its value as one word, where nvcc also takes two."""
    options: list[str] = []
    for word in words:
        if options and options[-1] in ("-Xptxas", "--ptxas-options"):
            options[-1] += f"={word}"
        elif word.startswith("-"):
            options.append(word)
        elif options and "=" not in options[-1]:
            options[-1] += f"={word}"
        else:
            _PARSER.error(f"{word!r} is not an option")
    return options
