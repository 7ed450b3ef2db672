"""Finds accesses by two threads that nothing puts in order.

Every access is stamped with a clock that ticks at each synchronisation. An earlier access is in order if a
barrier came after it, or a meeting of the two lanes, or both a release by its block and an acquire by the
later one. The last rule forgives more than the memory model does, so that correct code is never blamed.

Most shared reads fall between barriers with no write near them. They only go into a journal, which the next
barrier throws away, and which is replayed into the cells if such a write does come.
"""

from collections.abc import Callable, Iterable
from functools import partial

from kernellab.devices.cpu.native.ir import (
    BOOL,
    U8,
    U16,
    U32,
    U64,
    Operand,
    Ref,
    Type,
    Value,
    Variable,
    call,
    each,
    each_bit,
    either,
    finish,
    gather,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    store,
    when,
)
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.state import (
    ALL,
    IN_FLIGHT,
    JOURNAL_LENGTH,
    LENIENT,
    MAX_HAZARDS,
    RELEASE_SLOTS,
    STRONG,
    THREAD_BITS,
    Allocation,
    Block,
    Cell,
    DeferredRead,
    Hazard,
    Machine,
    Warp,
    lanes_of,
)


def _tick(machine: Ref) -> Value:
    machine.clock += 1
    return machine.clock


def order_block(machine: Ref, block: Ref) -> None:
    block.synced = _tick(machine)
    machine.deferred = 0
    for index in each(machine.array_count):
        array = Ref(Allocation, block.arrays, index)
        array.read_low = array.write_low = ALL
        array.read_high = array.write_high = 0


def order_lanes(warp: Ref, machine: Ref, lanes: Value) -> None:
    with either(lanes == warp.live) as (whole, part):
        with whole:
            warp.synced = _tick(machine)
        with part:
            join_clocks(warp, lanes, _tick(machine))


@routine(U64, U32, U32)
def join_clocks(warp_address: Value, lanes: Value, now: Value) -> None:
    warp = Ref(Warp, warp_address)
    joined = Variable(select(lanes_of(lanes), now, 0))
    for lane in each_bit(lanes):
        joined.value = maximum(joined.value, load(U32.times(32), warp.at("clocks", lane * 32)))
    for lane in each_bit(lanes):
        store(warp.at("clocks", lane * 32), joined.value)


def release(machine: Ref) -> None:
    store(machine.at("released", Ref(Block, machine.block).serial % RELEASE_SLOTS), _tick(machine))


def acquire(machine: Ref) -> None:
    Ref(Block, machine.block).acquired = _tick(machine)


def _stamp(machine: Ref) -> Value:
    """Of the running warp's lane 0."""
    return U64(machine.clock) << 32 | Ref(Warp, machine.warp).thread


@routine(U64, U64, U32, U64)
def unordered(machine_address: Value, earlier: Value, tag: Value, now: Value) -> None:
    machine = Ref(Machine, machine_address)
    block, warp = Ref(Block, machine.block), Ref(Warp, machine.warp)
    time, thread, me = U32(earlier >> 32), U32(earlier), U32(now)
    with when((thread ^ me) < 32):
        heard = maximum(warp.synced, warp.item("clocks", (me & 31) * 32 + (thread & 31)))
        with when(time < heard):
            finish(False)
    released = ((tag & STRONG) != 0) | (
        time < machine.item("released", (thread >> THREAD_BITS) % RELEASE_SLOTS)
    )
    finish(~(released & (time < block.acquired)))


@routine(U64, U64, U32, U64, U32, U64, U32)
def report(
    machine_address: Value,
    address: Value,
    size: Value,
    first: Value,
    first_tag: Value,
    second: Value,
    tag: Value,
) -> None:
    machine = Ref(Machine, machine_address)
    for index in each(machine.hazard_count):
        known = Ref(Hazard, machine.hazards, index)
        with when((known.first_tag == first_tag) & (known.second_tag == tag)):
            finish()
    with when(machine.hazard_count < MAX_HAZARDS):
        new = Ref(Hazard, machine.hazards, machine.hazard_count)
        new.address, new.size, new.first, new.second = address, size, first, second
        new.first_tag, new.second_tag = first_tag, tag
        machine.hazard_count += 1


