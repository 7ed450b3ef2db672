"""Turns the native counters of a launch into `Counts`."""

from __future__ import annotations

import ctypes
import math
import re
from collections import Counter, defaultdict
from functools import cache
from weakref import WeakSet

from kernellab.devices.cpu.memory import host_address, records, zeros
from kernellab.devices.cpu.native.state import L1_SECTORS, Site
from kernellab.devices.cpu.ptx.analysis import merge_neighbours
from kernellab.devices.cpu.ptx.graph import Access, Atom, BasicBlock
from kernellab.devices.cpu.ptx.program import Program
from kernellab.devices.cpu.workspace import Workspace
from kernellab.hardware.counts import SECTOR, Counts, LineCounts, Request
from kernellab.hardware.gpus import Gpu

_merged: WeakSet[Program] = WeakSet()
_ARITHMETIC = {"add", "sub", "mul", "mad", "fma", "neg", "abs", "min", "max", "setp"}
_SPECIAL = {"ex2", "lg2", "sin", "cos", "tanh", "rsqrt", "rcp", "sqrt", "div"}


@cache
def _work(opcode: str) -> dict[str, float]:
    """The machine instructions that ptxas makes of a PTX instruction, roughly, by the unit that runs them."""
    name, *modifiers = opcode.split(".")
    if name in ("mov", "cvta") or "param" in modifiers or "commit_group" in modifiers:
        return {}
    if name in ("mma", "wmma") and "load" not in modifiers and "store" not in modifiers:
        shape = re.search(r"\.m(\d+)n(\d+)k(\d+)", opcode)
        slowness = (
            16 if "f64" in modifiers else 2 if "tf32" in modifiers else 0.5 if "s32" in modifiers else 1
        )
        return {"tensor": math.prod(map(int, shape.groups())) / 2048 * slowness if shape else 1}
    if name in ("ld", "ldu", "st", "atom", "red", "cp", "ldmatrix", "wmma", "mbarrier", "shfl"):
        return {"memory": 1}
    if name in ("bar", "barrier"):
        return {"other": 1} if "warp" in modifiers else {"barrier": 1}
    real = "fp64" if "f64" in modifiers else "fp32" if re.search(r"\.b?f(16|32)", opcode) else ""
    if real and name in _SPECIAL:
        return (
            {"special": 1} if "approx" in modifiers else {"special": 1, real: 2 if "full" in modifiers else 7}
        )
    if real and name in _ARITHMETIC:
        return {real: 1}
    if name in ("div", "rem"):
        return {"integer": 60 if opcode.endswith("64") else 16, "special": 3}
    if name == "cvt":
        return {"special": 1} if real else {"integer": 0.5}
    if name in ("bra", "ret", "exit", "call"):
        return {"other": 1}
    return {"integer": 2 if opcode.endswith("64") else 1}


def _waits(block: BasicBlock) -> int:
    """The longest chain of global loads of which each needs the one before. Independent loads overlap."""
    depth: dict[Atom, int] = {}
    for instruction in block.code:
        loads = any(
            access.space in ("global", "generic") and access.verb == "read" for access in instruction.accesses
        )
        if deepest := max((depth.get(atom, 0) for atom in instruction.inputs), default=0) + loads:
            depth.update(dict.fromkeys(instruction.outputs, deepest))
    return max(depth.values(), default=0)


class Meter:
    """Switches a workspace's counters on for one launch."""

    def __init__(self, workspace: Workspace, gpu: Gpu) -> None:
        self._workspace, program, machine = workspace, workspace.program, workspace.machine
        if program not in _merged:
            merge_neighbours(program.blocks)
            _merged.add(program)
        self._sites = records(Site, len(program.sites))
        for site, access in zip(self._sites, program.sites, strict=True):
            site.size, site.shift, site.combined = access.size, access.shift, access.combined
        l2_sectors = 1 << (gpu.l2_bytes // SECTOR).bit_length() - 1
        self._l1, self._l2 = zeros(4 * L1_SECTORS), zeros(4 * l2_sectors)
        machine.l1, machine.l2, machine.l2_mask = (
            host_address(self._l1),
            host_address(self._l2),
            l2_sectors - 1,
        )
        machine.sites, machine.l2_sectors, machine.dram_sectors = ctypes.addressof(self._sites), 0, 0
        ctypes.memset(workspace.tallies, 0, ctypes.sizeof(workspace.tallies))

    def read(self, blocks: int, footprint: int) -> Counts:
        workspace, program = self._workspace, self._workspace.program
        lines: dict[int, Counter[str]] = defaultdict(Counter)
        units: dict[str, float] = defaultdict(float)
        waits = passes = 0
        for block, tally in zip(program.blocks, workspace.tallies, strict=True):
            if not (visits := tally.visits):
                continue
            waits += visits * _waits(block)
            for (line, opcode, merged), count in Counter(
                (i.origin.line, i.spelling, bool(i.accesses) and not i.accesses[0].size) for i in block.code
            ).items():
                if opcode and not merged:
                    lines[line].update(instructions=count * visits, lanes=count * tally.lanes)
                    passes += count * visits * (".local" in opcode or opcode.startswith("shfl"))
                    for unit, amount in _work(opcode).items():
                        units[unit] += amount * count * visits
        worst: dict[int, Request] = {}
        for site, access in zip(self._sites, program.sites, strict=True):
            if site.worst_waste:
                line, request = access.origin.line, _request(site, access)
                lines[line].update(
                    global_requests=site.global_requests,
                    global_sectors=site.sectors,
                    ideal_sectors=site.ideal_sectors,
                    shared_requests=site.shared_requests,
                    bank_conflicts=site.conflicts,
                )
                passes += site.passes + site.lines
                worst[line] = max(worst.get(line, request), request, key=lambda r: r.cost / r.ideal)
        return Counts(
            blocks=blocks,
            lines=tuple(LineCounts(line, worst=worst.get(line), **lines[line]) for line in sorted(lines)),
            units=dict(units),
            l1_passes=passes,
            l2_sectors=workspace.machine.l2_sectors,
            dram_sectors=workspace.machine.dram_sectors,
            load_waits=waits,
            contended_atomics=sum(site.contended for site in self._sites),
            footprint=footprint,
        )


def _request(site: Site, access: Access) -> Request:
    addresses = tuple(
        address if site.worst_lanes >> lane & 1 else None for lane, address in enumerate(site.worst)
    )
    space = "shared" if site.worst_shared else "global"
    return Request(space, access.verb, site.size, addresses, site.worst_cost, site.worst_ideal)
