"""Finds threads that go round a barrier and carry on, while the others wait at it.

Threads that have returned do not hold up a barrier, but NVRTC merges the last stores of `{ ...; return; }`
with the code after the barrier, and then PTX cannot tell returning from skipping. So this is done only for
a kernel whose source has no way to return early.
"""

import re

from kernellab.devices.cpu.ptx.graph import BasicBlock, Instruction, components


def may_return_early(source: str, first_line: int, last_line: int) -> bool:
    body = "\n".join(source.split("\n")[first_line - 1 : last_line])
    hidden = r'#\s*include\s*"|#\s*define(.|\\\r?\n)*\breturn\b|\bexit\b'
    return bool(re.search(r"\breturn\b", body) or re.search(hidden, source))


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
