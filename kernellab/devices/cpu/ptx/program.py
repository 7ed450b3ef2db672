"""A kernel that is ready to run: registers have places, and instructions have handlers."""

from __future__ import annotations

import bisect
import ctypes
from collections import defaultdict
from collections.abc import Callable

import numpy as np

import kernellab.devices.cpu.instructions  # noqa: F401
from kernellab.compiler.binary import Entry
from kernellab.devices.cpu.instructions.handler import HEADER_WORDS, UnknownFormError, handler
from kernellab.devices.cpu.native.jit import linker
from kernellab.devices.cpu.native.state import ALL, IN_FLIGHT, LENIENT, STRONG, TAG_SHIFT, Warp
from kernellab.devices.cpu.ptx.analysis import forgive_peeks, read_only_arguments
from kernellab.devices.cpu.ptx.graph import Access, Atom, BasicBlock, Instruction
from kernellab.devices.cpu.ptx.layout import Layout
from kernellab.devices.cpu.ptx.linking import Linked
from kernellab.devices.cpu.ptx.reader import Ptx
from kernellab.devices.cpu.ptx.syntax import Constant, Special, Variable, unsupported
from kernellab.hardware.gpus import round_up

REGISTERS_START = round_up(ctypes.sizeof(Warp), 64)


def _last_uses(blocks: list[BasicBlock]) -> dict[Atom, Instruction]:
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


class Program:
    """`places` has the offset in a warp of each register, constant and special register."""

    def __init__(
        self, ptx: Ptx, entry: Entry, source: str, address_of: Callable[[Variable | str], int]
    ) -> None:
        self.layout = Layout(address_of)
        self.kernel = kernel = Linked(ptx, entry.symbol, self.layout, entry.line, source)
        self.blocks = kernel.blocks
        forgive_peeks(self.blocks)
        self.read_only = read_only_arguments(self.blocks)
        self.places: dict[Atom, int] = {}
        self.warp_bytes = REGISTERS_START
        self.sites: list[Access] = []
        self.specials: dict[Special, int] = {}  # with the line of their first use
        self._instructions = [instruction for block in self.blocks for instruction in block.code]
        self._pcs: list[int] = []
        self._assemble()

        described = {(site.origin.line, site.verb): None for site in self.sites}
        self.tagged = [(0, ""), *described]
        numbers = {key: at % (1 << 16 - TAG_SHIFT) for at, key in enumerate(self.tagged)}
        tags = (
            numbers[s.origin.line, s.verb] << TAG_SHIFT
            | s.strong * STRONG
            | s.lenient * LENIENT
            | s.in_flight * IN_FLIGHT
            for s in self.sites
        )
        self.tags = np.fromiter(tags, np.uint16)

    def instruction_at(self, pc: int) -> Instruction:
        return self._instructions[bisect.bisect_right(self._pcs, pc) - 1]

    def pc_after(self, pc: int) -> int:
        return self._pcs[bisect.bisect_right(self._pcs, pc)]

    def line_before(self, pc: int) -> int:
        """Of the barrier or meeting after which waiting lanes will go on at `pc`."""
        target = next(block for block, start in self._starts.items() if start == pc)
        return next((block for block in self.blocks if target in block.targets), target).code[-1].origin.line

    def loop_line(self, pc: int) -> int:
        """Of the branch that closes the innermost loop around `pc`, or else of `pc` itself."""
        for block in self.blocks:
            ends_later = self._starts[block] >= pc or self.instruction_at(pc) in block.code
            within = block.code[-1].spelling != "call" and block.code[-1].opcode != "meet"
            if ends_later and within and any(self._starts[target] <= pc for target in block.targets):
                return block.code[-1].origin.line
        return self.instruction_at(pc).origin.line

    def _new_place(self, bits: int) -> int:
        size = 4 * bits
        start = round_up(self.warp_bytes, min(size, 64))
        self.warp_bytes = start + size
        return start

    def _assemble(self) -> None:
        """Short-lived registers share places, which keeps a warp in the cache, and need no masking."""
        last_uses, places = _last_uses(self.blocks), self.places
        free: dict[int, list[int]] = defaultdict(list)
        words: list[int] = [0, 0]  # no block starts at 0
        forms: dict[str, list[int]] = defaultdict(list)
        jumps: list[tuple[int, BasicBlock]] = []
        self._starts: dict[BasicBlock, int] = {}
        for number, block in enumerate(self.blocks):
            self._starts[block] = 4 * len(words)
            for instruction in block.code:
                start, shapes, ended = len(words), [], []
                short_lived = all(output in last_uses for output in instruction.outputs)
                words += [0] * (HEADER_WORDS - 1) + [ALL * short_lived]
                for operand in instruction.operands:
                    shapes.append("+".join(["0" if isinstance(a, int) else str(a.bits) for a in operand]))
                    for atom in operand:
                        if isinstance(atom, int):
                            words.append(atom & ALL)
                            continue
                        if atom not in places:
                            spare = free[atom.bits] if atom in last_uses else None
                            places[atom] = spare.pop() if spare else self._new_place(atom.bits)
                            if isinstance(atom, Special):
                                self.specials[atom] = instruction.origin.line
                        words.append(places[atom])
                        if last_uses.get(atom) is instruction and atom not in ended:
                            ended.append(atom)
                for atom in ended:
                    free[atom.bits].append(places[atom])
                extra = list(range(len(self.sites), len(self.sites) + len(instruction.accesses)))
                self.sites += instruction.accesses
                if instruction is block.code[-1]:
                    jumps += [(len(words) + 2 + at, target) for at, target in enumerate(block.targets)]
                    extra = [number, len(block.code), *[0] * len(block.targets)]
                if extra:
                    words += extra
                    shapes.append("+".join("0" * len(extra)))
                forms[f"{handler.name} {instruction.opcode} {','.join(shapes)}"].append(start)
                self._pcs.append(4 * start)
        for at, target in jumps:
            words[at] = self._starts[target]
        self.entry = self._starts[self.kernel.entry]
        self.warp_bytes = round_up(self.warp_bytes, 64)
        self.code = np.array(words, np.uint32)
        self._link(forms)

    def _link(self, forms: dict[str, list[int]]) -> None:
        for name, starts in forms.items():
            try:
                linker().load(name)
            except UnknownFormError:
                instruction = self.instruction_at(4 * starts[0])
                raise unsupported(
                    instruction.spelling or instruction.opcode, instruction.origin.line
                ) from None
        addresses = linker().addresses(forms)
        for name, starts in forms.items():
            at = np.array(starts)
            self.code[at + 1], self.code[at] = divmod(addresses[name], 1 << 32)

    def constants(self) -> np.ndarray:
        """A warp's bytes, with only the constants filled in."""
        image = bytearray(self.warp_bytes)
        for atom, place in self.places.items():
            if isinstance(atom, Constant):
                image[place : place + 4 * atom.bits] = atom.value.to_bytes(atom.bits // 8, "little") * 32
        return np.frombuffer(image, np.uint8)

    def frame_place(self) -> int | None:
        return self.places.get(self.kernel.frame)
