"""Basic blocks of instructions that each have a handler, and the order in which they are laid out."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from kernellab.devices.cpu.ptx.syntax import Constant, Origin, Register, Special

Atom: TypeAlias = Register | Constant | Special | int  # an int is held in the instruction itself
Node = TypeVar("Node")


@dataclass(eq=False)
class Access:
    """What is known of a memory instruction before it runs. `size` and `shift` are as it is counted."""

    verb: str  # "read", "wrote", "updated" or "copied into"
    space: str
    size: int
    origin: Origin
    strong: bool = False  # atomic or volatile
    lenient: bool = False  # may read what nothing wrote
    watched: bool = True  # for races
    shift: int = 0
    combined: bool = False  # an atomic that ptxas makes once for a warp, if all its lanes name one address

    @property
    def in_flight(self) -> bool:
        return self.verb == "copied into"


@dataclass(eq=False, slots=True)
class Instruction:
    """`spelling` is the PTX opcode that it counts as, or empty if it only helps another."""

    opcode: str
    operands: list[list[Atom]]
    origin: Origin
    spelling: str = ""
    writes: bool = True  # its first operand
    accesses: tuple[Access, ...] = ()

    @property
    def shapes(self) -> str:
        """The width of each register, and 0 for each plain number."""
        return ",".join(
            ["+".join(["0" if isinstance(a, int) else str(a.bits) for a in o]) for o in self.operands]
        )

    @property
    def outputs(self) -> list[Atom]:
        return self.operands[0] if self.writes and self.operands else []

    @property
    def inputs(self) -> list[Atom]:
        return [atom for operand in self.operands[self.writes :] for atom in operand]


@dataclass(eq=False)
class BasicBlock:
    """Its last instruction chooses among `targets`. A block that calls a function `resumes` elsewhere."""

    code: list[Instruction] = field(default_factory=list)
    targets: list[BasicBlock] = field(default_factory=list)
    resumes: BasicBlock | None = None

    @property
    def successors(self) -> list[BasicBlock]:
        return [self.resumes] if self.resumes else self.targets


def last_uses(blocks: list[BasicBlock]) -> dict[Atom, Instruction]:
    """For the registers whose value never leaves one basic block."""
    home: dict[Atom, BasicBlock | None] = {}
    last: dict[Atom, Instruction] = {}
    for block in blocks:
        for instruction in block.code:
            for atom in instruction.inputs:
                if home.get(atom) is not block:
                    home[atom] = None
                last[atom] = instruction
            for atom in instruction.outputs:
                if home.setdefault(atom, block) is not block:
                    home[atom] = None
                last[atom] = instruction
    return {atom: instruction for atom, instruction in last.items() if home[atom]}


def components(roots: Iterable[Node], edges: Callable[[Node], Iterable[Node]]) -> Iterator[list[Node]]:
    """Strongly connected components, each after all that it leads to, and ending with its way in (Tarjan)."""
    low: dict[Node, float] = {}
    stack: list[Node] = []
    for root in roots:
        if root in low:
            continue
        low[root] = len(low)
        stack.append(root)
        path = [(root, iter(edges(root)), low[root], len(stack) - 1)]
        while path:
            node, rest, number, depth = path[-1]
            for other in rest:
                if other not in low:
                    low[other] = len(low)
                    stack.append(other)
                    path.append((other, iter(edges(other)), low[other], len(stack) - 1))
                    break
                low[node] = min(low[node], low[other])
            else:
                path.pop()
                if low[node] == number:
                    yield stack[depth:][::-1]
                    low.update(dict.fromkeys(stack[depth:], float("inf")))
                    del stack[depth:]
                else:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])


def skip_empty(blocks: list[BasicBlock]) -> None:
    """Branch straight past the blocks that lowering left with nothing in them."""
    for block in blocks:
        if block.code[-1].opcode in ("goto", "branch"):
            for at, target in enumerate(block.targets):
                if len(target.code) == 1 and target.code[0].opcode == "goto" and not target.code[0].spelling:
                    block.targets[at] = target.targets[0]


def arrange(blocks: list[BasicBlock], calls_poll: bool) -> list[BasicBlock]:
    """A function's blocks, so that running the lowest counter first brings lanes together again.

    PTX's own order will not do: a cold block may lie after the code that it rejoins. Here each block follows
    all that lead to it, and each loop is in one piece, with one way back at its end.
    """
    rank = {block: at for at, block in enumerate(blocks)}

    def region(head: BasicBlock, inside: set[BasicBlock]) -> list[BasicBlock]:
        def edges(block: BasicBlock) -> list[BasicBlock]:
            return [other for other in block.successors if other in inside and other is not head]

        parts = list(components([head], edges))
        part_of = {block: at for at, part in enumerate(parts) for block in part}
        after = [
            {part_of[other] for block in part for other in edges(block)} - {at}
            for at, part in enumerate(parts)
        ]
        before = [0] * len(parts)
        for later in after:
            for at in later:
                before[at] += 1
        ordered: list[BasicBlock] = []
        ready = [(0, part_of[head])]
        while ready:
            part = parts[at := heapq.heappop(ready)[1]]
            looped = len(part) > 1 or part[0] in edges(part[0])
            ordered += _close_loop(region(part[-1], set(part)), calls_poll) if looped else part
            for other in after[at]:
                before[other] -= 1
                if not before[other]:
                    heapq.heappush(ready, (rank[parts[other][-1]], other))
        return ordered

    return region(blocks[0], set(blocks))


def _close_loop(body: list[BasicBlock], calls_poll: bool) -> list[BasicBlock]:
    head, polls = body[0], _polls(body, calls_poll)
    backs = [block for block in body if head in block.targets]
    if backs == body[-1:] and not polls:
        return body
    origin = (backs or body)[-1].code[-1].origin
    latch = BasicBlock([Instruction("poll" if polls else "goto", [], origin, writes=False)], [head])
    for block in backs:
        block.targets = [latch if target is head else target for target in block.targets]
    return [*body, latch]


def senses(instruction: Instruction) -> bool:
    """Whether it gives a value that another thread may be changing."""
    return instruction.writes and any(access.strong for access in instruction.accesses)


def _polls(body: list[BasicBlock], calls_poll: bool) -> bool:
    """Whether such a value can decide if the loop goes on."""
    if calls_poll and any(block.resumes for block in body):
        return True
    code = [instruction for block in body for instruction in block.code]
    sensed = {atom for instruction in code if senses(instruction) for atom in instruction.outputs}
    # A loop that only reads the same places again waits for a change, even without `volatile`.
    written = {atom for instruction in code for atom in instruction.outputs}
    plain = [i for i in code if any(not access.strong for access in i.accesses)]
    if all(i.opcode.startswith("ld.") and i.operands[1][0] not in written for i in plain):
        sensed.update(atom for i in plain if i.accesses[0].space != "const" for atom in i.outputs)
    known = 0
    while len(sensed) > known:
        known = len(sensed)
        for instruction in code:
            if not sensed.isdisjoint(instruction.inputs):
                if not instruction.writes and not any(access.strong for access in instruction.accesses):
                    return True
                sensed.update(instruction.outputs)
    return False
