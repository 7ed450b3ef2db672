"""Turns a kernel, and the functions that it calls, into basic blocks of plain instructions.

Guards become branches. A call becomes a jump: each function has its own registers, each call depth has a
frame of local memory for arguments, and a recursive call saves the caller's registers there.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from kernellab.devices.cpu.native.state import DEPTH_SHIFT, LOCAL, MAX_DEPTH, NUMBER_SHIFT, PARAMETERS
from kernellab.devices.cpu.ptx.graph import (
    Access,
    Atom,
    BasicBlock,
    Instruction,
    arrange,
    components,
    senses,
    skip_empty,
)
from kernellab.devices.cpu.ptx.layout import (
    Layout,
    array_start,
    call_area,
    depot_parts,
    is_stack_pointer,
    packed,
)
from kernellab.devices.cpu.ptx.reader import Ptx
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
ARGUMENTS = PARAMETERS << NUMBER_SHIFT | 1 << NUMBER_SHIFT - 1
_NO_RESULT = re.compile(
    r"st\.|red\.|membar|fence|nanosleep|prefetch|pmevent|trap|brkpt|service|copy\.|wmma\.store|mbarrier\.in"
)
_ZERO, _EVERY_LANE, _DEEPER = Constant(32, 0), Constant(32, 0xFFFFFFFF), Constant(64, 1 << DEPTH_SHIFT)


@cache
def _accesses(opcode: str) -> tuple[tuple[str, str, int, bool], ...]:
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
    if name == "copy":
        return ("wrote", "shared", int(modifiers[0]), False), ("read", "global", int(modifiers[0]), False)
    if name == "ldmatrix" or opcode.startswith(("wmma.load", "wmma.store")):
        return (("wrote" if "store" in modifiers else "read", space, 16, False),)
    return ()


class Lowered:
    """A whole kernel. `blocks` are in their final order, and `frame` holds the address of a thread's frame."""

    def __init__(self, ptx: Ptx, symbol: str, layout: Layout, line: int) -> None:
        self.ptx, self.layout, self.frame = ptx, layout, Register(64)
        self.arguments, self.argument_bytes = packed(ptx.function(symbol).parameters)
        self.stubs: list[BasicBlock] = []
        self.call_lines: list[int] = []  # by the number that a call leaves in its callee's frame
        self.pointed_to: list[str] = []
        self._seen: set[Variable | str] = set()
        self.functions = {symbol: _FunctionLowering(self, ptx.function(symbol), line, is_kernel=True)}
        while waiting := [f for f in self.functions.values() if not f.blocks]:
            for function in waiting:
                function.lower_body()
            for function in list(self.functions.values()):
                function.lower_indirect_calls()

        groups = list(components([self.functions[symbol]], lambda function: function.callees))
        recursive = [function.finish(group) for group in groups for function in group]
        self.depth_limit = MAX_DEPTH if any(recursive) else len(groups) + 1
        helpers = [f for group in groups for f in group if not f.is_kernel]
        calls_poll = any(senses(i) for f in helpers for block in f.blocks for i in block.code)
        # Callees come first, so that lanes in a call catch up with the lanes that went past it.
        bodies = [block for group in groups for f in group for block in f.arranged(calls_poll)]
        reached, stubs = set(bodies), set(self.stubs)
        self.blocks = [b for b in self.stubs if b in reached] + [b for b in bodies if b not in stubs]
        self.entry = self.functions[symbol].entry

    def function(self, name: str, line: int) -> _FunctionLowering:
        if not self.ptx.defines(name):
            raise unsupported(name, line)
        if name not in self.functions:
            self.functions[name] = _FunctionLowering(self, self.ptx.function(name), line)
        return self.functions[name]

    def note(self, target: Variable | str) -> None:
        """Follow an address to the functions that it may lead to."""
        if target in self._seen:
            return
        self._seen.add(target)
        if isinstance(target, str):
            self.pointed_to += [target] * self.ptx.defines(target)
        elif re.search(r"(^|[{,(])\s*[A-Za-z_$]", target.initialiser):
            for item in self.ptx.contents(target):
                if not isinstance(item, Constant):
                    self.note((item if isinstance(item, Symbol) else item[0]).target)


