import itertools
import os
import re

import pytest

from kernellab import compiler
from kernellab.errors import CompileError

_serial = itertools.count()


def request(code, arch="sm_80", defines=None, **fields):
    return compiler.Request(code, arch, defines=compiler.define_pairs(defines), **fields)


def build(code, **fields):
    return compiler.submit(request(code, **fields)).wait()


def errors(code, **fields):
    with pytest.raises(CompileError) as caught:
        build(code, **fields)
    return [diagnostic for diagnostic in caught.value.diagnostics if diagnostic.severity == "error"]


def fresh(code="__global__ void k(int* y) { *y = 1; }"):
    """Source that no cache has seen."""
    return f"{code}\n// {os.getpid()} {next(_serial)}"


def stored(binary):
    """The integers that a kernel stores, if it stores only constants."""
    registers = dict(re.findall(r"mov\.\w+\s+(%\w+), (-?\d+);", binary.ptx))
    values = re.findall(r"st\.global\.\w+\s+\[.*?\], (\S+);", binary.ptx)
    return [int(registers.get(value, value)) for value in values]


def digests(binary):
    return {name: compiler.code_digest(binary, entry) for name, entry in binary.entries.items()}
