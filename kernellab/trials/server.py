"""The worker's side of a launch or a trial, for either device."""

from __future__ import annotations

from typing import Any

from kernellab.compiler.binary import Binary
from kernellab.devices import memory
from kernellab.devices.contract import Bytes, Device, Mode, Module, Pointer
from kernellab.devices.discovery import DeviceInfo
from kernellab.devices.variables import DeviceVariables
from kernellab.errors import Error, LaunchError
from kernellab.trials import staging
from kernellab.trials.arguments import Slot
from kernellab.trials.jobs import Attach, Failed, Load, Ran, Run, Setup, WarmCupy


def open_device(info: DeviceInfo) -> Device:
    if info.kind == "cpu":
        from kernellab.devices.cpu import CpuDevice

        return CpuDevice()
    from kernellab.devices.cuda.device import CudaDevice

    return CudaDevice(info)


class Loaded:
    def __init__(self, binary: Binary, module: Module) -> None:
        self.binary, self.module = binary, module
        self.variables = DeviceVariables(binary, lambda symbol: module.variable(symbol).data)


class Series:
    """Runs of one setup. Results are compared where they lie, and staged only when they are new."""

    def __init__(self, device: Device, loaded: Loaded, setup: Setup, staged: list[Bytes]) -> None:
        self._loaded, self._setup, self._staged = loaded, setup, staged
        loaded.variables.reset(setup.variables)
        self._buffers = [device.buffer(data) for data in staged]
        self._args = tuple(
            Pointer(self._buffers[item.region], *item[1:]) if isinstance(item, Slot) else item
            for item in setup.items
        )
        # One run in the staging area itself needs no copies: such a device says what it wrote.
        in_place = all(buffer.data is data for buffer, data in zip(self._buffers, staged, strict=True))
        self._pristine = [] if in_place and not setup.repeats else [b.data.copy() for b in self._buffers]
        self._latest = list(self._pristine)

    def restore(self) -> None:
        for buffer, pristine, latest in zip(self._buffers, self._pristine, self._latest, strict=True):
            if latest is not pristine:
                buffer.data[...] = pristine

    def run(self, mode: Mode) -> Ran:
        setup, loaded = self._setup, self._loaded
        report = loaded.module.run(loaded.binary.entries[setup.kernel], setup.geometry, self._args, mode)
        if self._latest:
            changed = frozenset(filter(self._stage_if_new, range(len(self._buffers))))
        else:
            slots = (item for at, item in enumerate(setup.items) if at not in report.untouched)
            changed = frozenset(slot.region for slot in slots if isinstance(slot, Slot))
        return Ran(report, changed, {} if setup.repeats else loaded.variables.changes())

    def _stage_if_new(self, region: int) -> bool:
        data = self._buffers[region].data
        if (data == self._latest[region]).all():
            return False
        self._latest[region] = data.copy()
        if data is not self._staged[region]:
            memory.copy(self._staged[region], data)
        return True


class Server:
    def __init__(self, info: DeviceInfo, descriptor: int) -> None:
        self._device = open_device(info)
        self._host = staging.HostArea(descriptor)
        self._gpu: Any = None
        self._loaded: dict[str, Loaded] = {}
        self._series: Series | None = None

    def __call__(self, job: Run | Load | Attach | WarmCupy) -> object:
        try:
            return self._answer(job)
        except MemoryError:
            failure: Error = LaunchError(
                "the device is out of memory. Free some arrays, or use smaller ones."
            )
        except Error as error:
            failure = error
        self._series = None
        return Failed(failure, self._device.healthy())

    def _answer(self, job: Run | Load | Attach | WarmCupy) -> object:
        match job:
            case Run(None, mode):
                assert self._series
                self._series.restore()
                return self._series.run(mode)
            case Run(Setup() as setup, mode):
                self._series = None  # frees the last one's memory first
                self._host.follow(setup.host_size)
                staged = staging.views(setup.places, self._host.data, self._gpu)
                series = Series(self._device, self._loaded[setup.key], setup, staged)
                self._series = series if setup.repeats else None
                return series.run(mode)
            case Load(binary):
                if binary.key not in self._loaded:
                    self._loaded[binary.key] = Loaded(binary, self._device.load(binary))
                return self._loaded[binary.key].variables.initial
            case Attach(handle, size):
                from kernellab.devices.cuda.transfer import attach

                self._gpu = attach(handle, size)
                return self._gpu is not None
            case WarmCupy(code, options, name_expressions):
                import cupy

                cupy.RawModule(code=code, options=options, name_expressions=name_expressions).compile()
        return None
