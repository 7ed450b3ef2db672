"""Starts processes that cannot outlive this one, and removes their files however it ends."""

import os
import queue
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from functools import cache
from typing import Any

_requests: queue.SimpleQueue[tuple[list[str], dict[str, Any], Future[subprocess.Popen[bytes]]]]
_requests = queue.SimpleQueue()
_lock = threading.Lock()


def _spawn_forever() -> None:
    while True:
        command, options, started = _requests.get()
        try:
            started.set_result(subprocess.Popen(command, **options))
        except OSError as error:
            started.set_exception(error)


@cache
def _set_up() -> tuple[str, int, subprocess.Popen[bytes]]:
    # The parent-death signal fires when the spawning *thread* ends, so one thread spawns everything.
    threading.Thread(target=_spawn_forever, name="kernellab spawner", daemon=True).start()
    # This process and its workers all hold the lifeline. The janitor wakes once the last is gone.
    root = tempfile.mkdtemp(prefix="kernellab-")
    watched, lifeline = os.pipe()
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', root],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(watched)
    return root, lifeline, janitor


def scratch_directory() -> str:
    """A new directory that is removed, at the latest, when this process and its workers are gone."""
    with _lock:
        root = _set_up()[0]
    os.makedirs(root, mode=0o700, exist_ok=True)  # the system may tidy it away under an idle notebook
    return tempfile.mkdtemp(dir=root)


def spawn(command: list[str], pass_fds: tuple[int, ...], **options: Any) -> subprocess.Popen[bytes]:
    """Start `command` in its own process group, where a notebook's interrupt misses it."""
    with _lock:
        lifeline = _set_up()[1]
    started: Future[subprocess.Popen[bytes]] = Future()
    options |= {"pass_fds": (*pass_fds, lifeline), "start_new_session": True}
    _requests.put((command, options, started))
    return started.result()