class _Cells:
    """The shadow of one allocation, as the running block sees it."""

    def __init__(self, machine: Ref, allocation: Ref, size: Value) -> None:
        with when(U32(1) << allocation.grain > minimum(size, 4), rarely=True):
            call(machine.refine, allocation.address, size)
        self.grain, self.shadow, self.shadowed = U64(allocation.grain), allocation.shadow, allocation.shadowed
        self.count = U64(size) >> self.grain
        self.machine, self.allocation, block = machine, allocation, Ref(Block, machine.block)
        self.started, self._horizon = U64(block.started) << 32, U64(block.synced) << 32
        self._stale = select(allocation.shared != 0, self._horizon, 1)
        # Whatever another block left in shared memory is stale, but in global memory it still matters.
        self._reach = select(allocation.shared != 0, U32(ALL), (1 << THREAD_BITS) - 1)

    def at(self, offset: Value, index: Value) -> Ref:
        return Ref(Cell, self.shadow, (offset >> self.grain) + index)

    def is_stale(self, stamp: Value) -> Value:
        """A quicker test than `distance`, which clears fewer."""
        return stamp < self._stale

    def distance(self, earlier: Value, now: Value) -> Value:
        """0 if `earlier` plainly cannot race with `now`. Otherwise larger for a thread further away."""
        apart = U32(earlier ^ now)
        return select((earlier == 0) | (earlier < self._horizon) & (apart <= self._reach), 0, apart)

    def note_read(self, cell: Ref, now: Value, tag: Value) -> None:
        """Of the older reads, keep the one that a write by this thread is likelier to race with."""
        last = cell.read
        with when(self.distance(last, now) > self.distance(cell.other, now)):
            cell.other, cell.other_tag = last, cell.read_tag
        cell.read, cell.read_tag = now, tag


@routine(U64)
def replay(machine_address: Value) -> None:
    machine = Ref(Machine, machine_address)
    for position in each(machine.deferred):
        read = Ref(DeferredRead, machine.journal, position)
        cells = _Cells(machine, Ref(Allocation, read.allocation), read.size)
        for lane in each_bit(read.lanes):
            offset = U64(read.item("offsets", lane))
            with when(offset < cells.shadowed):
                for index in each(cells.count):
                    cells.note_read(cells.at(offset, index), read.stamp + lane, read.tag)
    machine.deferred = 0


class _Inspection:
    """One lane's access, cell by cell."""

    def __init__(self, cells: _Cells, offset: Value, now: Value, size: Value, tag: Value) -> None:
        self._cells, self._offset, self._now, self._size, self._tag = cells, offset, now, size, tag

    def blame(self, earlier: Operand, earlier_tag: Operand) -> None:
        address = self._cells.allocation.start + self._offset
        report(self._cells.machine, address, self._size, earlier, earlier_tag, self._now, self._tag)

    def _check(self, earlier: Value, earlier_tag: Value) -> None:
        suspect = (self._cells.distance(earlier, self._now) != 0) & ((self._tag & earlier_tag & STRONG) == 0)
        with (
            when(suspect, rarely=True),
            when(unordered(self._cells.machine, earlier, earlier_tag, self._now) != 0),
        ):
            self.blame(earlier, earlier_tag)

    def read(self, cell: Ref) -> None:
        written = cell.write
        with when(((cell.write_tag & IN_FLIGHT) != 0) & (written >= self._cells.started), rarely=True):
            self.blame(written, cell.write_tag)
        with (
            when(~self._cells.is_stale(written)),
            when((cell.agreed == 0) | (U32(written ^ self._now) >= 32)),
        ):
            self._check(written, cell.write_tag)
        self._cells.note_read(cell, self._now, self._tag)

    def write(self, cell: Ref, same: Value) -> None:
        """Threads that write the `same` value agree: none of them can tell whose write it reads."""
        written, agreed = cell.write, Variable(BOOL(0))
        with when(~self._cells.is_stale(maximum(written, maximum(cell.read, cell.other)))):
            again = (cell.agreed != 0) & (U32(written) == U32(self._now))
            agreed.value = same & ((self._cells.distance(written, self._now) != 0) | again)
            with when(~agreed.value):
                self._check(written, cell.write_tag)
                self._check(cell.read, cell.read_tag)
                self._check(cell.other, cell.other_tag)
                with when((self._tag & STRONG) == 0):
                    cell.read = cell.other = 0
        cell.write, cell.write_tag, cell.agreed = self._now, self._tag, agreed.value


def _exchange(type: Type, target: Value, source: Value) -> Value:
    """Copy one cell's bytes early, for the next lane to compare with, and say if they were there already."""
    new = load(type, source)
    same = load(type, target) == new
    store(target, new)
    return same


