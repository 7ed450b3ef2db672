"""Finds threads that go round a barrier and carry on, while the others wait at it.

Threads that have returned do not hold up a barrier, but NVRTC merges the last stores of `{ ...; return; }`
with the code after the barrier, and then PTX cannot tell returning from skipping. So this is done only for
a kernel in which no such merging can have happened.
"""

import re

from kernellab.compiler.source.tokens import COMMENT
from kernellab.devices.cpu.ptx.graph import BasicBlock, Instruction, components

_RETURN = re.compile(r"(?P<guard>\bif\s*\([^;{}]*\)\s*\{?\s*)?\breturn\b(?P<bare>\s*;)?")
_IN_A_MACRO = re.compile(r'#\s*include\s*"|#\s*define(.|\\\r?\n)*\breturn\b')


def _only_exits(block: BasicBlock) -> bool:
    [last, *others] = reversed(block.code)
    onward = last.opcode == "goto" and block.targets[0].code[0].opcode == "exit"
    return not others and (last.opcode == "exit" or onward)


def may_hide_a_return(source: str, first_line: int, blocks: list[BasicBlock]) -> bool:
    """A plain `if (...) return;` hides nothing, if its line still has a branch that leads straight out."""
    code = re.sub(COMMENT, lambda comment: "\n" * comment[0].count("\n"), source)
    if _IN_A_MACRO.search(code) or any(block.code[-1].spelling == "exit" for block in blocks):
        return True
    last_line = max(instruction.origin.line for block in blocks for instruction in block.code)
    body = "\n".join(code.split("\n")[first_line - 1 : last_line])
    ways_out = {
        block.code[-1].origin.line
        for block in blocks
        if block.code[-1].opcode == "branch" and any(map(_only_exits, block.targets))
    }
    for found in _RETURN.finditer(body):
        start, end = (first_line + body.count("\n", 0, at) for at in found.span())
        if not (found["guard"] and found["bare"]) or ways_out.isdisjoint(range(start, end + 1)):
            return True
    return False


def mark_skips(blocks: list[BasicBlock]) -> None:
    """Give each barrier a bit, and set it in the blocks that store something once it is behind for good."""
    barriers = [block for block in blocks if block.code[-1].opcode.startswith("await.aligned")]
    bits = {block: 1 << at for at, block in enumerate(barriers[-32:])}
    behind = dict.fromkeys(blocks, 0)
    for part in reversed(list(components(blocks[:1], lambda block: block.successors)) if bits else []):
        earlier, own = 0, sum(bits.get(block, 0) for block in part)
        for block in part:
            earlier |= behind[block]
        for block in part:
            if earlier and any(
                a.verb != "read" and a.space != "local" for i in block.code for a in i.accesses
            ):
                block.code.insert(0, Instruction("past", [[earlier]], block.code[0].origin, writes=False))
            for successor in block.successors:
                behind[successor] |= earlier | own
    for block, bit in bits.items():
        block.code[-1].operands[2] = [bit]
