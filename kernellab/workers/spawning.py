"""Starts processes that cannot outlive this one, and removes their files however it ends."""

import os
import queue
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from functools import cache
from typing import Any

Order = tuple[list[str], dict[str, Any], Future[subprocess.Popen[Any]]]


class _Spawner:
    def __init__(self) -> None:
        self.orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        # The parent-death signal fires when the spawning *thread* ends, so one thread spawns everything.
        threading.Thread(target=self._spawn_forever, name="kernellab spawner", daemon=True).start()
        # This process and its workers all hold the lifeline. The janitor wakes once the last is gone.
        self.root = tempfile.mkdtemp(prefix="kernellab-")
        watched, self.lifeline = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', self.root],
            stdin=watched,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(watched)

    def _spawn_forever(self) -> None:
        while True:
            command, options, started = self.orders.get()
            try:
                started.set_result(subprocess.Popen(command, **options))
            except Exception as error:
                started.set_exception(error)


@cache
def _spawner_of(process: int) -> _Spawner:
    """One for each process, because a fork has none of its parent's threads."""
    return _Spawner()


def scratch_directory() -> str:
    """A new directory that is removed, at the latest, when this process and its workers are gone."""
    root = _spawner_of(os.getpid()).root
    os.makedirs(root, mode=0o700, exist_ok=True)  # the system may tidy it away under an idle notebook
    return tempfile.mkdtemp(dir=root)


def spawn(command: list[str], pass_fds: tuple[int, ...], **options: Any) -> subprocess.Popen[bytes]:
    """Start `command` in its own process group, where a notebook's interrupt misses it."""
    spawner = _spawner_of(os.getpid())
    started: Future[subprocess.Popen[bytes]] = Future()
    options |= {"pass_fds": (*pass_fds, spawner.lifeline), "start_new_session": True}
    spawner.orders.put((command, options, started))
    return started.result()
