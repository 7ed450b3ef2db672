"""Compiles the arithmetic of a kernel's hottest blocks, once they have run for long enough to repay it."""

from __future__ import annotations

import itertools

import numpy as np

from kernellab.devices.cpu.instructions.fusing import fused
from kernellab.devices.cpu.ptx.graph import Instruction
from kernellab.devices.cpu.ptx.program import Program
from kernellab.devices.cpu.ptx.syntax import Constant
from kernellab.devices.cpu.workspace import Workspace

HOT = 200_000  # visits; fusing an instruction takes about as long as running it this often
SHORTEST, LONGEST = 4, 100


def fuse_hottest(workspace: Workspace) -> None:
    """One block at a time, so that a timeout or an interrupt never waits long."""
    program, visits = workspace.program, np.asarray(workspace.tallies)["visits"]
    hottest = int(np.argmax(visits * program.unfused))
    if visits[hottest] < HOT or not program.unfused[hottest]:
        return
    program.unfused[hottest] = False
    block = program.blocks[hottest]
    *body, last = block.code
    if (
        last.opcode == "branch"
        and block in block.targets
        and 0 < len(body) < LONGEST
        and all(map(_is_plain, body))
    ):
        _fuse(program, block.code, str(block.targets.index(block)))
        return
    for plain, group in itertools.groupby(body, _is_plain):
        code = list(group) * plain
        for start in range(0, len(code) - SHORTEST + 1, LONGEST):
            _fuse(program, code[start : start + LONGEST])


def _is_plain(instruction: Instruction) -> bool:
    return instruction.writes and not instruction.accesses


def _fuse(program: Program, run: list[Instruction], way: str = "") -> None:
    constants = {
        atom: None for instruction in run for atom in instruction.inputs if isinstance(atom, Constant)
    }
    known = ";".join(f"{program.places[atom]}/{atom.bits}/{atom.value}" for atom in constants)
    steps = ";".join(f"{i.opcode}/{program.shapes[i]}/{','.join(map(str, program.words_of(i)))}" for i in run)
    program.link({fused[known, steps, way].name: run[:1]})
