"""Says what a kernel did wrong, in the user's own names and lines."""

from __future__ import annotations

from collections import Counter

from kernellab.devices.contract import Race
from kernellab.devices.cpu.native import state
from kernellab.devices.cpu.native.state import Hazard, Stop
from kernellab.devices.cpu.scene import Named, Scene, lanes, spell
from kernellab.errors import KernelFault, KernelTimeout


def fault(scene: Scene, lane: int, what: str) -> KernelFault:
    line = scene.workspace.program.instruction_at(scene.pc).origin.line
    return KernelFault(f"{scene.thread(scene.warp.thread + lane)} {what}", line)


def explain(scene: Scene, stop: Stop) -> KernelFault:
    if stop == Stop.DEADLOCK:
        return _deadlock(scene)
    if stop == Stop.BAD_ACCESS:
        return fault(scene, scene.workspace.machine.fault_lane, _bad_access(scene))
    running, opcode = lanes(scene.warp.mask), scene.workspace.program.instruction_at(scene.pc).opcode
    if stop == Stop.PARTIAL_WARP:
        name = opcode.partition(".")[0]
        what = f"reached {name} with {len(running)} of its warp's 32 threads. All must run it together."
    elif opcode == "trap.pointer":
        what = "called a pointer that leads to no function of that type."
    else:
        what = "reached a trap. The compiler also puts one where the code has no defined meaning."
    return fault(scene, running[0], what)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _unit(array: Named, address: int, size: int) -> int:
    """The size of an element, or 0 if the access is better told in bytes."""
    unit = array.item_size or size
    fits = array.item_size or (array.size % unit == 0 and (address - array.start) % unit == 0)
    return unit if fits and " " not in array.name else 0


def _element(array: Named, address: int, size: int) -> str:
    offset, unit = address - array.start, _unit(array, address, size)
    if (offset, size, array.item_size) == (0, array.size, 0):
        return array.name
    if not unit:
        return f"{_count(size, 'byte')} at offset {offset} of {array.name}"
    first, last = offset // unit, (offset + size - 1) // unit
    return f"{array.name}[{first}]" + f" to {array.name}[{last}]" * (last > first)


