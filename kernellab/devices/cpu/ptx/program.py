"""A kernel that is ready to run: registers have places, and instructions have handlers."""

from __future__ import annotations

import bisect
import ctypes
from collections import defaultdict
from collections.abc import Callable

import numpy as np

import kernellab.devices.cpu.instructions  # noqa: F401
from kernellab.compiler.binary import Entry
from kernellab.devices.cpu.instructions.handler import UnknownFormError, handler
from kernellab.devices.cpu.native.jit import linker
from kernellab.devices.cpu.native.state import ALL, IN_FLIGHT, LENIENT, STRONG, TAG_SHIFT, UNWATCHED, Warp
from kernellab.devices.cpu.ptx import excuses
from kernellab.devices.cpu.ptx.analysis import read_only_arguments
from kernellab.devices.cpu.ptx.graph import Access, Atom, BasicBlock, Instruction, last_uses
from kernellab.devices.cpu.ptx.layout import Layout
from kernellab.devices.cpu.ptx.linking import Linked
from kernellab.devices.cpu.ptx.reader import Ptx
from kernellab.devices.cpu.ptx.syntax import Constant, Special, Variable, unsupported
from kernellab.hardware.gpus import round_up

REGISTERS_START = round_up(ctypes.sizeof(Warp), 64)


class Program:
    """`places` has the offset in a warp of each register, constant and special register."""

    def __init__(
        self, ptx: Ptx, entry: Entry, source: str, address_of: Callable[[Variable | str], int]
    ) -> None:
        self.layout = Layout(address_of)
        self.kernel = kernel = Linked(ptx, entry.symbol, self.layout, entry.line, source)
        self.blocks = kernel.blocks
        excuses.forgive_peeks(self.blocks)
        excuses.forgive_padding(self.blocks)
        excuses.check_guesses_where_they_are_used(self.blocks)
        self.read_only = read_only_arguments(self.blocks)
        self.places: dict[Atom, int] = {}
        self.warp_bytes = REGISTERS_START
        self.sites: list[Access] = []
        self.specials: dict[Special, int] = {}  # with the line of their first use
        self._instructions = [instruction for block in self.blocks for instruction in block.code]
        self._pc_of: dict[Instruction, int] = {}
        self.shapes: dict[Instruction, str] = {}
        self._place_registers(short_lived := last_uses(self.blocks))
        self.link(self._assemble(short_lived))
        self.entry = self._start(kernel.entry)
        self.unfused = np.ones(len(self.blocks), bool)

        described = {(site.origin.line, site.verb): None for site in self.sites}
        self.tagged = [(0, ""), *described]
        numbers = {key: at % (1 << 16 - TAG_SHIFT) for at, key in enumerate(self.tagged)}
        tags = (
            numbers[s.origin.line, s.verb] << TAG_SHIFT
            | s.strong * STRONG
            | s.lenient * LENIENT
            | s.in_flight * IN_FLIGHT
            | (not s.watched) * UNWATCHED
            for s in self.sites
        )
        self.tags = np.fromiter(tags, np.uint32)

    def instruction_at(self, pc: int) -> Instruction:
        return self._instructions[bisect.bisect_right(self._pcs, pc) - 1]

    def pc_after(self, pc: int) -> int:
        return self._pcs[bisect.bisect_right(self._pcs, pc)]

    def line_before(self, pc: int) -> int:
        """Of the barrier or meeting after which waiting lanes will go on at `pc`."""
        target = next(block for block in self.blocks if self._start(block) == pc)
        return next((block for block in self.blocks if target in block.targets), target).code[-1].origin.line

    def loop_line(self, pc: int) -> int:
        """Of the branch that closes the innermost loop around `pc`, or else of `pc` itself."""
        for block in self.blocks:
            ends_later = self._pc_of[block.code[-1]] >= pc
            within = block.code[-1].spelling != "call" and block.code[-1].opcode != "meet"
            if ends_later and within and any(self._start(target) <= pc for target in block.targets):
                return block.code[-1].origin.line
        return self.instruction_at(pc).origin.line

    def words_of(self, instruction: Instruction) -> list[int]:
        """All but its handler's address."""
        start = self._pc_of[instruction] // 4
        return [*map(int, self.code[start + 2 : self.pc_after(4 * start) // 4])]

    def _new_place(self, bits: int) -> int:
        size = 4 * bits
        start = round_up(self.warp_bytes, min(size, 64))
        self.warp_bytes = start + size
        return start

    def _place_registers(self, short_lived: dict[Atom, Instruction]) -> None:
        """Short-lived registers share places, which keeps a warp in the cache."""
        free: dict[int, list[int]] = defaultdict(list)
        for instruction in self._instructions:
            atoms = dict.fromkeys(
                a for operand in instruction.operands for a in operand if not isinstance(a, int)
            )
            for atom in atoms:
                if atom not in self.places:
                    spare = free[atom.bits] if atom in short_lived else None
                    self.places[atom] = spare.pop() if spare else self._new_place(atom.bits)
                    if isinstance(atom, Special):
                        self.specials[atom] = instruction.origin.line
            for atom in atoms:
                if short_lived.get(atom) is instruction:
                    free[atom.bits].append(self.places[atom])
        self.warp_bytes = round_up(self.warp_bytes, 64)

    def _assemble(self, short_lived: dict[Atom, Instruction]) -> dict[str, list[Instruction]]:
        """Write the code, and give the instructions that want each handler."""
        words, places = [0, 0], self.places  # no block starts at 0
        forms: dict[str, list[Instruction]] = defaultdict(list)
        jumps: list[tuple[int, BasicBlock]] = []
        for number, block in enumerate(self.blocks):
            for instruction in block.code:
                self._pc_of[instruction] = 4 * len(words)
                # Idle lanes have no use for a short-lived register, so writing one needs no mask.
                words += [0, 0, ALL * all(output in short_lived for output in instruction.outputs)]
                words += [
                    a & ALL if isinstance(a, int) else places[a] for o in instruction.operands for a in o
                ]
                extra = list(range(len(self.sites), len(self.sites) + len(instruction.accesses)))
                self.sites += instruction.accesses
                if instruction is block.code[-1]:
                    jumps += [(len(words) + 2 + at, target) for at, target in enumerate(block.targets)]
                    extra = [number, len(block.code), *[0] * len(block.targets)]
                words += extra
                shapes = self.shapes[instruction] = (
                    f"{instruction.shapes},{'+'.join('0' * len(extra))}".strip(",")
                )
                forms[handler[instruction.opcode, shapes].name].append(instruction)
        for at, target in jumps:
            words[at] = self._start(target)
        self.code, self._pcs = np.array(words, np.uint32), [*self._pc_of.values(), 4 * len(words)]
        return forms

    def _start(self, block: BasicBlock) -> int:
        return self._pc_of[block.code[0]]

    def link(self, forms: dict[str, list[Instruction]]) -> None:
        """Point instructions at their handlers, by the handlers' names."""
        for name, [first, *_] in forms.items():
            try:
                linker().load(name)
            except UnknownFormError:
                raise unsupported(first.spelling or first.opcode, first.origin.line) from None
        addresses = linker().addresses(forms)
        for name, instructions in forms.items():
            at = np.array([self._pc_of[instruction] for instruction in instructions]) // 4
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
