"""Decides which lanes of which warp run next.

A warp runs its lanes with the lowest program counter, so lanes that took different branches meet again.
A block runs each warp until it waits. A handler's arguments are always `HANDLER`: the address of its
instruction, the warp, the machine, and the mask of running lanes.
"""

from kernellab.devices.cpu.native import races
from kernellab.devices.cpu.native.ir import (
    U32,
    U64,
    Ref,
    Value,
    Variable,
    call,
    each,
    each_bit,
    either,
    fill,
    finish,
    intrinsic,
    leading_zeros,
    load,
    loop,
    lowest_bit,
    select,
    store,
    when,
)
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.state import (
    NOWHERE,
    POISON,
    THREAD_BITS,
    Barrier,
    Block,
    Machine,
    Stop,
    Warp,
    bit,
    blend,
    lanes_of,
)

HANDLER = (U64, U64, U64, U32)
PATIENCE = 40  # turns of a polling loop before its lanes give way; a contended compare-and-swap needs 32
ROUNDS = 64  # of a block whose warps poll and also write, before another block gets a turn


def jump(ip: Value, warp: Ref, machine: Ref, mask: Value) -> None:
    call(load(U64, ip), ip, warp.address, machine.address, mask, tail=True)


def set_aside(warp: Ref, lanes: Value, pc: Value) -> None:
    blend(warp.at("pcs"), pc.splat(32), lanes)


@routine(*HANDLER)
def reschedule(_ip: Value, warp_address: Value, machine_address: Value, _mask: Value) -> None:
    """Run the ready lanes that are furthest behind."""
    warp, machine = Ref(Warp, warp_address), Ref(Machine, machine_address)
    ready = warp.ready
    with when(ready == 0):
        finish(Stop.YIELD)
    pcs = select(lanes_of(ready), warp.pcs, NOWHERE)
    pc = pcs.reduce("umin")
    chosen = pcs == pc
    mask = chosen.view(U32)
    warp.ready = ready & ~mask
    warp.next = select(chosen, NOWHERE, pcs).reduce("umin")
    ip = machine.code + pc
    with when(machine.fuel < 0, rarely=True):
        warp.ip, warp.mask = ip, mask
        finish(Stop.TICK)
    jump(ip, warp, machine, mask)


@routine(U64, U64)
def close_meetings(warp_address: Value, machine_address: Value) -> None:
    """Release each group of lanes whose live members have all come, with the same mask."""
    warp, machine = Ref(Warp, warp_address), Ref(Machine, machine_address)
    rest = Variable(warp.meeting)
    with loop() as leave_if:
        leave_if(rest.value == 0)
        members = warp.item("members", lowest_bit(rest.value))
        group = (warp.members == members).view(U32) & rest.value
        rest.value &= ~group
        with when((members & warp.live & ~group) == 0):
            warp.meeting &= ~group
            warp.ready |= group
            races.order_lanes(warp, machine, group)


def barrier_of(block: Ref, number: Value) -> Ref:
    return Ref(Barrier, block.at("barriers"), number)


def _warp(machine: Ref, block: Ref, index: Value) -> Ref:
    return Ref(Warp, block.warps + U64(index) * machine.warp_bytes)


def _start_block(machine: Ref, block: Ref) -> None:
    store(block.at("index"), load(U32.times(3), machine.queue))
    machine.queue += 12
    block.serial = machine.serial
    machine.serial += 1
    block.live = block.runnable = (U64(1) << machine.warp_count) - 1
    block.pending = block.spun = block.rounds = block.past = 0
    for index in each(machine.warp_count):
        warp = _warp(machine, block, index)
        warp.live = warp.ready = warp.present
        warp.pcs = machine.entry
        warp.patience, warp.copies_start, warp.copies_end = PATIENCE, 0, 0
        warp.thread = block.serial << THREAD_BITS | index * 32
    fill(block.shared, POISON, machine.shared_bytes)
    races.order_block(machine, block)
    block.started = block.synced


def _next_warp(machine: Ref, pending: Value) -> Value:
    turn = (machine.order >> 1) % machine.warp_count
    rotated = intrinsic("fshr", pending, pending, turn)
    return (select((machine.order & 1) == 0, lowest_bit(rotated), leading_zeros(rotated) ^ 31) + turn) & 31


def _let_through(block: Ref, warp: Ref, index: Value) -> None:
    warp.ready, warp.barred = warp.barred, 0
    block.runnable |= bit(index)


def _file_warp(block: Ref, warp: Ref, index: Value) -> None:
    """Note why a warp has stopped."""
    with either(warp.parked != 0) as (spinning, waiting):
        with spinning:
            warp.ready, warp.parked = warp.parked, 0
            block.spun = 1
        with waiting:
            block.runnable &= ~bit(index)
            with when(warp.live == 0):
                block.live &= ~bit(index)
                block.spun = 0
            with when((warp.barred != 0) & (warp.barred == warp.live)):
                barrier = barrier_of(block, warp.barrier)
                barrier.arrived += 32
                block.open |= bit(warp.barrier)
                with either(warp.passing != 0) as (passing, staying):
                    with passing:
                        _let_through(block, warp, index)
                    with staying:
                        barrier.waiting |= bit(index)


def _open_barriers(machine: Ref, block: Ref) -> None:
    for number in each_bit(block.open):
        barrier = barrier_of(block, number)
        everyone = barrier.waiting == block.live
        enough = select(barrier.expected == 0, everyone, barrier.arrived >= barrier.expected)
        enough |= everyone & (barrier.expected == machine.warp_count * 32)
        with when(enough & ((barrier.split | barrier.mark & block.past) == 0)):
            for index in each_bit(barrier.waiting):
                _let_through(block, _warp(machine, block, index), index)
            with either(everyone) as (whole, part):
                with whole:
                    races.order_block(machine, block)
                with part:
                    races.release(machine)
                    races.acquire(machine)
            barrier.last_ayes, barrier.last_voters = barrier.ayes, barrier.voters
            barrier.arrived = barrier.waiting = barrier.pc = barrier.ayes = barrier.voters = 0
            block.open &= ~bit(number)


@routine(U64)
def run(machine_address: Value) -> None:
    """Run `machine.block`, and then blocks from the queue in its place, until there is a reason to stop."""
    machine = Ref(Machine, machine_address)
    block = Ref(Block, machine.block)
    with loop():
        with when(block.live == 0):
            with when(machine.queue == machine.queue_end):
                finish(Stop.IDLE)
            with when(block.open != 0, rarely=True):  # arrivals that no thread waited for
                block.barriers, block.open = 0, 0
            _start_block(machine, block)
        with when(block.pending == 0):
            with when(block.runnable == 0):
                finish(Stop.DEADLOCK)
            block.pending = block.runnable
            with when(block.spun != 0, rarely=True):
                changed = machine.changed
                block.spun = machine.changed = 0
                block.rounds += 1
                with when((changed == 0) | (block.rounds % ROUNDS == 0)):
                    races.replay(machine)
                    finish(Stop.STALLED)
        index = _next_warp(machine, block.pending)
        warp = _warp(machine, block, index)
        machine.warp = warp.address
        ip, stop = warp.ip, Variable(U32(0))
        with either(ip == 0) as (afresh, resumed):
            with afresh:
                stop.value = reschedule(0, warp, machine, 0)
            with resumed:
                warp.ip = 0
                stop.value = call(load(U64, ip), ip, warp.address, machine.address, warp.mask)
        with when(stop.value != Stop.YIELD):
            finish(stop.value)
        block.pending &= ~bit(index)
        _file_warp(block, warp, index)
        _open_barriers(machine, block)
