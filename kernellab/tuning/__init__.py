"""Finding the fastest correct configuration of a kernel, and keeping what was found."""

from kernellab.tuning.comparing import compare
from kernellab.tuning.loop import Progress
from kernellab.tuning.replaying import replay
from kernellab.tuning.result import TuneResult, load
from kernellab.tuning.tuner import tune

__all__ = ["Progress", "TuneResult", "compare", "load", "replay", "tune"]
