"""What can be told about memory instructions by reading the code."""

from __future__ import annotations

import re
from collections import defaultdict

from kernellab.devices.cpu.ptx.graph import Atom, BasicBlock, Instruction
from kernellab.devices.cpu.ptx.syntax import Constant, Register

_COMBINED = re.compile(r"(atom|red)\b.*\.(add|min|max|and|or|xor)\b.*\.[bsu]32")
_WIDEST = 4  # trailing zero bits: no access is wider than 16 bytes


def read_only_arguments(blocks: list[BasicBlock]) -> set[Atom]:
    """The offsets of the arguments that lead to no store, as its address or as the value that it keeps."""
    code = [instruction for block in blocks for instruction in block.code]
    sources: dict[Atom, list[Atom]] = defaultdict(list)
    pending: list[Atom] = []
    for instruction in code:
        wide: list[Atom] = [a for a in instruction.inputs if isinstance(a, Register) and a.bits == 64]
        if any(access.verb in ("wrote", "updated") and access.size for access in instruction.accesses):
            pending += wide
        elif not instruction.accesses:
            for output in instruction.outputs:
                sources[output] += wide
    reached = set(pending)
    for atom in pending:
        pending += (new := [source for source in sources.pop(atom, ()) if source not in reached])
        reached.update(new)
    loads = [instruction for instruction in code if instruction.opcode.startswith("argument")]
    stored = {i.inputs[0] for i in loads if not reached.isdisjoint(i.outputs)}
    return {instruction.inputs[0] for instruction in loads} - stored


def _alignments(blocks: list[BasicBlock]) -> dict[Atom, int]:
    """How many low bits of each register are surely zero."""
    zeros: dict[Atom, int] = {}

    def of(atom: Atom) -> int:
        if isinstance(atom, Constant):
            return min(_WIDEST, (atom.value & -atom.value).bit_length() - 1) if atom.value else _WIDEST
        return zeros.get(atom, _WIDEST) if isinstance(atom, Register) else 0

    def result(instruction: Instruction) -> int:
        opcode, inputs = instruction.opcode, instruction.inputs
        if ".f" in opcode or ".hi" in opcode or len(instruction.outputs) > 1:
            return 0
        match opcode.partition(".")[0]:
            case "mov" | "cvt" | "cvta" | "add" | "sub" | "or" | "xor" | "neg":
                return min(map(of, inputs))
            case "selp":
                return min(map(of, inputs[:2]))
            case "and":
                return max(map(of, inputs))
            case "mul" | "mad":
                return min([of(inputs[0]) + of(inputs[1]), *map(of, inputs[2:])])
            case "shl":
                return of(inputs[0]) + (inputs[1].value if isinstance(inputs[1], Constant) else 0)
        return 0

    code = [instruction for block in blocks for instruction in block.code if instruction.outputs]
    changed = True
    while changed:
        changed = False
        for instruction in code:
            known = result(instruction)
            for output in instruction.outputs:
                if known < zeros.get(output, _WIDEST):
                    zeros[output], changed = known, True
    return zeros


def merge_neighbours(blocks: list[BasicBlock]) -> None:
    """Count adjacent shared loads, or stores, as the one wide access that ptxas makes of them.

    It does so where it can prove the alignment. It never can for global memory, whose pointers come from
    outside, and there NVRTC has already merged what the types allow.
    """
    zeros = _alignments(blocks)
    for block in blocks:
        runs: dict[Atom, dict[int, Instruction]] = defaultdict(dict)
        verb = ""
        for instruction in block.code:
            if _COMBINED.match(instruction.opcode):
                instruction.accesses[0].combined = True
            shared = next(
                (a for a in instruction.accesses if a.size and a.space in ("shared", "generic")), None
            )
            mergeable = (
                shared and instruction.opcode.startswith(("ld.shared", "st.shared")) and not shared.strong
            )
            if not instruction.operands or (shared and (shared.verb != verb or not mergeable)):
                ended = list(runs)
            else:
                ended = [output for output in instruction.outputs if output in runs]
            for base in ended:
                _merge(runs.pop(base), base, zeros)
            if shared and mergeable:
                base, offset = instruction.operands[instruction.writes]
                assert isinstance(offset, int)
                runs[base][offset], verb = instruction, shared.verb
        for base, run in runs.items():
            _merge(run, base, zeros)


def _merge(run: dict[int, Instruction], base: Atom, zeros: dict[Atom, int]) -> None:
    skew = base.value if isinstance(base, Constant) else 0
    for width in (16, 8, 4):
        if width > 1 << zeros.get(base, _WIDEST if isinstance(base, Register | Constant) else 0):
            continue
        chunks: dict[int, list[int]] = defaultdict(list)
        for offset in run:
            chunks[offset - (offset + skew) % width].append(offset)
        for start, offsets in chunks.items():
            accesses = [run[offset].accesses[0] for offset in offsets]
            covered = sum(access.size for access in accesses)
            # A load may fetch a word that nobody wants, but a store must fill its whole width.
            if len(offsets) > 1 and covered >= (width * 3 // 4 if accesses[0].verb == "read" else width):
                for offset in offsets:
                    run.pop(offset).accesses[0].size = 0
                accesses[0].size, accesses[0].shift = width, start - offsets[0]
