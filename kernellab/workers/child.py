"""The worker's side: build the handler, then answer one job at a time until the channel closes.

Run as a script, so that the worker imports only what its handler needs.
"""

import contextlib
import ctypes
import os
import pkgutil
import resource
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1
libc = ctypes.CDLL(None)


def attempt(function: Callable[..., Any], *args: Any) -> tuple[bool, Any]:
    try:
        return True, function(*args)
    except Exception as error:
        error.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
        return False, error
    finally:
        sys.stdout.flush()
        libc.fflush(None)


def main(descriptor: int, parent: int) -> None:
    # A hung job never sees the channel close, so the system ends this process with its parent.
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getsid(0) == os.getpid() and os.getppid() != parent:  # under a wrapper, that is the parent
        return
    with contextlib.suppress(OSError):  # when memory runs out, take a worker before the notebook
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    channel = Connection(descriptor)
    sys.path[:], factory, args = channel.recv()
    started, handler = attempt(lambda: pkgutil.resolve_name(factory)(*args))
    channel.send((started, None if started else handler))
    while started:
        try:
            job = channel.recv()
        except EOFError:
            return
        channel.send(attempt(handler, job))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
