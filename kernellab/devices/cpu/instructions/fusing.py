"""One handler for a whole run of arithmetic, whose values then stay in the processor's own registers."""

from __future__ import annotations

from kernellab.devices.cpu.instructions.handler import Op, perform, put_register
from kernellab.devices.cpu.native.ir import U32, Type, Value
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.scheduler import HANDLER, jump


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
        self.known[place], self.written[place] = value, self.words[2]


@routine(*HANDLER)
def fused(constants: str, run: str, ip: Value, warp: Value, machine: Value, mask: Value) -> None:
    """`constants` is a list of place/bits/value, and `run` of opcode/shapes/words, each joined by `;`."""
    known, written, flushed = dict[int, Value](), dict[int, int](), dict[str, Value]()
    for constant in filter(None, constants.split(";")):
        place, bits, value = map(int, constant.split("/"))
        known[place] = Type("u", bits, 32)(value)
    for instruction in run.split(";"):
        opcode, shapes, words = instruction.split("/")
        op = _FusedOp(opcode, shapes, ip, warp, machine, mask)
        op.words, op.known, op.written, op.flushed = (
            [0, 0, *map(int, words.split(","))],
            known,
            written,
            flushed,
        )
        perform(op)
        ip = op.following
    for place, spare_lanes in written.items():
        put_register(warp + place, known[place], mask | spare_lanes)
    jump(ip, op.warp, op.machine, mask)