class _FunctionLowering:
    def __init__(self, kernel: Lowered, function: Function, line: int, is_kernel: bool = False) -> None:
        self._kernel, self._layout, self._function, self.is_kernel = (
            kernel,
            kernel.layout,
            function,
            is_kernel,
        )
        self._line, self._origin = line, Origin(line)  # code with no line of its own takes its first caller's
        self.entry, self._exit = BasicBlock(), BasicBlock()
        self.blocks: list[BasicBlock] = []
        self.callees: list[_FunctionLowering] = []
        self._block = self.entry
        self._labels: dict[Label, BasicBlock] = {}
        self._returns: list[tuple[int, BasicBlock]] = []
        self._calls: list[tuple[_FunctionLowering, BasicBlock]] = []
        self._indirect: list[tuple[Register, int, BasicBlock, BasicBlock, Origin, set[str]]] = []
        self._in_frame: dict[Variable, int] = {}  # from this call's frame; outgoing ones are a frame deeper
        self._parts: dict[int, int] = {}
        self._frame_end = 0

    # Building

    def _add(self, opcode: str, *operands: Sequence[Atom], spelling: str = "") -> None:
        accesses = tuple(
            Access(verb, space, size, self._origin, strong, self._origin.library or ".exch" in opcode)
            for verb, space, size, strong in _accesses(opcode)
        )
        writes = not _NO_RESULT.match(opcode)
        self._block.code.append(
            Instruction(opcode, [*map(list, operands)], self._origin, spelling, writes, accesses)
        )

    def _compute(self, bits: int, opcode: str, *sources: Atom) -> Register:
        result = Register(bits)
        self._add(opcode, [result], *([source] for source in sources))
        return result

    def _end(self, opcode: str, *operands: Atom, to: Sequence[BasicBlock] = (), spelling: str = "") -> None:
        self._block.code.append(
            Instruction(opcode, [[a] for a in operands], self._origin, spelling, writes=False)
        )
        self._block.targets = list(to)

    def _begin(self, block: BasicBlock | None = None) -> BasicBlock:
        self._block = block or BasicBlock()
        self.blocks.append(self._block)
        return self._block

    def _pause(self, opcode: str, *operands: Atom, spelling: str = "") -> BasicBlock:
        """End the block with an instruction after which the lanes go on, sooner or later."""
        self._end(opcode, *operands, to=[following := BasicBlock()], spelling=spelling)
        return self._begin(following)

    def _branch_if(self, test: Register | Negated, target: BasicBlock, spelling: str = "") -> None:
        ways = [target, following := BasicBlock()]
        if isinstance(test, Negated):
            test, ways = test.predicate, ways[::-1]
        self._end("branch", test, to=ways, spelling=spelling)
        self._begin(following)

    def _branch_if_equal(self, value: Atom, constant: int, target: BasicBlock) -> None:
        self._branch_if(self._compute(1, "setp.eq.b64", value, Constant(64, constant)), target)

    def _fail(self, why: str) -> None:
        self._add(f"trap.{why}")
        self._end("exit")

    def _label(self, term: Term) -> BasicBlock:
        assert isinstance(term, Label)
        return self._labels.setdefault(term, BasicBlock())

    # Operands

    def _in_local(self, offset: int) -> Register:
        return self._compute(64, "add.s64", self._kernel.frame, Constant(64, offset))

    def _atoms(self, term: Term) -> list[Atom]:
        match term:
            case Register() | Constant():
                return [term]
            case Address(base, offset):
                [register] = self._atoms(base)
                if -(2**31) <= offset < 2**31:
                    return [register, offset]
                return [self._compute(64, "add.s64", register, Constant(64, offset % 2**64)), 0]
            case Negated(predicate):
                return [self._compute(1, "not.pred", predicate)]
            case Special(name) if name.startswith("ctaid."):
                return [self._compute(32, f"special.{name[-1]}")]
            case Special("clock" | "clock64" | "globaltimer" | "globaltimer_lo"):
                return [self._compute(64, "special.clock")]
            case Special():
                return [term]
            case Symbol(Variable() as variable, offset) if variable in self._in_frame:
                return [self._in_local(self._in_frame[variable] + offset)]
            case Symbol(Variable() as variable, offset) if variable in self._kernel.arguments:
                return [Constant(64, ARGUMENTS + self._kernel.arguments[variable] + offset)]
            case Symbol(target):
                self._kernel.note(target)
                return [Constant(64, self._layout.address(term))]
        raise unsupported(f"the address of {term.name}", self._origin.line)

    def _operands(self, statement: Statement) -> list[list[Atom]]:
        return [[atom for term in operand for atom in self._atoms(term)] for operand in statement.operands]

    def _place_in_call_area(self, variables: list[Variable], depth: int) -> None:
        offsets, size = call_area(variables)
        self._layout.call_bytes = max(self._layout.call_bytes, round_up(size, 64))
        self._in_frame |= {v: (depth << DEPTH_SHIFT) + array_start(0) + at for v, at in offsets.items()}

    def _place_variables(self) -> None:
        function = self._function
        if not self.is_kernel:
            self._place_in_call_area(function.results + function.parameters, 0)
        for statement in function.body:
            if isinstance(statement, Statement) and statement.opcode.startswith("call"):
                targets = (term.target for o in statement.operands for term in o if isinstance(term, Symbol))
                self._place_in_call_area(
                    [t for t in targets if isinstance(t, Variable) and t.space == "param"], 1
                )
        offsets, self._frame_end = packed(function.locals)
        for variable, offset in offsets.items():
            starts = depot_parts(function) if variable.name.startswith("__local_depot") else None
            bounds = itertools.pairwise([*(starts or [0]), variable.size])
            parts = {start: self._layout.add_local(offset + start, end - start) for start, end in bounds}
            self._in_frame[variable] = parts[0]
            self._parts = parts if starts else self._parts

    # Statements

    def lower_body(self) -> None:
        self._begin(self.entry)
        self._place_variables()
        if self.is_kernel and self._in_frame:
            self._add("mov.b64", [self._kernel.frame], [Constant(64, LOCAL << NUMBER_SHIFT)])
        for statement in self._function.body:
            if isinstance(statement, Label):
                self._end("goto", to=[self._label(statement)])
                self._begin(self._label(statement))
                continue
            origin, guard = statement.origin, statement.guard
            self._origin = origin if origin.line else Origin(self._line, origin.library)
            if guard is None:
                self._lower(statement)
            elif statement.opcode in ("bra", "bra.uni"):
                self._branch_if(guard, self._label(statement.operands[0][0]), "bra")
            else:
                after = BasicBlock()
                self._branch_if(guard.predicate if isinstance(guard, Negated) else Negated(guard), after)
                self._lower(statement)
                self._end("goto", to=[after])
                self._begin(after)
        self._leave()

    def _leave(self, spelling: str = "") -> None:
        if self.is_kernel or spelling == "exit":
            self._end("exit", spelling=spelling)
        else:
            self._end("goto", to=[self._exit], spelling=spelling)

    def _lower(self, statement: Statement) -> None:
        opcode, terms = statement.opcode, statement.operands
        match opcode.partition(".")[0]:
            case "bra":
                self._end("goto", to=[self._label(terms[0][0])], spelling="bra")
                self._begin()
            case "ret" | "exit" as name:
                self._leave(name)
                self._begin()
            case "brx":
                [index], [table] = self._atoms(terms[0][0]), terms[1]
                assert isinstance(table, Label)
                for at, choice in enumerate(table.choices[:-1]):
                    self._branch_if_equal(index, at, self._label(choice))
                self._end("goto", to=[self._label(table.choices[-1])], spelling="bra")
                self._begin()
            case "call":
                self._call(statement)
            case "bar" | "barrier" if "cluster" not in opcode:
                self._barrier(opcode, self._operands(statement))
            case "shfl" | "vote" | "match" | "redux" if ".sync" in opcode:
                operands = self._operands(statement)
                self._together(opcode, operands, operands[-1][0], operands[1][0])
            case "mma" | "wmma" | "ldmatrix" | "movmatrix":
                self._together(opcode, self._operands(statement), _EVERY_LANE)
                if _accesses(opcode):  # which lane moves which element is not the program's business
                    self._pause("meet", _EVERY_LANE)
            case "cp" if "bulk" not in opcode:
                self._copy(opcode, self._operands(statement))
            case "ld" | "st" if ".param" in opcode:
                self._parameter(statement)
            case "add" if self._parts and is_stack_pointer(terms[1][0]) and isinstance(terms[2][0], Constant):
                part = Constant(64, self._parts[terms[2][0].value])
                self._add("add.s64", self._atoms(terms[0][0]), [self._kernel.frame], [part], spelling=opcode)
            case name:
                operands = self._operands(statement)
                if name in ("addc", "subc", "madc"):
                    operands.append([self._carry])
                if ".cc" in opcode:
                    operands[0].append(self._carry)
                if "L2::cache_hint" in opcode:
                    operands.pop()
                self._add(opcode, *operands, spelling=opcode)

    _carry = Register(1)

    def _parameter(self, statement: Statement) -> None:
        opcode, stores = statement.opcode, statement.opcode.startswith("st")
        [address] = statement.operands[0 if stores else 1]
        assert isinstance(address, Address)
        tail = re.sub(r"^\w+\.param(::\w+)?", "", opcode)
        if isinstance(address.base, Symbol) and address.base.target in self._kernel.arguments:
            assert isinstance(address.base.target, Variable)
            offset = self._kernel.arguments[address.base.target] + address.offset
            results = [atom for term in statement.operands[0] for atom in self._atoms(term)]
            self._add(f"argument{tail}", results, [offset], spelling=opcode)
        else:
            space = (
                ".const" if self.is_kernel and not stores and isinstance(address.base, Register) else ".local"
            )
            self._add(f"{opcode[:2]}{space}{tail}", *self._operands(statement), spelling=opcode)

    def _together(self, opcode: str, operands: list[list[Atom]], members: Atom, *posted: Atom) -> None:
        """Lanes in other branches may meet here too, and must read what was posted before any posts again.

        So the reading is a block of its own, laid out before all other code.
        """
        self._kernel.stubs.append(self._pause("meet", members, *posted))
        self._add(opcode, *operands, spelling=opcode)
        self._pause("goto")

    def _barrier(self, opcode: str, operands: list[list[Atom]]) -> None:
        modifiers, atoms = opcode.split("."), [atom for [atom] in operands]
        if "warp" in modifiers:
            self._pause("meet", atoms[0], spelling=opcode)
            return
        result, vote = (atoms.pop(0), [atoms.pop()]) if "red" in modifiers else (None, [])
        number, *count = atoms
        # Warps with different roles share a barrier from different places, and say how many they are.
        aligned = (modifiers[0] == "bar" or "aligned" in modifiers) and not count
        name = "await" + ".aligned" * aligned + ".vote" * bool(vote) + ".arrive" * ("arrive" in modifiers)
        self._pause(name, number, *(count or [_ZERO]), *vote, spelling=opcode)
        if result is not None:
            self._add(f"verdict.{modifiers[modifiers.index('red') + 1]}", [result], [number])

    def _copy(self, opcode: str, operands: list[list[Atom]]) -> None:
        """Copies are done at once, so waiting for them is nothing."""
        if opcode.startswith("cp.async.mbarrier"):
            if ".noinc" in opcode:
                self._add(f"mbarrier.arrive{opcode.partition('.noinc')[2]}", [Register(64)], operands[0])
        elif not re.match(r"cp\.async\.(commit_group|wait_group|wait_all)$", opcode):
            target, source, [size], *rest = operands[:-1] if "cache_hint" in opcode else operands
            assert isinstance(size, Constant)
            self._add(f"copy.{size.value}", target, source, rest[0] if rest else [size], spelling=opcode)

    # Calls

    def _call(self, statement: Statement) -> None:
        terms = [term for operand in statement.operands for term in operand]
        passed = [t for t in terms if isinstance(t, Symbol) and isinstance(t.target, Variable)]
        callee, following = next(term for term in terms if term not in passed), BasicBlock()
        if isinstance(callee, Register):
            self._end("goto", to=[chooser := BasicBlock()])
            self._indirect.append((callee, len(passed), chooser, following, self._origin, set()))
            self._begin(chooser)
            self._fail("pointer")
        else:
            assert isinstance(callee, Symbol) and isinstance(callee.target, str)
            if callee.target in SERVICES and not self._kernel.ptx.defines(callee.target):
                self._add(f"service.{callee.target}", [self._kernel.frame], spelling="call")
                return
            self._enter(self._kernel.function(callee.target, self._origin.line), following)
        self._begin(following)

    def _enter(self, callee: _FunctionLowering, following: BasicBlock) -> None:
        kernel, caller = self._kernel, self._block
        kernel.call_lines.append(self._origin.line)
        self._add("add.s64", [kernel.frame], [kernel.frame], [_DEEPER])
        self._add("st.local.b32", [kernel.frame, array_start(0)], [Constant(32, len(kernel.call_lines) - 1)])
        self._end("goto", to=[callee.entry], spelling="call")
        caller.resumes = self._begin()
        self._add("sub.s64", [kernel.frame], [kernel.frame], [_DEEPER])
        self._end("goto", to=[following])
        callee._returns.append((len(kernel.call_lines) - 1, caller.resumes))
        self._calls.append((callee, caller))
        self.callees.append(callee)

    def lower_indirect_calls(self) -> None:
        """Compare the pointer with each function whose address is taken. More may turn up later."""
        for pointer, count, chooser, following, self._origin, done in self._indirect:
            for name in [name for name in self._kernel.pointed_to if name not in done]:
                done.add(name)
                function = self._kernel.ptx.function(name)
                if len(function.results) + len(function.parameters) == count:
                    others = self._begin(BasicBlock(chooser.code, chooser.targets))
                    call = self._begin()
                    self._enter(self._kernel.function(name, self._origin.line), following)
                    self._block, chooser.code = chooser, []
                    equal = self._compute(
                        1, "setp.eq.b64", pointer, Constant(64, self._layout.address(Symbol(name)))
                    )
                    self._end("branch", equal, to=[call, others])

    def finish(self, group: list[_FunctionLowering]) -> bool:
        """Add the way back to each caller, and guard the calls within `group`. Says if there are any."""
        if not self.is_kernel:
            self._begin(self._exit)
            link = Register(32)
            self._add("ld.local.b32", [link], [self._kernel.frame, array_start(0)])
            for number, resumes in self._returns:
                self._branch_if_equal(link, number, resumes)
            self._end("exit")
        recursive = [caller for callee, caller in self._calls if callee in group]
        if recursive:
            uses = Counter(
                atom
                for block in self.blocks
                for atom in dict.fromkeys(a for i in block.code for operand in i.operands for a in operand)
            )
            kept = [
                atom for atom, count in uses.items() if count > 1 and isinstance(atom, Register) and atom.name
            ]
            area = self._layout.add_local(round_up(self._frame_end, 8), 8 * len(kept))
            for caller in recursive:
                self._keep_across(caller, kept, area)
        return bool(recursive)

    def _keep_across(self, caller: BasicBlock, registers: list[Register], area: int) -> None:
        assert caller.resumes
        self._origin, frame = caller.code[-1].origin, self._kernel.frame
        for block, before, stores in ((caller, 3, True), (caller.resumes, 1, False)):
            self._block, tail = block, block.code[-before:]
            del block.code[-before:]
            for at, register in enumerate(registers):
                place: list[Atom] = [frame, area + 8 * at]
                operands = (place, [register]) if stores else ([register], place)
                self._add(f"{'st' if stores else 'ld'}.local.b{max(register.bits, 32)}", *operands)
            block.code += tail

    def arranged(self, calls_poll: bool) -> list[BasicBlock]:
        skip_empty(self.blocks)
        return arrange(self.blocks, calls_poll)
