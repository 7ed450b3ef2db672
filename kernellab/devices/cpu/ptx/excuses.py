"""Reads that look like bugs in PTX, and are none in the source."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from kernellab.devices.cpu.ptx.graph import Access, Atom, BasicBlock, Instruction, last_uses
from kernellab.devices.cpu.ptx.syntax import Constant

_FENCES = ("membar", "fence")
_MOST_GATES = 4


def forgive_peeks(blocks: list[BasicBlock]) -> None:
    """A plain read of an address that an atomic then updates is a first guess, and no race."""
    peeks: dict[tuple[Atom, int], list[tuple[Instruction, BasicBlock]]] = defaultdict(list)
    aliases: dict[Atom, tuple[Atom, int]] = {}

    def place(base: Atom, offset: int) -> tuple[Atom, int]:
        root, start = aliases.get(base, (base, 0))
        return (0, root.value + start + offset) if isinstance(root, Constant) else (root, start + offset)

    for instruction, block in ((i, b) for b in blocks for i in b.code):
        match instruction.opcode.partition(".")[0], instruction.operands:
            case "await", _:
                peeks.clear()
            case "cvta" | "mov", [[alias], [source]]:
                aliases[alias] = place(source, 0)
            case "add", [[alias], [source], [Constant(value=offset)]]:
                aliases[alias] = place(source, offset)
            case "ld", [_, [base, int(offset)]]:
                peeks[place(base, offset)].append((instruction, block))
            case ("atom", [_, [base, int(offset)], *_]) | ("red", [[base, int(offset)], *_]):
                for peek, home in peeks.pop(place(base, offset), ()):
                    # A sum needs no first guess, so there the read must decide whether to go on.
                    peek.accesses[0].strong |= home is not block or ".add" not in instruction.opcode


def forgive_padding(blocks: list[BasicBlock]) -> None:
    """Copying a struct reads its padding, which nothing writes. So only the start of a copy must be there."""
    computed_with: set[Atom] = set()
    for instruction in (i for block in reversed(blocks) for i in reversed(block.code)):
        only_moves = instruction.opcode.startswith(("st.", "mov.", "selp."))
        if not (only_moves and computed_with.isdisjoint(instruction.outputs)):
            computed_with.update(instruction.inputs)
    for block in blocks:
        loads = [(i, *_address(i)) for i in block.code if i.opcode.startswith("ld.")]
        ends = {(load.origin, base, offset + load.accesses[0].size) for load, base, offset in loads}
        for load, base, offset in loads:
            if (load.origin, base, offset) in ends and computed_with.isdisjoint(load.outputs):
                load.accesses[0].lenient = True


def _address(load: Instruction) -> tuple[Atom, int]:
    base, offset = load.operands[1]
    assert isinstance(offset, int)
    return base, offset


class _Gate(NamedTuple):
    """`instruction` heeds a value only in the lanes whose `predicate` is `wanted`."""

    instruction: Instruction
    predicate: Atom
    wanted: bool


def check_guesses_where_they_are_used(blocks: list[BasicBlock]) -> None:
    """NVRTC makes `c ? s[0] : x` read `s[0]` in every lane, as a fixed address cannot fault.

    Such a load goes unwatched, and a `heed` checks it for the lanes that turn out to want it.
    """
    guessing = [block for block in blocks if any(map(_may_be_a_guess, block.code))]
    short_lived = last_uses(blocks) if guessing else {}
    for block in guessing:
        heeds: dict[Instruction, list[Instruction]] = defaultdict(list)
        gates: dict[Atom, set[_Gate] | None] = {}  # of the uses further on; None if one has no gate
        for instruction in reversed(block.code):
            uses = [gates.pop(a, set()) if a in short_lived else None for a in instruction.outputs]
            if _may_be_a_guess(instruction) and None not in uses:
                instruction.accesses[0].watched = False
                for part, gate in ((part, gate) for part, use in enumerate(uses) for gate in use or ()):
                    heeds[gate.instruction].append(_heed(instruction, part, gate))
            if instruction.opcode.startswith(_FENCES) or any(a.strong for a in instruction.accesses):
                gates = dict.fromkeys(gates)  # a check must not move past what puts threads in order
            computes = instruction.writes and not instruction.accesses
            onward = _joined(*uses) if computes else None
            for atom, own in zip(instruction.inputs, _gates_of(instruction), strict=True):
                gates[atom] = _joined(gates.get(atom, set()), {own} if own else onward)
        block.code = [each for instruction in block.code for each in (*heeds[instruction], instruction)]


def _may_be_a_guess(instruction: Instruction) -> bool:
    return (
        instruction.opcode.startswith(("ld.shared", "ld.global"))
        and isinstance(_address(instruction)[0], Constant)
        and not instruction.accesses[0].strong
    )


def _gates_of(instruction: Instruction) -> list[_Gate | None]:
    """One for each input."""
    match instruction.opcode.split("."), instruction.inputs:
        case ["selp", _], [_, _, predicate]:
            return [_Gate(instruction, predicate, True), _Gate(instruction, predicate, False), None]
        case ["and" | "or" as name, "pred"], [a, b]:
            return [_Gate(instruction, b, name == "and"), _Gate(instruction, a, name == "and")]
    return [None] * len(instruction.inputs)


def _joined(*uses: set[_Gate] | None) -> set[_Gate] | None:
    gates = {gate for use in uses for gate in use or ()}
    return None if None in uses or len(gates) > _MOST_GATES else gates


def _heed(load: Instruction, part: int, gate: _Gate) -> Instruction:
    [read], (base, offset) = load.accesses, _address(load)
    size = read.size // len(load.outputs)
    operands: list[list[Atom]] = [[base, offset + part * size], [size], [gate.predicate]]
    uncounted = Access("read", read.space, 0, read.origin, lenient=read.lenient)
    opcode = f"heed.{read.space}" + ".unless" * (not gate.wanted)
    return Instruction(opcode, operands, read.origin, writes=False, accesses=(uncounted,))
