"""Counts what a warp's access would cost on a GPU: sectors, cache misses and bank conflicts.

An instruction tends to repeat its pattern of addresses, so the last analysis is kept.
"""

from kernellab.devices.cpu.native.ir import (
    U8,
    U32,
    U64,
    Ref,
    Value,
    Variable,
    each_bit,
    finish,
    load,
    loop,
    lowest_bit,
    minimum,
    popcount,
    select,
    store,
    vector,
    when,
)
from kernellab.devices.cpu.native.jit import routine
from kernellab.devices.cpu.native.state import (
    ALL,
    L1_SECTORS,
    LANE,
    NUMBER_SHIFT,
    Block,
    Machine,
    Site,
    lanes_of,
)


@routine(U64, U32)
def compare_lanes(site_address: Value, lanes: Value) -> None:
    """Find how little each lane's address differs, bit for bit, from any earlier lane's."""
    site = Ref(Site, site_address)
    values = select(lanes_of(lanes), site.pattern, 0)
    before = values.shuffle([32, *range(31)], values.type(0))
    with when((lanes == ALL) & ((values < before).view(U32) == 0)):
        site.novelty = values ^ before
        finish()
    # All pairs, with no branches: scattered addresses would mispredict every one.
    site.novelty, least = values, values
    for lane in range(31):
        earlier = load(U32, site.at("novelty") + 4 * lane, volatile=True)
        least = minimum(least, values ^ earlier | vector(U32, [ALL * (at <= lane) for at in range(32)]))
    site.novelty = least


def _distinct(site: Ref, shift: int) -> Value:
    """Of the lanes last compared, one for each aligned span of `1 << shift` bytes."""
    return (site.novelty >> shift != 0).view(U32)


def _is_new(site: Ref, pattern: Value, lanes: Value, shared: bool) -> Value:
    # The offset keeps lanes below the first one in order, and apart from the mark of an idle lane.
    marked = select(lanes_of(lanes), pattern + (1 << 31), 0)
    new = ((marked != site.pattern).view(U32) != 0) | (site.last_shared != int(shared))
    site.pattern, site.last_shared = marked, int(shared)
    return new


def _keep_if_worst(site: Ref, addresses: Value, lanes: Value) -> None:
    waste = site.last_cost * 64 / site.last_ideal * 64 + popcount(lanes)
    with when(waste > site.worst_waste):
        site.worst_waste, site.worst, site.worst_lanes = waste, addresses, lanes
        site.worst_shared, site.worst_cost, site.worst_ideal = (
            site.last_shared,
            site.last_cost,
            site.last_ideal,
        )


def _lanes_per_phase(size: Value, addresses: Value, lanes: Value) -> Value:
    """A pass moves 128 bytes, so wide accesses take turns. Lanes that pair up halve the turns."""
    pairs_up = []
    for step in (1, 2):
        partners = [lane ^ step for lane in range(32)]
        differ = (addresses != addresses.shuffle(partners)) & lanes_of(lanes).shuffle(partners)
        pairs_up.append((differ.view(U32) & lanes) == 0)
    return select(size <= 4, 32, select(pairs_up[0] | pairs_up[1], U32(256), 128) / size)


@routine(U64, U32, U32)
def count_shared(verb: str, machine_address: Value, index: Value, lanes: Value) -> None:
    machine = Ref(Machine, machine_address)
    site = Ref(Site, machine.sites, index)
    with when(site.size == 0):  # merged into a neighbour
        finish()
    addresses = machine.offsets + site.shift
    first = machine.item("offsets", lowest_bit(lanes)) + site.shift
    with when(_is_new(site, U32(addresses) - (first & ~3), lanes, shared=True)):
        width = _lanes_per_phase(site.size, addresses, lanes)
        rest = Variable(lanes)
        site.last_cost = site.last_ideal = 0
        with loop() as leave_if:
            leave_if(rest.value == 0)
            phase = ((LANE ^ lowest_bit(rest.value)) < width).view(U32) & lanes
            rest.value &= ~phase
            # Lanes that read or write one word share a pass. Atomic ones take turns.
            compare_lanes(site, phase)
            words = _distinct(site, 2)
            if verb == "update":
                words = select((site.combined != 0) & (popcount(words) == 1), words, phase)
            loads = Variable(U8.times(32)(0))
            for lane in each_bit(words):
                loads.value += U8(LANE) == U8(site.item("pattern", lane) >> 2 & 31)
            site.last_cost += loads.value.reduce("umax")
            site.last_ideal += 1
        _keep_if_worst(site, addresses, lanes)
    site.shared_requests += 1
    site.passes += site.last_cost
    site.conflicts += site.last_cost - site.last_ideal


def _misses(cache: Value, slot: Value, tag: Value) -> Value:
    """Look in a direct-mapped cache, and put the tag there."""
    missed = load(U32, cache + slot * 4) != tag
    store(cache + slot * 4, tag)
    return missed


@routine(U64, U32, U32, U64)
def count_global(verb: str, machine_address: Value, index: Value, lanes: Value, first: Value) -> None:
    machine = Ref(Machine, machine_address)
    site = Ref(Site, machine.sites, index)
    with when(site.size == 0):
        finish()
    addresses = U32(machine.offsets) + (first & 127)
    with when(_is_new(site, addresses, lanes, shared=False)):
        compare_lanes(site, lanes)
        site.last_leaders = _distinct(site, 5)
        site.last_cost = popcount(site.last_leaders)
        site.last_lines = popcount(_distinct(site, 7))
        site.last_ideal = (popcount(_distinct(site, 0)) * site.size + 31) / 32
        _keep_if_worst(site, addresses + (first & ~127), lanes)
    site.global_requests += 1
    site.sectors += site.last_cost
    site.ideal_sectors += site.last_ideal
    site.lines += site.last_lines
    if verb == "update":
        with when(site.previous == first):
            same = (machine.offsets == 0).view(U32) & lanes
            site.contended += select((site.combined != 0) & (same == lanes), 1, popcount(same))
        site.previous = first

    # Each block starts with an empty L1, and writes go through it.
    stagger, owner = U32(first >> NUMBER_SHIFT) * 0x9E3779B1, Ref(Block, machine.block).serial * 0x85EBCA6B
    l1, l2, l2_mask = machine.l1, machine.l2, U32(machine.l2_mask)
    from_l2, from_dram = Variable(U64(0)), Variable(U64(0))
    for lane in each_bit(site.last_leaders):
        sector = U32(first + machine.item("offsets", lane) >> 5) + stagger
        slot = (sector * 0x9E3779B1 >> 16) % L1_SECTORS
        with when(_misses(l1, slot, sector + owner) if verb == "read" else lanes != 0):
            from_l2.value += 1
            from_dram.value += _misses(l2, sector & l2_mask, sector)
    machine.l2_sectors += from_l2.value
    machine.dram_sectors += from_dram.value
