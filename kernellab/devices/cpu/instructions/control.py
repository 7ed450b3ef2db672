"""The instructions that end a basic block. Lowering makes them from PTX's branches, barriers and calls.

Their last operand is the block's number, its length, and where to go next.
"""

from kernellab.devices.cpu.instructions.handler import Op, instruction
from kernellab.devices.cpu.native import races
from kernellab.devices.cpu.native.ir import (
    BOOL,
    U32,
    U64,
    Ref,
    Value,
    load,
    lowest_bit,
    minimum,
    popcount,
    select,
    when,
)
from kernellab.devices.cpu.native.scheduler import (
    PATIENCE,
    barrier_of,
    close_meetings,
    jump,
    reschedule,
    set_aside,
)
from kernellab.devices.cpu.native.state import LANE, Stop, Tally, blend


def leave_block(op: Op) -> Value:
    """Count the visit, and give the first target."""
    tally = Ref(Tally, op.machine.tallies, op.word(-1, 0))
    tally.visits += 1
    tally.lanes += popcount(op.mask)
    op.machine.fuel -= op.word(-1, 1)
    return op.word(-1, 2) if len(op.widths[-1]) > 2 else U32(0)


def _give_way(op: Op) -> None:
    reschedule(op.ip, op.warp, op.machine, op.mask, tail=True)


def _go(op: Op, pc: Value, lanes: Value) -> None:
    with when((pc < op.warp.next) & (op.machine.fuel >= 0)):
        jump(op.machine.code + pc, op.warp, op.machine, lanes)
    set_aside(op.warp, lanes, pc)
    op.warp.ready |= lanes
    _give_way(op)


def _first(op: Op, operand: int) -> Value:
    return op.read(operand, U32)[lowest_bit(op.mask)]


@instruction("goto")
def goto(op: Op) -> None:
    _go(op, leave_block(op), op.mask)


@instruction("branch")
def branch(op: Op) -> None:
    yes, no = leave_block(op), op.word(-1, 3)
    taken = load(U32, op.register(0)) & op.mask
    with when(taken == op.mask):
        _go(op, yes, op.mask)
    with when(taken == 0):
        _go(op, no, op.mask)
    later, behind = select(yes < no, no, yes), select(yes < no, taken, op.mask ^ taken)
    set_aside(op.warp, op.mask ^ behind, later)
    op.warp.ready |= op.mask ^ behind
    op.warp.next = minimum(op.warp.next, later)
    _go(op, minimum(yes, no), behind)


@instruction("poll")
def poll(op: Op) -> None:
    """Go round a loop that may be waiting for another thread, which must then get its turn."""
    pc, warp = leave_block(op), op.warp
    warp.patience -= 1
    with when(warp.patience != 0):
        _go(op, pc, op.mask)
    warp.patience = PATIENCE
    set_aside(warp, op.mask, pc)
    warp.parked |= op.mask
    _give_way(op)


@instruction("exit")
def exit_(op: Op) -> None:
    leave_block(op)
    op.warp.live &= ~op.mask
    with when(op.warp.meeting != 0, rarely=True):
        close_meetings(op.warp, op.machine)
    _give_way(op)


@instruction("meet")
def meet(op: Op) -> None:
    """Post a value for the other lanes, and wait for those in the mask."""
    pc, warp = leave_block(op), op.warp
    members = op.read(0, U32) | U32(1) << LANE
    if len(op.widths) > 2:
        type = U64 if op.widths[1] == [64] else U32
        blend(warp.at(f"posted{type.bits}"), op.read(1, type), op.mask)
    with when((((members & (warp.live & ~op.mask)) != 0).view(U32) & op.mask) == 0):
        races.order_groups(warp, op.machine, op.mask, members)
        _go(op, pc, op.mask)
    blend(warp.at("members"), members, op.mask)
    set_aside(warp, op.mask, pc)
    warp.meeting |= op.mask
    close_meetings(warp, op.machine)
    _give_way(op)


@instruction("await")
def await_barrier(op: Op) -> None:
    """Takes the barrier's number, the threads it expects (0 for all), its bit for `past`, and a vote."""
    pc, warp, number = leave_block(op), op.warp, _first(op, 0) & 15
    barrier = barrier_of(op.block, number)
    barrier.expected, barrier.mark = _first(op, 1), op.word(2)
    with when((warp.barred != 0) & (warp.barrier != number), rarely=True):
        barrier.split = 1
    if op.option("aligned"):
        with when((barrier.pc != 0) & (barrier.pc != pc), rarely=True):
            barrier.split = 1
        barrier.pc = pc
    if op.option("vote"):
        barrier.ayes += popcount(op.read(3, BOOL).view(U32) & op.mask)
        barrier.voters += popcount(op.mask)
    warp.barrier, warp.passing = number, bool(op.option("arrive"))
    set_aside(warp, op.mask, pc)
    warp.barred |= op.mask
    _give_way(op)


@instruction("past")
def past_barriers(op: Op) -> None:
    op.block.past |= op.word(0)


@instruction("verdict")
def verdict(op: Op) -> Value:
    """The result of the votes at a barrier that has just opened."""
    barrier = barrier_of(op.block, _first(op, 1) & 15)
    ayes = barrier.last_ayes
    return {"popc": ayes, "and": ayes == barrier.last_voters, "or": ayes != 0}[op.choice("popc", "and", "or")]


@instruction("service")
def service(op: Op) -> None:
    """Python does the work, and goes on from the next instruction."""
    prints = op.choice("vprintf", "__assertfail", "malloc", "free") == "vprintf"
    with when(op.machine.muted == 0 if prints else BOOL(1)):
        op.stop(Stop.SERVICE)


@instruction("trap", "brkpt")
def trap(op: Op) -> None:
    op.option("pointer")
    op.stop(Stop.TRAP)


@instruction("membar", "fence")
def fence(op: Op) -> None:
    op.ignore("cta", "gl", "gpu", "sys", "sc", "acq_rel", "acquire", "release")
    races.release(op.machine)


@instruction("nanosleep", "prefetch", "prefetchu", "pmevent")
def hint(op: Op) -> None:
    op.ignore("u32", "global", "local", "L1", "L2", "mask")
