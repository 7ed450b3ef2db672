"""Turns a warp's device addresses into host addresses, checking and counting on the way."""

from kernellab.devices.cpu.native import counters, races
from kernellab.devices.cpu.native.ir import (
    S32,
    S64,
    U32,
    U64,
    Ref,
    Type,
    Value,
    either,
    finish,
    load,
    lowest_bit,
    select,
    when,
)
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.state import (
    ARRAY_SHIFT,
    DEPTH_SHIFT,
    LANE,
    LOCAL,
    NUMBER_SHIFT,
    SHARED,
    UNWATCHED,
    Allocation,
    Block,
    Machine,
    Warp,
    bit,
    lanes_of,
)


class _Access:
    def __init__(self, verb: str, machine: Ref, lanes: Value, size: Value, site: Value) -> None:
        self.verb, self.machine, self.lanes, self.size, self.site = verb, machine, lanes, size, site
        self.leader = lowest_bit(lanes)

    def _refuse_if(self, condition: Value, address: Value) -> None:
        with when(condition, rarely=True):
            machine = self.machine
            machine.fault_address, machine.fault_lane = address, self.leader
            machine.fault_size, machine.fault_site = self.size, self.site
            finish(0)

    def _within(self, allocation: Ref, addresses: Value, offsets: Value, first: Value, also: Value) -> Value:
        """The lanes that lie in the allocation, which the leader must."""
        size = offsets.type.times(0)(allocation.size if self.verb == "read" else allocation.writable_size)
        end = select(size >= self.size, size - self.size + 1, 0)
        aligned = (addresses & (self.size - 1)) == 0
        group = ((offsets < end) & aligned).view(U32) & also
        self._refuse_if((group & bit(self.leader)) == 0, first)
        return group

    def _tag(self) -> Value:
        return load(U32, self.machine.tags + self.site * 4)

    def _is_watched(self) -> Value:
        return (self.machine.checking != 0) & (self._tag() < UNWATCHED)

    def shared(self, addresses: Value, first: Value, candidates: Value) -> None:
        machine, generic = self.machine, U64(first) | SHARED << NUMBER_SHIFT
        index = first >> ARRAY_SHIFT
        self._refuse_if(index >= machine.array_count, generic)
        array = Ref(Allocation, Ref(Block, machine.block).arrays, index)
        start = U32(array.start)
        group = self._within(array, addresses, addresses - start, generic, candidates)
        offsets = select(lanes_of(group), addresses, first) - start
        machine.host, machine.offsets = array.host, offsets
        with when(self._is_watched()):
            races.watch_shared(self.verb, machine, array, offsets, group, self.size, self._tag())
        with when(machine.measuring != 0):
            counters.count_shared[self.verb](machine, self.site, group)
        finish(group)

    def local(self, addresses: Value, first: Value) -> None:
        machine = self.machine
        index, depth = (
            U32(first) >> ARRAY_SHIFT,
            (first >> DEPTH_SHIFT) - (LOCAL << NUMBER_SHIFT - DEPTH_SHIFT),
        )
        self._refuse_if((index >= machine.local_count) | (depth >= machine.depth_limit), first)
        array = Ref(Allocation, machine.locals, index)
        offsets = addresses - (array.start + (depth << DEPTH_SHIFT))
        group = self._within(array, addresses, offsets, first, self.lanes)
        machine.host = Ref(Warp, machine.warp).local + depth * 32 * machine.frame_bytes + array.host
        machine.offsets = select(lanes_of(group), U32(offsets), 0) + LANE * machine.frame_bytes
        finish(group)

    def other(self, addresses: Value, first: Value, counted: bool) -> None:
        machine, number = self.machine, first >> NUMBER_SHIFT
        self._refuse_if(number >= machine.allocation_count, first)
        allocation = Ref(Allocation, machine.allocations, number)
        near = (addresses - (first - (1 << 31)) < 1 << 32).view(U32)
        group = self._within(allocation, addresses, addresses - allocation.start, first, self.lanes & near)
        origin = first - allocation.start
        machine.host = allocation.host + origin
        machine.offsets = select(lanes_of(group), U32(addresses) - U32(first), 0)
        if self.verb != "read":
            allocation.written = 1
        if counted:
            wanted = (machine.thorough & (allocation.watched | allocation.written)) != 0
            with when(wanted & self._is_watched()):
                races.inspect[self.verb](machine, allocation, origin, group, self.size, self._tag())
            with when(machine.measuring != 0):
                counters.count_global[self.verb](machine, self.site, group, first)
        finish(group)


@routine(U64, U64, S32, U32, U32, U32)
def locate(
    space: str,
    bits: str,
    verb: str,
    machine_address: Value,
    register: Value,
    offset: Value,
    lanes: Value,
    size: Value,
    site: Value,
) -> None:
    """Set `machine.host` and `machine.offsets` for the lanes that share the first lane's allocation.

    Gives those lanes, or none if the first lane's access is illegal. The other lanes get offsets that are
    safe to read.
    """
    access = _Access(verb, Ref(Machine, machine_address), lanes, size, site)
    type = Type("u", int(bits))
    bases, base = load(type.times(32), register), load(type, register + access.leader * (type.bits // 8))
    if space == "shared":
        access.shared(U32(bases) + offset, U32(base) + offset, lanes)
        return
    addresses, first = U64(bases) + S64(offset), U64(base) + S64(offset)
    if space == "local":
        access.local(addresses, first)
    elif space != "generic":
        access.other(addresses, first, counted=space == "global")
    else:
        with when(first >> 32 == SHARED << NUMBER_SHIFT - 32):
            access.shared(U32(addresses), U32(first), lanes & (addresses >> 32 == first >> 32).view(U32))
        with either(first >> NUMBER_SHIFT == LOCAL) as (local, other):
            with local:
                access.local(addresses, first)
            with other:
                access.other(addresses, first, counted=True)
