"""The state of a launch, as both Python and the native code see it.

A device address is an allocation's number in the top 20 bits, and a place near the middle of the rest. A
stray pointer therefore still names the array that it left, and never reaches host memory. Shared and local
memory each have one number, and divide its low 32 bits among their arrays in the same way. A local address
also holds the call depth, above those 32 bits.
"""

from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from kernellab.devices.cpu.native.ir import BOOL, U32, Value, load, select, store, vector

ALL = 0xFFFFFFFF
NOWHERE = 0xFFFFFFFF  # later than every program counter

NUMBER_SHIFT, DEPTH_SHIFT, ARRAY_SHIFT = 44, 32, 22
SHARED, LOCAL, FUNCTIONS, PARAMETERS, GRID_SYNC = 1, 2, 3, 4, 6
FIRST_FREE = 8  # from here on, odd numbers are constant memory
MAX_ARRAYS = 1 << (32 - ARRAY_SHIFT)
MAX_DEPTH = 1024

POISON = 0xFF  # fills new shared memory: NaN in every real type
THREAD_BITS = 10  # a thread's serial number is its block's, then this many bits
# An access's tag says if it is atomic or volatile, may read what nothing wrote, or starts a copy.
STRONG, LENIENT, IN_FLIGHT, TAG_SHIFT = 1, 2, 4, 3
UNWATCHED = 1 << 16  # beyond the bits that a cell keeps
COPIES_IN_FLIGHT = 256  # for each warp
JOURNAL_LENGTH = 4096
MAX_HAZARDS = 16
RELEASE_SLOTS = 1 << 12
L1_SECTORS = 1 << 11


class Stop(IntEnum):
    """Why the native code came back."""

    YIELD = 0  # the warp can do no more for now; only the scheduler sees this
    IDLE = 1  # the queue of blocks is empty
    TICK = 2  # time to look at the clock
    STALLED = 3  # the block seems to wait for another
    SERVICE = 4  # a call of printf or the like
    DEADLOCK = 5
    BAD_ACCESS = 6
    TRAP = 7
    PARTIAL_WARP = 8


def _fields(**groups: str) -> list[tuple[str, type]]:
    """Fields by type. `name*32` is an array."""
    types = {"u8": c_uint8, "u16": c_uint16, "u32": c_uint32, "u64": c_uint64, "s32": c_int32, "s64": c_int64}
    fields: list[tuple[str, type]] = []
    for type_name, names in groups.items():
        for name, _, length in (word.partition("*") for word in names.split()):
            fields.append((name, types[type_name] * int(length) if length else types[type_name]))
    return fields


class Allocation(Structure):
    """`start` is its device address. A local array's `host` is its offset in a frame.

    `shadow` holds a `Cell` for each `1 << grain` of its first `shadowed` bytes. The four bounds enclose what
    was read and written in a shared array since the last barrier.
    """

    _fields_ = _fields(
        u64="start host size writable_size shadow shadowed",
        u32="grain read_low read_high write_low write_high",
        u8="shared watched written",
    )


class Cell(Structure):
    """The last write and two reads of some bytes. A stamp is a time, then 32 bits of thread."""

    _fields_ = _fields(u64="write read other", u16="write_tag read_tag other_tag agreed")


class DeferredRead(Structure):
    _fields_ = _fields(s32="offsets*32", u64="allocation stamp", u32="lanes size tag")


class Copy(Structure):
    """A `cp.async` under way. `groups` is how many commits each lane had made before it."""

    _fields_ = _fields(u8="data*512", u32="targets*32 groups*32 lanes size site")


class Hazard(Structure):
    """Two accesses to `address`. `first` is 0 where nothing wrote what `second` read."""

    _fields_ = _fields(u64="address first second", u32="first_tag second_tag size")


class Tally(Structure):
    """How often a basic block ran."""

    _fields_ = _fields(u64="visits lanes")


class Site(Structure):
    """What one memory instruction did. It counts as `size` bytes at its address plus `shift`.

    `pattern` is the last one analysed, with its result in the `last_` fields.
    """

    _fields_ = _fields(
        u64="global_requests sectors ideal_sectors lines shared_requests passes conflicts contended previous",
        s32="shift",
        u32="size combined last_shared last_leaders last_cost last_ideal last_lines pattern*32 "
        "novelty*32 worst_waste worst_shared worst_lanes worst_cost worst_ideal worst*32",
    )


class Barrier(Structure):
    """`waiting` has a bit for each warp. `pc` is where threads came, and `split` says that they differ.

    `mark` is in the block's `past` if a thread has gone round this barrier.
    """

    _fields_ = _fields(u32="arrived expected waiting pc split mark ayes voters last_ayes last_voters")


class Warp(Structure):
    """Each live lane is running, or in one of four sets with its place in `pcs`. Registers follow this.

    `ready` lanes can run, and `next` is their lowest program counter. `parked` lanes were spinning. `meeting`
    lanes wait for the lanes in their `members`, and `barred` ones for a barrier. `synced` is when all lanes
    last met, and `clocks[32 * a + b]` when lane a last heard from lane b.
    """

    _fields_ = _fields(
        u64="posted64*32 ip local copies",
        u32="posted32*32 mask live ready next parked meeting barred barrier passing patience thread synced "
        "present copies_start copies_end pcs*32 members*32 commits*32 clocks*1024",
    )


class Block(Structure):
    """A place for one resident block. `live`, `runnable` and `pending` have a bit for each warp."""

    _fields_ = _fields(
        u64="warps arrays shared",
        u32="index*3 serial live runnable pending spun rounds started synced acquired open past barriers*160",
    )


class Machine(Structure):
    """`host + offsets` is where the lanes of the current access go, and `staged` the bytes that they move."""

    _fields_ = _fields(
        s32="offsets*32",
        u8="staged*1024 scratch*131072",
        s64="fuel",
        u64="code block warp host parameters allocations allocation_count locals frame_bytes warp_bytes "
        "queue queue_end tags tallies sites journal hazards refine l1 l2 l2_mask l2_sectors dram_sectors "
        "fault_address cycles",
        u32="grid*3 entry warp_count array_count local_count depth_limit shared_bytes serial order clock "
        "changed checking thorough measuring muted deferred hazard_count fault_lane fault_size fault_site "
        f"released*{RELEASE_SLOTS}",
    )


LANE = vector(U32, range(32))


def lanes_of(mask: Value) -> Value:
    """32 bits as a vector of conditions. `.view(U32)` goes back."""
    return mask.view(BOOL)


def bit(index: Value) -> Value:
    return U32(1) << index


def blend(address: Value, value: Value, mask: Value) -> None:
    """Store some lanes of a vector."""
    # Without `volatile`, LLVM makes this a masked store, which is very slow on some processors.
    store(address, select(lanes_of(mask), value, load(value.type, address, volatile=True)))
