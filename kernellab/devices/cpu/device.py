"""The device contract, met by the CPU."""

from __future__ import annotations

import ctypes

import numpy as np

from kernellab.compiler.binary import Binary, Entry
from kernellab.devices.contract import Bytes, Mode, Pointer, Report
from kernellab.devices.cpu import faults, launch
from kernellab.devices.cpu.counting import Meter
from kernellab.devices.cpu.memory import AddressSpace, CpuBuffer, host_address, zeros
from kernellab.devices.cpu.native.state import FIRST_FREE, GRID_SYNC, NUMBER_SHIFT, PARAMETERS
from kernellab.devices.cpu.ptx.program import Program
from kernellab.devices.cpu.ptx.reader import Ptx
from kernellab.devices.cpu.ptx.syntax import Special
from kernellab.devices.cpu.scene import Named, Scene
from kernellab.devices.cpu.workspace import Workspace
from kernellab.errors import LaunchError
from kernellab.hardware.cost import model_cycles
from kernellab.hardware.gpus import Geometry, Gpu, gpu_for
from kernellab.hardware.occupancy import occupancy

KEPT_WORKSPACES = 8


class CpuDevice:
    def __init__(self) -> None:
        launch.native_run()
        self.workspaces: dict[tuple[Program, Geometry], Workspace] = {}

    def load(self, binary: Binary) -> CpuModule:
        return CpuModule(self, binary)

    def buffer(self, host: Bytes) -> CpuBuffer:
        return CpuBuffer(host)

    def healthy(self) -> bool:
        return True

    def take_workspace(self, program: Program, geometry: Geometry, gpu: Gpu) -> Workspace:
        return self.workspaces.pop((program, geometry), None) or Workspace(program, geometry, gpu)

    def keep(self, workspace: Workspace) -> None:
        """Only one whose launch ended well is fit to use again."""
        self.workspaces[workspace.program, workspace.geometry] = workspace
        if len(self.workspaces) > KEPT_WORKSPACES:
            del self.workspaces[next(iter(self.workspaces))]


class CpuModule:
    def __init__(self, device: CpuDevice, binary: Binary) -> None:
        self._device, self._binary, self._gpu = device, binary, gpu_for(binary.arch)
        self._ptx = Ptx(binary.ptx, binary.filename)
        self._space = AddressSpace(self._ptx)
        self._programs: dict[str, Program] = {}

    def variable(self, symbol: str) -> CpuBuffer:
        return CpuBuffer(self._space.variable(symbol))

    def prepare(self, entry: Entry) -> Program:
        if entry.symbol not in self._programs:
            self._programs[entry.symbol] = Program(
                self._ptx, entry, self._binary.source, self._space.address_of
            )
        return self._programs[entry.symbol]

    def run(self, entry: Entry, geometry: Geometry, args: tuple[bytes | Pointer, ...], mode: Mode) -> Report:
        program, space, gpu = self.prepare(entry), self._space, self._gpu
        fit = occupancy(gpu, entry.resources, geometry.threads, geometry.shared_mem).blocks_per_sm
        resident, blocks = max(fit, 1) * gpu.sm_count, min(mode.blocks or geometry.blocks, geometry.blocks)
        if mode.cooperative or Special("envreg1") in program.specials:
            if (blocks := geometry.blocks) > resident:
                raise LaunchError(
                    f"a cooperative launch needs all {blocks} blocks resident, but only {resident} fit on "
                    f"the {gpu.name}. Use fewer blocks, and a grid-stride loop."
                )
            space.bind(GRID_SYNC, zeros(8))

        workspace = self._device.take_workspace(program, geometry, gpu)
        machine, order = workspace.machine, launch.BlockOrder(geometry.grid, blocks, resident, mode.order)
        machine.allocations, machine.allocation_count = ctypes.addressof(space.table), len(space.table)
        machine.checking, machine.thorough, machine.measuring = True, mode.thorough, mode.measure
        machine.order, machine.hazard_count = mode.order, 0
        meter = Meter(workspace, gpu) if mode.measure else None

        def block_at(turn: int) -> tuple[int, ...]:
            return tuple(order.indices(turn, turn + 1)[0].tolist())

        scene = Scene(self._binary, space, workspace, workspace.seat, machine.serial, block_at)
        numbers = self._pass(scene, entry, args)
        try:
            launch.run(scene, order, resident, mode)
            races = faults.races(scene) if machine.hazard_count else ()
            untouched = frozenset(at for at, number in numbers.items() if not space.table[number].written)
            counts = meter.read(blocks, sum(data.size for data in space.data.values())) if meter else None
        finally:
            workspace.shadows.drop_global()
            for number in set(numbers.values()):
                space.unbind(number)
        if machine.clock < launch.LATEST_CLOCK // 8 and not scene.crowded:
            self._device.keep(workspace)
        cycles = model_cycles(gpu, entry.resources, geometry, counts) if counts else None
        return Report(races, None, cycles, counts, untouched)

    def _pass(self, scene: Scene, entry: Entry, args: tuple[bytes | Pointer, ...]) -> dict[int, int]:
        """Lay the arguments out, and give the allocation of each that is an array."""
        program, space = scene.workspace.program, self._space
        kernel = program.kernel
        packed, numbers, starts = bytearray(kernel.argument_bytes), {}, dict[int, int]()
        passed = zip(args, entry.signature.parameters, kernel.arguments.values(), strict=True)
        for at, (value, parameter, offset) in enumerate(passed):
            if isinstance(value, Pointer):
                if id(value.buffer) not in starts:
                    starts[id(value.buffer)] = space.bind(
                        FIRST_FREE + 2 * at, value.buffer.data, watched=False
                    )
                address = starts[id(value.buffer)] + value.offset
                numbers[at] = address >> NUMBER_SHIFT
                space.table[numbers[at]].watched |= offset not in program.read_only
                scene.arguments.append(Named(parameter.name, address, value.nbytes, value.itemsize))
                value = address.to_bytes(8, "little")
            packed[offset : offset + len(value)] = value
        data = zeros(len(packed))
        data[:] = np.frombuffer(packed, np.uint8)
        space.bind(PARAMETERS, data, writable=False, watched=False)
        scene.workspace.machine.parameters = host_address(data)
        return numbers
