"""The outcome of a trial."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from kernellab.devices.discovery import DeviceInfo
from kernellab.errors import CompileError, Error, KernelFault, KernelTimeout, LaunchError, UnsupportedError
from kernellab.trials.criteria import Outputs

Status = Literal[
    "ok", "wrong", "unstable", "race", "fault", "timeout", "invalid", "unsupported", "compile_error"
]
STATUS_OF: dict[type[Error], Status] = {
    KernelFault: "fault",
    KernelTimeout: "timeout",
    LaunchError: "invalid",
    UnsupportedError: "unsupported",
    CompileError: "compile_error",
}


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """What `kernel.trial` found. `time_ms` is None on the CPU device, and `model_cycles` on a GPU.

    `outputs` holds the array arguments as NumPy arrays, after the first run or the one that failed.

    >>> fill = kl.RawKernel("__global__ void fill(int* y) { y[threadIdx.x] = 1; }", "fill")
    >>> trial = fill.trial(1, 3, (np.zeros(4, np.int32),), expect={"y": np.ones(4)})
    >>> trial.status, trial.outputs["y"].tolist()
    ('wrong', [1, 1, 1, 0])
    """

    status: Status
    device: DeviceInfo
    message: str = ""
    line: int | None = None
    stdout: str = ""
    outputs: Outputs = field(default_factory=dict)
    time_ms: float | None = None
    spread_ms: float | None = None
    model_cycles: float | None = None
    kernel: str = ""
    source: str = ""
    arch: str = ""

    @property
    def cost(self) -> str:
        if self.time_ms is not None:
            return f"{self.time_ms:.4g} ms ± {self.spread_ms:.2g}"
        if self.model_cycles is not None:
            gpu = self.device.limits_for(self.arch or self.device.arch)
            return f"{self.model_cycles:,.0f} modelled cycles ({gpu.name})"
        return ""

    def __repr__(self) -> str:
        head = ", ".join(filter(None, (self.status, self.cost, f"on {self.device}")))
        return f"{head}\n{self.message}".rstrip()

    def _repr_html_(self) -> str:
        from kernellab.views.trial import trial_html

        facts = filter(None, (self.cost, str(self.device)))
        return trial_html(self.kernel, self.status, facts, self.message, self.source, self.line, self.stdout)


def describe_error(error: Error) -> tuple[Status, str, int | None]:
    """The status, message and line of a trial that ended in `error`."""
    line = getattr(error, "line", None)
    if isinstance(error, CompileError):
        line = next((d.line for d in error.diagnostics if d.severity == "error"), None)
    status = next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
    return status, str(error), line