@routine(U64, U64, U64, U32, U32, U32)
def inspect(
    verb: str, machine_address: Value, address: Value, origin: Value, lanes: Value, size: Value, tag: Value
) -> None:
    """Check an access against its cells, and record it there. `verb` is read, write or update."""
    machine, allocation = Ref(Machine, machine_address), Ref(Allocation, address)
    cells, stamp, host = _Cells(machine, allocation, size), _stamp(machine), allocation.host
    wants_written = (allocation.shared != 0) & (machine.thorough != 0) & ((tag & LENIENT) == 0)
    born = select(wants_written, cells.started, 0)

    def visit(
        lane: Value, offset: Value, steps: Iterable[Value], exchange: Callable[[Value, Value], Value]
    ) -> None:
        inspection = _Inspection(cells, offset, stamp + lane, size, tag)
        if verb != "write":
            with when(cells.at(offset, U64(0)).write < born, rarely=True):
                inspection.blame(0, 0)
        for index in steps:
            cell, step = cells.at(offset, index), index << cells.grain
            if verb == "read":
                inspection.read(cell)
            elif verb == "write":
                inspection.write(
                    cell, exchange(host + offset + step, machine.at("staged", lane * size + step))
                )
            else:
                inspection.write(cell, BOOL(0))

    def of_any_grain(target: Value, source: Value) -> Value:
        same = Variable(BOOL(0))
        for grain, type in enumerate((U8, U16, U32)):
            with when(cells.grain == grain):
                same.value = _exchange(type, target, source)
        return same.value

    with either((size == 4) & (cells.count == 1)) as arms:  # the usual case gets a loop of its own
        for arm, one_word in zip(arms, (True, False), strict=True):
            with arm:
                for lane in each_bit(lanes):
                    offset = origin + machine.item("offsets", lane)
                    with when(offset < cells.shadowed):
                        if one_word:
                            visit(lane, offset, [U64(0)], partial(_exchange, U32))
                        else:
                            visit(lane, offset, each(cells.count), of_any_grain)


def watch_shared(
    verb: str, machine: Ref, array: Ref, offsets: Value, lanes: Value, size: Value, tag: Value
) -> None:
    """`offsets` are from the array's start, and the idle lanes repeat a running one's."""
    low, high = offsets.reduce("umin"), offsets.reduce("umax") + size
    if verb != "read":
        with when((low < array.read_high) & (high > array.read_low) & (machine.deferred != 0)):
            replay(machine)
        array.write_low, array.write_high = minimum(array.write_low, low), maximum(array.write_high, high)
        inspect[verb](machine, array, 0, lanes, size, tag)
        return
    urgent = Variable((low < array.write_high) & (high > array.write_low))
    with when(machine.thorough != 0):
        unread = ~(U32(ALL) >> (U32(4) - minimum(size, 4)) * 8)
        urgent.value |= ((gather(U32, array.host, offsets) | unread) == ALL).view(U32) != 0
    with either(urgent.value) as (now, later):
        with now:
            inspect[verb](machine, array, 0, lanes, size, tag)
        with later:
            array.read_low, array.read_high = minimum(array.read_low, low), maximum(array.read_high, high)
            read = Ref(DeferredRead, machine.journal, machine.deferred)
            read.offsets, read.allocation, read.stamp = offsets, array.address, _stamp(machine)
            read.lanes, read.size, read.tag = lanes, size, tag
            machine.deferred += 1
            with when(machine.deferred == JOURNAL_LENGTH, rarely=True):
                replay(machine)


def order_groups(warp: Ref, machine: Ref, lanes: Value, members: Value) -> None:
    """Lanes that run together may still name different masks, as the tiles of a warp do."""
    with either(((members & warp.live) == warp.live).view(U32) & lanes == warp.live) as (whole, tiles):
        with whole:
            warp.synced = _tick(machine)
        with tiles:
            warp.members = select(lanes_of(lanes), members, warp.members)
            join_groups(warp, machine, lanes)


@routine(U64, U64, U32)
def join_groups(warp_address: Value, machine_address: Value, lanes: Value) -> None:
    warp, machine = Ref(Warp, warp_address), Ref(Machine, machine_address)
    for lane in each_bit(lanes):
        group = (warp.members == warp.item("members", lane)).view(U32) & lanes
        with when(lowest_bit(group) == lane):
            join_clocks(warp, group, _tick(machine))
