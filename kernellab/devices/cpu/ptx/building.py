"""Writes basic blocks, an instruction at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from kernellab.devices.cpu.ptx.graph import Access, Atom, BasicBlock, Instruction
from kernellab.devices.cpu.ptx.syntax import Constant, Negated, Origin, Register

_NO_RESULT = re.compile(
    r"st\.|red\.|membar|fence|nanosleep|prefetch|pmevent|trap|brkpt|service|cop(y|ies)\.|wmma\.store|mbarrier\.in"
)


@cache
def accesses_of(opcode: str) -> tuple[tuple[str, str, int, bool], ...]:
    """The verb, space, size and strength of each memory access that an instruction makes."""
    name, *modifiers = opcode.replace("::cta", "").split(".")
    space = next((m for m in modifiers if m in ("global", "shared", "local", "const")), "generic")
    typed = re.search(r"\.(?:[busf]|bf)(\d+)(x2)?\b", opcode)
    lanes = next((int(m[1:]) for m in modifiers if m in ("v2", "v4", "v8")), 1)
    size = int(typed[1]) // 8 * (2 if typed[2] else 1) * lanes if typed else 0
    if name in ("ld", "ldu", "st"):
        strong = not {"volatile", "relaxed", "acquire", "release"}.isdisjoint(modifiers)
        return (("wrote" if name == "st" else "read", space, size, strong),)
    if name in ("atom", "red") or (name == "mbarrier" and "pending_count" not in modifiers):
        return (("updated", space, size, True),)
    if name == "copy":  # the write is made twice, as the copy starts and as it lands, but counted once
        size = int(modifiers[0])
        return (
            ("copied into", "shared", size, False),
            ("read", "global", size, False),
            ("wrote", "shared", 0, False),
        )
    if name == "ldmatrix" or opcode.startswith(("wmma.load", "wmma.store")):
        return (("wrote" if "store" in modifiers else "read", space, 16, False),)
    return ()


class Builder:
    """`block` is being written, and what goes into it comes from `origin`."""

    def __init__(self, origin: Origin) -> None:
        self.blocks: list[BasicBlock] = []
        self.origin = origin
        self.entry = self.begin()

    def add(self, opcode: str, *operands: Sequence[Atom], spelling: str = "") -> None:
        accesses = tuple(
            Access(verb, space, size, self.origin, strong, self.origin.library or ".exch" in opcode)
            for verb, space, size, strong in accesses_of(opcode)
        )
        writes, lists = not _NO_RESULT.match(opcode), [*map(list, operands)]
        self.block.code.append(Instruction(opcode, lists, self.origin, spelling, writes, accesses))

    def compute(self, bits: int, opcode: str, *sources: Atom) -> Register:
        result = Register(bits)
        self.add(opcode, [result], *([source] for source in sources))
        return result

    def begin(self, block: BasicBlock | None = None) -> BasicBlock:
        self.block = block or BasicBlock()
        self.blocks.append(self.block)
        return self.block

    def end(self, opcode: str, *operands: Atom, to: Sequence[BasicBlock] = (), spelling: str = "") -> None:
        self.block.code.append(
            Instruction(opcode, [[a] for a in operands], self.origin, spelling, writes=False)
        )
        self.block.targets = list(to)

    def pause(self, opcode: str, *operands: Atom, spelling: str = "") -> BasicBlock:
        """End the block with an instruction after which the lanes go on, sooner or later."""
        self.end(opcode, *operands, to=[following := BasicBlock()], spelling=spelling)
        return self.begin(following)

    def branch_if(self, test: Register | Negated, target: BasicBlock, spelling: str = "") -> None:
        ways = [target, following := BasicBlock()]
        if isinstance(test, Negated):
            test, ways = test.predicate, ways[::-1]
        self.end("branch", test, to=ways, spelling=spelling)
        self.begin(following)

    def branch_if_equal(self, value: Atom, constant: int, target: BasicBlock) -> None:
        self.branch_if(self.compute(1, "setp.eq.b64", value, Constant(64, constant)), target)
