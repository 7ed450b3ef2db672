"""`cp.async`. A copy lands as late as it may, at the wait for its group, and until then its target is poison.

A kernel that forgets to wait therefore goes wrong here too, and not only on a busy GPU.
"""

from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.instructions.memory import Place
from kernellab.devices.cpu.native.ir import (
    BOOL,
    U8,
    U32,
    Ref,
    Value,
    each,
    each_bit,
    load,
    loop,
    minimum,
    select,
    store,
    when,
)
from kernellab.devices.cpu.native.state import COPIES_IN_FLIGHT, POISON, Copy, blend

SIZES = (4, 8, 16)


def _copy_at(op: Op, position: Value) -> Ref:
    return Ref(Copy, op.warp.copies, position % COPIES_IN_FLIGHT)


def _land(op: Op, copy: Ref, lanes: Value) -> None:
    store(op.machine.at("staged"), copy.data)
    for size in SIZES:
        with when((copy.size == size) & (lanes != 0)):
            Place(op, "shared", copy.at("targets"), 32, 0, copy.site).deliver(size, lanes)
    copy.lanes &= ~lanes


def _fetch_some(op: Op, size: int, wanted: Value, into: Value) -> None:
    """The first `wanted` bytes, which need be all that the array holds."""
    for byte in each(size):
        lanes = ((wanted > byte) & (wanted < size)).view(U32) & op.mask
        place = Place(op, "global", op.register(1), op.widths[1][0], op.word(1, 1) + byte, op.word(-1, 1))
        with when(lanes != 0):
            for group in place.groups("read", 1, lanes):
                for lane in each_bit(group):
                    store(into + lane * size + byte, load(U8, place.host(lane)))


@instruction("copy")
def start_copy(op: Op) -> None:
    """The operands are the target, the source, and how many bytes of it to read. The rest are zeros."""
    size, warp = int(op.choice(*map(str, SIZES))), op.warp
    copy = _copy_at(op, warp.copies_end)
    with when(warp.copies_end - warp.copies_start == COPIES_IN_FLIGHT, rarely=True):
        _land(op, copy, copy.lanes)
        warp.copies_start += 1
    ignores = op.widths[2] == [1]
    wanted = select(op.read(2, BOOL), U32(0), size) if ignores else minimum(op.read(2, U32), size)
    whole = (wanted == size).view(U32) & op.mask
    copy.data = 0
    with when(whole != 0):
        Place.of(op, 1, "global", site=1).fetch(size, whole, copy.at("data"))
    with when(((wanted != 0).view(U32) & op.mask & ~whole) != 0, rarely=True):
        _fetch_some(op, size, wanted, copy.at("data"))
    store(op.machine.at("staged"), U8.times(32 * size)(POISON))
    Place.of(op, 0, "shared").deliver(size, op.mask)
    copy.targets, copy.groups = op.read(0, U32) + op.word(0, 1), warp.commits
    copy.lanes, copy.size, copy.site = op.mask, size, op.word(-1, 2)
    warp.copies_end += 1


@instruction("copies")
def commit_or_wait(op: Op) -> None:
    """A wait's operand is how many commits ago a copy must have started, to land now."""
    warp = op.warp
    if op.choice("commit", "wait") == "commit":
        blend(warp.at("commits"), warp.commits + 1, op.mask)
        return
    for position in each(warp.copies_end, warp.copies_start):
        copy = _copy_at(op, position)
        _land(op, copy, (warp.commits - copy.groups >= op.word(0)).view(U32) & copy.lanes & op.mask)
    with loop() as leave_if:
        leave_if(warp.copies_start == warp.copies_end)
        leave_if(_copy_at(op, warp.copies_start).lanes != 0)
        warp.copies_start += 1
