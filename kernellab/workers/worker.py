"""One supervised subprocess, with one channel and one job at a time."""

from __future__ import annotations

import contextlib
import fcntl
import math
import mmap
import os
import select
import shutil
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from kernellab.workers.memfd import memfd
from kernellab.workers.spawning import scratch_directory, spawn

START_SECONDS = 120
OUTPUT_BYTES = 1 << 20
WATCH_SECONDS = 0.05

_workers: weakref.WeakValueDictionary[int, Worker] = weakref.WeakValueDictionary()


class WorkerDied(Exception):
    """The process ended, or was ended, before it answered. The text says how."""


class WorkerWasDead(WorkerDied):
    """It ended without having read the job, which therefore is not to blame."""


class WorkerTimeout(Exception):
    """The job passed its deadline, and the process was killed."""


@dataclass(frozen=True)
class Recipe:
    """How to start a worker. `factory` ("module:name") is called there with `args`, and returns the
    function that answers jobs. The worker's temporary directory is its own, and ends with it."""

    role: str
    factory: str
    args: tuple[Any, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    descriptors: tuple[int, ...] = ()
    memory_limit: int | None = None  # resident bytes
    wrapper: tuple[str, ...] = ()  # a command, such as a debugger, to run the worker under


class Worker:
    """Starts at once, in the background. Any thread may `kill` it; one at a time may `call` it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._state = "starting"
        self.known: set[str] = set()  # for the owner: what this process has been sent already
        scratch = scratch_directory()
        # A file, because a pipe would fill and block the job.
        self._output = memfd("kernellab output")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._channel, theirs = Pipe()
        with theirs:
            script = str(Path(__file__).with_name("child.py"))
            python = [sys.executable, "-P", "-Xutf8", script, str(theirs.fileno()), str(os.getpid())]
            self._process = spawn(
                [*recipe.wrapper, *python],
                pass_fds=(theirs.fileno(), *recipe.descriptors),
                env={**os.environ, "TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1", **recipe.environment},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
        self.pid = self._process.pid
        self._end = weakref.finalize(self, _end, self._process, scratch, os.getpid())
        weakref.finalize(self, _close, self._channel, self._output).atexit = False
        self._poller = select.poll()
        self._poller.register(self._channel, select.POLLIN)
        self._channel.send((sys.path, recipe.factory, recipe.args))
        _workers[self.pid] = self

    @property
    def alive(self) -> bool:
        return self._state != "dead" and self._process.poll() is None

    @property
    def state(self) -> str:
        """`starting`, then `idle` and `busy`, and at last `dead`."""
        answered = self._state == "starting" and wait([self._channel], 0)
        return "idle" if answered else self._state

    def wait_started(self) -> None:
        """Wait for the handler to be built. Raises what its factory raised."""
        if self._state == "starting":
            try:
                self._exchange(START_SECONDS)
            except BaseException:
                self.kill()
                raise

    def call(self, job: object, timeout: float | None = None) -> Any:
        """The handler's answer, or its exception. The start does not count against `timeout`.

        A deadline, a death or an interrupt leaves the worker dead.
        """
        self.wait_started()
        return self._exchange(math.inf if timeout is None else timeout, job)

    def take_output(self) -> str:
        """What the process has printed since it was last asked, up to `OUTPUT_BYTES`."""
        size = os.fstat(self._output).st_size
        if not size:
            return ""
        text = os.pread(self._output, OUTPUT_BYTES, 0).decode(errors="replace")
        os.ftruncate(self._output, 0)
        return text if size <= OUTPUT_BYTES else f"{text}\n[output cut at {OUTPUT_BYTES >> 20} MiB]\n"

    def kill(self) -> None:
        self._state = "dead"
        self._end()

    def _exchange(self, timeout: float, *jobs: object) -> Any:
        try:
            for job in jobs:
                self._state = "busy"
                self._channel.send(job)
            self._await_answer(time.monotonic() + timeout)
            succeeded, answer = self._channel.recv()
        except (EOFError, OSError) as error:
            # A socket that closes with unread data resets the connection. One that was drained just ends.
            unread = isinstance(error, ConnectionError) and self._state != "dead"
            self.kill()
            raise (WorkerWasDead if unread else WorkerDied)(_describe_exit(self._process.wait())) from None
        except BaseException:
            self.kill()
            raise
        self._state = "idle" if self._end.alive else "dead"
        if not succeeded:
            raise answer
        return answer

    def _await_answer(self, deadline: float) -> None:
        limit = self.recipe.memory_limit
        while not self._poller.poll(1000 * max(0, min(WATCH_SECONDS, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                raise WorkerTimeout
            if limit and self._resident_bytes() > limit:
                raise WorkerDied(f"used more than {limit / 2**30:g} GiB of memory")

    def _resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE


def running() -> list[Worker]:
    """Every live worker of this process, oldest first."""
    return [worker for reference in _workers.valuerefs() if (worker := reference()) and worker.alive]


def _end(process: subprocess.Popen[bytes], scratch: str, owner: int) -> None:
    if os.getpid() != owner:  # a fork of the notebook must leave its workers alone
        return
    if process.returncode is None:  # once reaped, the id may be another's
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    shutil.rmtree(scratch, ignore_errors=True)


def _close(channel: Connection[Any, Any], output: int) -> None:
    channel.close()
    os.close(output)


def _describe_exit(code: int) -> str:
    return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
