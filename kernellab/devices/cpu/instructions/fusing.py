"""One handler for a whole run of arithmetic, whose values then stay in the processor's own registers."""

from __future__ import annotations

from collections.abc import Callable

from kernellab.devices.cpu.instructions.control import leave_block
from kernellab.devices.cpu.instructions.handler import Op, perform, put_register
from kernellab.devices.cpu.native.ir import F32, U32, Type, Value, Variable, intrinsic, loop
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.scheduler import HANDLER, jump


def _opaque(value: Value) -> Value:
    """Keeps LLVM from rewriting across instructions, so that each is the same code as its tested handler.

    Left to itself, LLVM 22 turns a signed product, a shift and a truncation into a wrong `pmulhw`.
    """
    return value if value.type.bits == 1 else intrinsic("arithmetic.fence", value.view(F32)).view(value.type)


class _FusedOp(Op):
    """Its words are known now. `known` has the registers' values, which in idle lanes mean nothing."""

    words: list[int]
    known: dict[int, Value]
    written: dict[int, int]  # with the lanes that each may overwrite

    def word(self, operand: int, part: int = 0) -> Value:
        return U32(self.words[self.position(operand, part)])

    def held(self, operand: int, part: int) -> Value:
        place = self.words[self.position(operand, part)]
        if place not in self.known:
            self.known[place] = super().held(operand, part)
        return self.known[place]

    def hold(self, value: Value, part: int, lanes: Value | None) -> None:
        place = self.words[self.position(0, part)]
        self.known[place], self.written[place] = _opaque(value), self.words[2]
        if value.text in self.flushed:
            self.flushed[self.known[place].text] = self.flushed[value.text]


def _repeat(ops: Callable[[], list[_FusedOp]], branch: _FusedOp, way: int) -> None:
    """Go round a loop of one block for as long as all its lanes do. Its body has just been run."""
    known, flushed = branch.known, branch.flushed
    bits = {place: Variable(known[place]) for place in branch.written}
    reals = {place: Variable(flushed[known[place].text]) for place in bits if known[place].text in flushed}

    def recall() -> None:
        known.update({place: variable.value for place, variable in bits.items()})
        flushed.update({known[place].text: variable.value for place, variable in reals.items()})

    with loop() as leave_if:
        recall()
        taken = branch.held(0, 0).view(U32)
        leave_if(((taken if way else ~taken) & branch.mask) != 0)
        leave_if(branch.machine.fuel < 0)
        leave_block(branch)
        for op in ops():
            perform(op)
        for place, variable in reals.items():
            variable.value = flushed[known[place].text]
        for place, variable in bits.items():
            variable.value = known[place]
    recall()


@routine(*HANDLER)
def fused(constants: str, run: str, way: str, ip: Value, warp: Value, machine: Value, mask: Value) -> None:
    """`constants` is a list of place/bits/value, and `run` of opcode/shapes/words, each joined by `;`.

    If there is a `way`, the run ends with a branch, and that one of its targets is the run's own start.
    """
    known, written, flushed = dict[int, Value](), dict[int, int](), dict[str, Value]()
    for constant in filter(None, constants.split(";")):
        place, bits, value = map(int, constant.split("/"))
        known[place] = _opaque(Type("u", bits, 32)(value))
    steps = run.split(";")

    def op_of(step: str) -> _FusedOp:
        opcode, shapes, words = step.split("/")
        op = _FusedOp(opcode, shapes, ip, warp, machine, mask)
        op.words, op.known, op.written, op.flushed = (
            [0, 0, *map(int, words.split(","))],
            known,
            written,
            flushed,
        )
        return op

    branch = op_of(steps.pop()) if way else None
    for op in (ops := [*map(op_of, steps)]):
        perform(op)
    if branch:
        _repeat(lambda: [*map(op_of, steps)], branch, int(way))
    for place, spare_lanes in written.items():
        put_register(warp + place, known[place], mask | spare_lanes)
    jump(ip + 4 * sum(len(op.words) for op in ops), op.warp, op.machine, mask)
