"""Every trial's outcome, on disk from the moment that it ends. Several notebooks may share the file."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from kernellab.errors import Error
from kernellab.tuning.rows import Config

FORMAT_VERSION = 1
BUSY_SECONDS = 60
NETWORKED = "nfs|cifs|smb|lustre|gpfs|beegfs|ceph|weka|panfs|afs|9p|fuse"
SCHEMA = """CREATE TABLE IF NOT EXISTS trials (
    key TEXT PRIMARY KEY, status TEXT NOT NULL, cost REAL, spread_ms REAL, message TEXT NOT NULL,
    timeout REAL NOT NULL, kernel TEXT NOT NULL, config TEXT NOT NULL, device TEXT NOT NULL,
    ended TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
)"""


class Outcome(NamedTuple):
    status: str
    cost: float | None = None
    spread_ms: float | None = None
    message: str = ""
    timeout: float = 0  # the seconds that each run was allowed


def digest(*parts: object) -> str:
    """A key. Each part's repr must be whole, and the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def journal_path() -> Path:
    directory = os.environ.get("KERNELLAB_DATA_DIR") or platformdirs.user_data_dir("kernellab")
    return Path(directory).expanduser() / "journal.sqlite"


def _is_networked(directory: Path) -> bool:
    device = directory.stat().st_dev
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
    return bool(re.search(rf"(?m)^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - ({NETWORKED})", mounts))


class Journal:
    """Any thread may use it. The kernel, configuration and device are kept for people who browse it."""

    def __init__(self, kernel: str) -> None:
        self._path, self._kernel = journal_path(), kernel
        self._lock = threading.Lock()
        with self._explained():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._db.close)  # a damaged file raises before anyone can close it
            self._db.execute("PRAGMA synchronous = NORMAL")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise Error(
                    f"The tuning journal {self._path} has format {version}, from a later kernellab. "
                    "Upgrade, or set KERNELLAB_DATA_DIR to another directory."
                )
            if not version and not _is_networked(self._path.parent):
                # A log saves a row without waiting for the disk, but only one machine may use it.
                with contextlib.suppress(sqlite3.OperationalError):  # another notebook is switching to it too
                    self._db.execute("PRAGMA journal_mode = WAL")
            if not version:
                self._db.executescript(
                    f"BEGIN IMMEDIATE; {SCHEMA}; PRAGMA user_version = {FORMAT_VERSION}; END"
                )

    def find(self, key: str) -> Outcome | None:
        with self._explained():
            query = f"SELECT {', '.join(Outcome._fields)} FROM trials WHERE key = ?"
            found = self._db.execute(query, (key,)).fetchall()
        return Outcome(*found[0]) if found else None

    def record(self, key: str, config: Config, device: str, outcome: Outcome) -> None:
        with self._explained():
            self._db.execute(
                f"REPLACE INTO trials (key, {', '.join(Outcome._fields)}, kernel, config, device) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (key, *outcome, self._kernel, json.dumps(config), device),
            )

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise Error(
                f"Cannot use the tuning journal {self._path}: {error}. "
                "Move it aside, or set KERNELLAB_DATA_DIR to another directory."
            ) from None
