"""Supervised subprocesses: start, deadline, kill, spare. Knows nothing of CUDA."""

from kernellab.workers.pool import Pool
from kernellab.workers.worker import Recipe, Worker, WorkerDied, WorkerTimeout, WorkerWasDead, running

__all__ = ["Pool", "Recipe", "Worker", "WorkerDied", "WorkerTimeout", "WorkerWasDead", "running"]
