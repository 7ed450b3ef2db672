"""What the notebook asks of a device's worker, and what comes back."""

from collections.abc import Mapping
from typing import NamedTuple

from kernellab.compiler.binary import Binary
from kernellab.devices.contract import Mode, Report
from kernellab.errors import Error
from kernellab.hardware.gpus import Geometry
from kernellab.trials.arguments import Slot
from kernellab.trials.staging import Place


class Load(NamedTuple):
    """Answered with the variables' initial bytes, by symbol."""

    binary: Binary


class Attach(NamedTuple):
    """Answered with whether the notebook's GPU area could be opened."""

    handle: bytes
    size: int


class WarmCupy(NamedTuple):
    code: str
    options: tuple[str, ...]
    name_expressions: tuple[str, ...] | None


class Setup(NamedTuple):
    key: str
    kernel: str
    geometry: Geometry
    items: tuple[bytes | Slot, ...]
    places: tuple[Place, ...]
    host_size: int
    variables: Mapping[str, bytes]
    repeats: bool  # whether more runs will follow


class Run(NamedTuple):
    """Without a `setup`, runs the last one again: arguments restored, variables carried over."""

    setup: Setup | None
    mode: Mode


class Ran(NamedTuple):
    report: Report
    changed: frozenset[int]  # regions whose staged bytes are new
    variables: Mapping[str, bytes]  # those that a single run changed


class Failed(NamedTuple):
    error: Error
    healthy: bool
