"""Outcomes on disk, shared by every notebook. Whatever goes wrong here costs only speed."""

import contextlib
import fcntl
import hashlib
import os
import pickle
import random
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import platformdirs

from kernellab.compiler.outcome import Outcome, stamp
from kernellab.compiler.request import Request

DISK_BYTES = 1 << 30
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH")


def cache_directory() -> Path:
    return Path(
        os.environ.get("KERNELLAB_CACHE_DIR") or platformdirs.user_cache_dir("kernellab")
    ).expanduser()


def _directory() -> str:
    return os.path.join(cache_directory(), "binaries")


def _installation() -> str:
    """What decides which compiler a worker finds, and what this package makes of its output.

    Loading NVRTC to ask its version would take longer than a compile. An entry names the compiler's files
    instead, and is dropped when one of them has changed.
    """
    folders = [os.path.dirname(__file__)]
    own = []
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.name.endswith(".py"):
                own.append(stamp(entry.path))
            elif entry.name.isalpha():
                folders.append(entry.path)
    places = (
        os.path.join(path, name) for path in sys.path if "-packages" in path for name in ("nvidia", "cupy")
    )
    packages = [found for found in map(stamp, places) if found[2]]
    return repr((sys.prefix, sorted(own), packages, [os.environ.get(name) for name in _TOOLKIT_VARIABLES]))


_INSTALLATION = _installation()  # as this package was when it was imported


def digest(request: Request) -> str:
    """For a pinned request. Where its files lie does not matter: what is in them does."""
    return hashlib.sha256(
        f"{_INSTALLATION}{replace(request, directory='')!r}".encode(errors="replace")
    ).hexdigest()


def load(key: str) -> Outcome | None:
    path = os.path.join(_directory(), key)
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, data):
        return None
    outcome: Outcome = pickle.loads(data)
    if any(stamp(recorded[0]) != recorded for recorded in outcome.toolkit):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as recently used
    return outcome


def store(key: str, outcome: Outcome) -> None:
    data = pickle.dumps(outcome)
    with contextlib.suppress(OSError):
        directory = _directory()
        os.makedirs(directory, mode=0o700, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=directory)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, data) + data)
            os.replace(temporary, os.path.join(directory, key))
        except OSError:
            os.unlink(temporary)
            raise
        # Once in every fiftieth of the limit, on average, whichever process wrote the bytes.
        if _chance().random() < 50 * len(data) / DISK_BYTES:
            trim()


def trim() -> None:
    """Remove the least recently used entries, until the rest leave room to grow."""
    entries = sorted((stamp(entry.path) for entry in os.scandir(_directory())), key=lambda found: -found[2])
    total = 0
    for path, size, _ in entries:
        total += size
        if total > 0.9 * DISK_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)


@contextlib.contextmanager
def claim(key: str, keep_waiting: Callable[[], bool]) -> Iterator[None]:
    """Wait while another process compiles `key`. The system drops a lock when its owner dies."""
    try:
        descriptor = _locks(str(cache_directory()))
    except OSError:
        yield
        return
    byte = int(key[:7], 16)
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            if keep_waiting():
                time.sleep(0.01)
                continue
        except OSError:
            pass  # a file system without locks
        break
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, byte)


@cache
def _locks(directory: str) -> int:
    """One file, never closed: closing any descriptor of it would drop all of this process's locks."""
    os.makedirs(directory, mode=0o700, exist_ok=True)
    return os.open(os.path.join(directory, "compile.lock"), os.O_RDWR | os.O_CREAT, 0o600)


@cache
def _chance() -> random.Random:
    return random.Random()  # leaves the user's own random sequence alone


def _checksum(key: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(4)
