"""A device that runs PTX on the CPU, a warp at a time. docs/cpu-device.md has a tour."""

from kernellab.devices.cpu.device import CpuDevice

__all__ = ["CpuDevice"]
