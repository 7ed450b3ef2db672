"""RawModule and RawKernel: what ties source, binary, variables and devices together for the user."""

from kernellab.kernel.kernel import RawKernel
from kernellab.kernel.module import RawModule
from kernellab.kernel.requests import request_for, with_kernel
from kernellab.kernel.warming import warm, warm_cupy_cache

__all__ = ["RawKernel", "RawModule", "request_for", "warm", "warm_cupy_cache", "with_kernel"]
