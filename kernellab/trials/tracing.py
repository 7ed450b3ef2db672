"""Finds the source line of a GPU's fault, by running the launch again where more can be seen."""

import contextlib
import re
import shutil
from dataclasses import replace

from kernellab.devices.contract import Mode
from kernellab.devices.discovery import CPU, DeviceInfo
from kernellab.errors import Error, KernelFault
from kernellab.trials.launch import Launch
from kernellab.trials.runner import Runner, runner_for

SECONDS = 5.0
SAMPLED_BLOCKS = 8


def trace_fault(device: DeviceInfo, launch: Launch, fault: KernelFault) -> KernelFault:
    """A fault with a line, or else the one given."""
    return _by_sanitizer(device, launch) or on_cpu_device(launch) or fault


def read_sanitizer(output: str, filename: str) -> KernelFault | None:
    """The first error in compute-sanitizer's output that it places in `filename`."""
    for report in re.split(r"^=+ *$", output.replace("========= COMPUTE-SANITIZER", ""), flags=re.MULTILINE):
        what = re.search(r"^=+ (\w.*)", report, re.MULTILINE)
        where = re.search(rf" in (?:\S*/)?{re.escape(filename)}:(\d+)", report)
        if what and where:
            who = re.search(r"by (thread \(.*\) in block \(.*\))", report)
            by = f", by {who[1]}" if who else ""
            return KernelFault(f"{what[1]}{by} (found by compute-sanitizer).", int(where[1]))
    return None


def _by_sanitizer(device: DeviceInfo, launch: Launch) -> KernelFault | None:
    tool = shutil.which("compute-sanitizer")
    if not tool:
        return None
    runner = Runner(device, spare=False, wrapper=(tool, "--tool", "memcheck", "--print-limit", "4"))
    with contextlib.closing(runner), contextlib.suppress(Error), runner.series(launch) as series:
        with contextlib.suppress(Error):
            series.run(Mode(timeout=4 * SECONDS, cooperative=launch.cooperative))
        return read_sanitizer(series.printed, launch.binary.filename)
    return None


def on_cpu_device(launch: Launch) -> KernelFault | None:
    # Most overruns are in the first or the last block, and a sample gets there at once.
    mode = Mode(timeout=SECONDS, cooperative=launch.cooperative)
    for attempt in (replace(mode, blocks=SAMPLED_BLOCKS), mode):
        try:
            with runner_for(CPU).series(launch) as series:
                series.run(attempt)
        except KernelFault as fault:
            return KernelFault(f"{fault} (Found by running it again on the CPU device.)", fault.line)
        except Error:
            continue
    return None