def _bad_access(scene: Scene) -> str:
    machine = scene.workspace.machine
    address, size = machine.fault_address, machine.fault_size
    verb, number = scene.workspace.program.sites[machine.fault_site].verb, address >> state.NUMBER_SHIFT
    array, allocation = scene.name(address), scene.allocation(address)
    if number == state.LOCAL and (address >> state.DEPTH_SHIFT) % 4096 == machine.depth_limit:
        return f"overflowed its stack, {machine.depth_limit} calls deep. Check that the recursion ends."
    if not (array and allocation):
        if min(address, 2**64 - address) < 1 << 40:
            return f"{verb} through a null pointer. Pass an array, or test the pointer first."
        if scene.space.is_heap(number):
            return f"{verb} memory that was freed."
        return f"{verb} address {address:#x}, which is in no array. Check how the pointer was made."
    offset, element = address - array.start, _element(array, address, size)
    if offset < 0 or offset + size > array.size:
        unit = _unit(array, address, size)
        length = _count(array.size // unit, "element") if unit else _count(array.size, "byte")
        has = f"{array.name if unit else 'it'} has {length}"
        if number == state.SHARED and (address & state.ALL) >> state.ARRAY_SHIFT == 0:
            return f"{verb} {element}; {has}. It is dynamic shared memory: pass a larger shared_mem."
        return f"{verb} {element}; {has}. Check the index against the array's size."
    if address % size:
        return (
            f"{verb} {size} bytes at offset {offset} of {array.name}, which is misaligned. "
            f"The address must be a multiple of {size}."
        )
    if not allocation.writable_size:
        return f"{verb} {element}, which is constant memory."
    return f"{verb} {element} as the wrong kind of memory."


def _deadlock(scene: Scene) -> KernelFault:
    program, waits = scene.workspace.program, Counter[tuple[str, int]]()
    for warp in scene.seat.warps:
        for what, mask in (("for their warp", warp.meeting), ("at the barrier", warp.barred)):
            waits.update((what, warp.pcs[lane]) for lane in lanes(mask))
    places = [(count, what, program.line_before(pc)) for (what, pc), count in waits.items()]
    places.sort(key=lambda place: (place[1] == "at the barrier", place[2]))
    told = ", and ".join(
        f"{_count(n, 'thread')} wait{'s' * (n == 1)} {what} on line {line}" for n, what, line in places[:4]
    )
    if len(places) == 1 and places[0][0] < scene.workspace.geometry.threads and scene.seat.block.past:
        told += ", and others went past it"
    if places[0][1] == "at the barrier":
        advice = "Every thread that has not returned must reach the same barrier: move it out of the branch."
    else:
        advice = (
            "Every thread in the mask must take part: move the call out of the branch, or narrow the mask."
        )
    block = spell(tuple(scene.seat.block.index), scene.workspace.geometry.grid)
    return KernelFault(f"block {block} can never go on: {told}. {advice}", places[0][2])


def timeout(scene: Scene, seconds: float, blocks: int, crowded: bool) -> KernelTimeout:
    warp = scene.warp
    if warp.ip:
        lane, pc = lanes(warp.mask)[0], scene.pc
    else:
        warp = next((other for other in scene.seat.warps if other.ready), warp)
        lane = (lanes(warp.ready) or [0])[0]
        pc = warp.pcs[lane]
    line = scene.workspace.program.loop_line(pc)
    started = (scene.workspace.machine.serial - scene.first_serial) % 2**32
    if crowded:
        advice = "It seems to wait for a block that cannot start until others end. Use a smaller grid."
    elif started > 1 and not scene.crowded:
        advice = f"{started - 1} of {blocks} blocks had finished. Look for an endless loop, or raise timeout."
    else:
        advice = "Look for an endless loop, or raise timeout."
    return KernelTimeout(
        f"{scene.thread(warp.thread + lane)} was still running after {seconds:g} s. {advice}", line
    )


def races(scene: Scene) -> tuple[Race, ...]:
    """One for each pair of lines. Reading too early is a race first, and only then a read of nothing."""
    workspace, found = scene.workspace, dict[frozenset[int], Race]()
    for hazard in sorted(workspace.hazards[: workspace.machine.hazard_count], key=lambda h: not h.first):
        tags = {hazard.first_tag >> state.TAG_SHIFT, hazard.second_tag >> state.TAG_SHIFT}
        if hazard.first or not any(tags & pair - {0} for pair in found):
            found.setdefault(frozenset(tags), _race(scene, hazard))
    return tuple(found.values())


def _race(scene: Scene, hazard: Hazard) -> Race:
    tagged = scene.workspace.program.tagged
    (first_line, first_verb), (line, verb) = (
        tagged[t >> state.TAG_SHIFT] for t in (hazard.first_tag, hazard.second_tag)
    )
    first, second = hazard.first & state.ALL, hazard.second & state.ALL
    array = scene.name(hazard.address) or Named("memory that is now freed", hazard.address, 0)
    element = _element(array, hazard.address, hazard.size)
    if hazard.address >> state.NUMBER_SHIFT == state.SHARED:
        element = f"{element} in shared memory" if " of " in element else f"shared {element}"
    if not hazard.first:
        return Race(
            f"{scene.thread(second)} {verb} {element} on line {line}, but nothing had written it. "
            "Shared memory starts with arbitrary contents: write it first.",
            line,
        )
    if first_verb == "copied into" and verb == "read":
        return Race(
            f"{scene.thread(second)} read {element} on line {line}, but the asynchronous copy on line "
            f"{first_line} may not have landed. Wait for its group, and then for the other threads.",
            line,
        )
    if (first ^ second) >> state.THREAD_BITS:
        advice = (
            "Blocks run in any order: use an atomic, or give each block its own elements. "
            "If a flag hands the data over, call __threadfence() before setting it."
        )
    elif first_verb == verb == "wrote" and first_line == line:
        advice = "Let one thread write it, or use an atomic."
    else:
        barriers = "__syncwarp() or __syncthreads()" if (first ^ second) < 32 else "__syncthreads()"
        advice = f"Put {barriers} between them, or use an atomic."
    return Race(
        f"race on {element}: "
        f"{scene.thread(first)} {first_verb} it on line {first_line}, and "
        f"{scene.thread(second)} {verb} it on line {line}, with no barrier between. {advice}",
        line,
    )
