"""Turns one function's statements into basic blocks of instructions that each have a handler."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from kernellab.devices.cpu.native.state import DEPTH_SHIFT, LOCAL, NUMBER_SHIFT, PARAMETERS
from kernellab.devices.cpu.ptx.building import Builder, accesses_of
from kernellab.devices.cpu.ptx.graph import Atom, BasicBlock
from kernellab.devices.cpu.ptx.layout import (
    Layout,
    array_start,
    call_area,
    depot_parts,
    is_stack_pointer,
    packed,
)
from kernellab.devices.cpu.ptx.syntax import (
    Address,
    Constant,
    Function,
    Label,
    Negated,
    Origin,
    Register,
    Special,
    Statement,
    Symbol,
    Term,
    Variable,
    unsupported,
)
from kernellab.hardware.gpus import round_up

SERVICES = ("vprintf", "__assertfail", "malloc", "free")
_ARGUMENTS = PARAMETERS << NUMBER_SHIFT | 1 << NUMBER_SHIFT - 1
_ZERO, _EVERY_LANE = Constant(32, 0), Constant(32, 0xFFFFFFFF)
_CARRY = Register(1)
_RESERVED = Variable("the scratch space of cooperative groups", "shared", 16, 288)


class Call(NamedTuple):
    """`start` is an empty block, for the linker to fill. `values` counts the results and the arguments."""

    callee: str | Register
    values: int
    start: BasicBlock
    following: BasicBlock
    origin: Origin


@dataclass
class Context:
    """What a kernel's functions have in common. `frame` holds the address of a thread's current frame."""

    layout: Layout
    arguments: dict[Variable, int]
    frame: Register = field(default_factory=lambda: Register(64))
    stubs: list[BasicBlock] = field(default_factory=list)
    mentioned: list[Variable | str] = field(default_factory=list)  # whose addresses are taken


class Body(Builder):
    """Code that has no line of the user's takes the `caller`'s origin. To return is to go to `exit`."""

    def __init__(
        self, context: Context, function: Function, caller: Origin, *, is_kernel: bool = False
    ) -> None:
        super().__init__(caller)
        self._context, self._layout, self.is_kernel = context, context.layout, is_kernel
        self.exit = BasicBlock()
        self.calls: list[Call] = []
        self._labels: dict[Label, BasicBlock] = {}
        self._in_frame: dict[Variable, int] = {}  # from this call's frame; outgoing ones are a frame deeper
        self._parts: dict[int, int] = {}
        self._place_variables(function)
        if is_kernel and (self._in_frame or self._layout.call_bytes):
            self.add("mov.b64", [context.frame], [Constant(64, LOCAL << NUMBER_SHIFT)])
        for statement in function.body:
            if isinstance(statement, Label):
                self.end("goto", to=[self._label(statement)])
                self.begin(self._label(statement))
            else:
                own = statement.origin
                self.origin = own if own.line else Origin(caller.line, caller.library or own.library)
                self._lower_guarded(statement)
        self._leave()

    def _place_in_call_area(self, variables: list[Variable], depth: int) -> None:
        offsets, size = call_area(variables)
        self._layout.call_bytes = max(self._layout.call_bytes, round_up(size, 64))
        self._in_frame |= {v: (depth << DEPTH_SHIFT) + array_start(0) + at for v, at in offsets.items()}

    def _place_variables(self, function: Function) -> None:
        if not self.is_kernel:
            self._place_in_call_area(function.results + function.parameters, 0)
        for statement in function.body:
            if isinstance(statement, Statement) and statement.opcode.startswith("call"):
                self._place_in_call_area(_passed(statement), 1)
        offsets, self.frame_end = packed(function.locals)
        for variable, offset in offsets.items():
            starts = depot_parts(function) if variable.name.startswith("__local_depot") else None
            bounds = itertools.pairwise([*(starts or [0]), variable.size])
            parts = {start: self._layout.add_local(offset + start, end - start) for start, end in bounds}
            self._in_frame[variable] = parts[0]
            self._parts = parts if starts else self._parts

    def _label(self, term: Term) -> BasicBlock:
        assert isinstance(term, Label)
        return self._labels.setdefault(term, BasicBlock())

    def _atoms(self, term: Term) -> list[Atom]:
        context = self._context
        match term:
            case Register() | Constant():
                return [term]
            case Address(base, offset):
                [register] = self._atoms(base)
                if -(2**31) <= offset < 2**31:
                    return [register, offset]
                return [self.compute(64, "add.s64", register, Constant(64, offset % 2**64)), 0]
            case Negated(predicate):
                return [self.compute(1, "not.pred", predicate)]
            case Special(name) if name.startswith("ctaid."):
                return [self.compute(32, f"special.{name[-1]}")]
            case Special("clock" | "clock64" | "globaltimer" | "globaltimer_lo"):
                return [self.compute(64, "special.clock")]
            case Special("reserved_smem_offset_1"):
                return self._atoms(Symbol(_RESERVED))
            case Special():
                return [term]
            case Symbol(Variable() as variable, offset) if variable in self._in_frame:
                place = Constant(64, self._in_frame[variable] + offset)
                return [self.compute(64, "add.s64", context.frame, place)]
            case Symbol(Variable() as variable, offset) if variable in context.arguments:
                return [Constant(64, _ARGUMENTS + context.arguments[variable] + offset)]
            case Symbol(target):
                context.mentioned.append(target)
                return [Constant(64, self._layout.address(term))]
        raise unsupported(f"the address of {term.name}", self.origin.line)

    def _operands(self, statement: Statement) -> list[list[Atom]]:
        operands = statement.operands[:-1] if "L2::cache_hint" in statement.opcode else statement.operands
        return [[atom for term in operand for atom in self._atoms(term)] for operand in operands]

    def _leave(self, spelling: str = "") -> None:
        if self.is_kernel or spelling == "exit":
            self.end("exit", spelling=spelling)
        else:
            self.end("goto", to=[self.exit], spelling=spelling)

    def _lower_guarded(self, statement: Statement) -> None:
        guard = statement.guard
        if guard is None:
            self._lower(statement)
        elif statement.opcode in ("bra", "bra.uni"):
            self.branch_if(guard, self._label(statement.operands[0][0]), "bra")
        else:
            after = BasicBlock()
            self.branch_if(guard.predicate if isinstance(guard, Negated) else Negated(guard), after)
            self._lower(statement)
            self.end("goto", to=[after])
            self.begin(after)

    def _lower(self, statement: Statement) -> None:
        opcode, terms = statement.opcode, statement.operands
        match opcode.partition(".")[0]:
            case "bra":
                self.end("goto", to=[self._label(terms[0][0])], spelling="bra")
                self.begin()
            case "ret" | "exit" as name:
                self._leave(name)
                self.begin()
            case "brx":
                [index], [table] = self._atoms(terms[0][0]), terms[1]
                assert isinstance(table, Label)
                for at, choice in enumerate(table.choices[:-1]):
                    self.branch_if_equal(index, at, self._label(choice))
                self.end("goto", to=[self._label(table.choices[-1])], spelling="bra")
                self.begin()
            case "call":
                self._call(statement)
            case "bar" | "barrier" if "cluster" not in opcode:
                self._barrier(opcode, self._operands(statement))
            case "shfl" | "vote" | "match" | "redux" if ".sync" in opcode:
                operands = self._operands(statement)
                self._together(opcode, operands, operands[-1][0], operands[1][0])
            case "mma" | "wmma" | "ldmatrix" | "movmatrix":
                self._together(opcode, self._operands(statement), _EVERY_LANE)
                if accesses_of(opcode):  # which lane moves which element is not the program's business
                    self.pause("meet", _EVERY_LANE)
            case "cp" if "bulk" not in opcode:
                self._copy(opcode, self._operands(statement))
            case "ld" | "st" if ".param" in opcode:
                self._parameter(statement)
            case "add" if self._parts and is_stack_pointer(terms[1][0]) and isinstance(terms[2][0], Constant):
                part = Constant(64, self._parts[terms[2][0].value])
                self.add("add.s64", self._atoms(terms[0][0]), [self._context.frame], [part], spelling=opcode)
            case name:
                operands = self._operands(statement)
                if name in ("addc", "subc", "madc"):
                    operands.append([_CARRY])
                if ".cc" in opcode:
                    operands[0].append(_CARRY)
                self.add(opcode, *operands, spelling=opcode)

    def _parameter(self, statement: Statement) -> None:
        opcode, stores = statement.opcode, statement.opcode.startswith("st")
        [address], arguments = statement.operands[0 if stores else 1], self._context.arguments
        tail = re.sub(r"^\w+\.param(::\w+)?", "", opcode)
        match address:
            case Address(Symbol(Variable() as variable), offset) if variable in arguments:
                results = [atom for term in statement.operands[0] for atom in self._atoms(term)]
                self.add(f"argument{tail}", results, [arguments[variable] + offset], spelling=opcode)
            case Address(Register()) if self.is_kernel and not stores:
                self.add(f"ld.const{tail}", *self._operands(statement), spelling=opcode)
            case _:
                self.add(f"{opcode[:2]}.local{tail}", *self._operands(statement), spelling=opcode)

    def _together(self, opcode: str, operands: list[list[Atom]], members: Atom, *posted: Atom) -> None:
        """Lanes in other branches may meet here too, and must read what was posted before any posts again.

        So the reading is a block of its own, a stub, laid out before all other code.
        """
        self._context.stubs.append(self.pause("meet", members, *posted))
        self.add(opcode, *operands, spelling=opcode)
        self.pause("goto")

    def _barrier(self, opcode: str, operands: list[list[Atom]]) -> None:
        modifiers, atoms = opcode.split("."), [atom for [atom] in operands]
        if "warp" in modifiers:
            self.pause("meet", atoms[0], spelling=opcode)
            return
        result, vote = (atoms.pop(0), [atoms.pop()]) if "red" in modifiers else (None, [])
        number, *count = atoms
        # Warps with different roles share a barrier from different places, and say how many they are.
        aligned = (modifiers[0] == "bar" or "aligned" in modifiers) and not count
        name = "await" + ".aligned" * aligned + ".vote" * bool(vote) + ".arrive" * ("arrive" in modifiers)
        self.pause(name, number, *(count or [_ZERO]), 0, *vote, spelling=opcode)
        if result is not None:
            self.add(f"verdict.{modifiers[modifiers.index('red') + 1]}", [result], [number])

    def _copy(self, opcode: str, operands: list[list[Atom]]) -> None:
        match opcode.split(".")[2], operands:
            case "commit_group", []:
                self.add("copies.commit", spelling=opcode)
            case "wait_group", [[Constant(value=groups)]]:
                self.add("copies.wait", [groups + 1], spelling=opcode)
            case "wait_all" | "mbarrier", _:
                self.add("copies.wait", [0], spelling=opcode)
                if ".noinc" in opcode:
                    self.add(f"mbarrier.arrive{opcode.partition('.noinc')[2]}", [Register(64)], operands[0])
            case "ca" | "cg", [target, source, [Constant() as size], *rest]:
                self.add(f"copy.{size.value}", target, source, rest[0] if rest else [size], spelling=opcode)
            case _:
                raise unsupported(opcode, self.origin.line)

    def _call(self, statement: Statement) -> None:
        passed = _passed(statement)
        terms = (term.target if isinstance(term, Symbol) else term for o in statement.operands for term in o)
        callee = next(term for term in terms if isinstance(term, str | Register))
        if callee in SERVICES:
            self.add(f"service.{callee}", [self._context.frame], spelling="call")
        else:
            self.calls.append(Call(callee, len(passed), self.pause("goto"), self.begin(), self.origin))


def _passed(call: Statement) -> list[Variable]:
    targets = (term.target for operand in call.operands for term in operand if isinstance(term, Symbol))
    return [target for target in targets if isinstance(target, Variable)]
