"""Results as files: T4 JSON and CSV both ways, and Kernel Tuner's caches one way."""

from __future__ import annotations

import csv
import gzip
import json
import os
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path

from kernellab.errors import ArgumentError
from kernellab.tuning.formats import kernel_tuner, spreadsheet, t4
from kernellab.tuning.formats.records import Unreadable
from kernellab.tuning.rows import Row, Study, check_names

MAX_BYTES = 1 << 30
GZIP_MAGIC = b"\x1f\x8b"
WRITERS = {".json": t4.write, ".csv": spreadsheet.write}


def write(path: str | os.PathLike[str], study: Study, rows: Sequence[Row]) -> None:
    target = Path(path).expanduser()
    name = target.name.lower()
    writer = WRITERS.get(Path(name.removesuffix(".gz")).suffix)
    if not writer:
        raise ArgumentError(f"{target} must end in .json (for T4) or .csv, and then .gz if you like.")
    data = writer(study, rows).encode()
    # Written aside and renamed, so that a failed save leaves the old file whole.
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        draft.replace(target.resolve())
    except OSError as error:
        raise ArgumentError(f"Cannot save to {target}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[Study, list[Row]]:
    source = Path(path).expanduser()
    try:
        study, rows = _parse(*_contents(source))
    except OSError as error:
        raise ArgumentError(f"Cannot open {source}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ArgumentError(f'{source} is not UTF-8 text. In a spreadsheet, save as "CSV UTF-8".') from None
    except (Unreadable, csv.Error, zlib.error) as error:
        raise ArgumentError(f"{source}: {error}") from None
    check_names(study.tunables)
    return study, rows


def _contents(source: Path) -> tuple[str, bool]:
    """The text, and whether it is known to be cut short."""
    too_large = Unreadable(f"it holds over {MAX_BYTES >> 30} GiB, which is more than the lab opens.")
    if source.stat().st_size > MAX_BYTES:
        raise too_large
    data, cut = source.read_bytes(), False
    if data.startswith(GZIP_MAGIC):
        packed, data = data, b""
        while packed.startswith(GZIP_MAGIC):  # zlib, because gzip returns nothing from a file cut short
            stream = zlib.decompressobj(wbits=31)
            data += stream.decompress(packed, MAX_BYTES + 1 - len(data))
            if len(data) > MAX_BYTES:
                raise too_large
            packed, cut = stream.unused_data, not stream.eof
    return data.decode("utf-8-sig"), cut


def _parse(text: str, cut: bool) -> tuple[Study, list[Row]]:
    if not text.lstrip().startswith(("{", "[")):
        if cut:
            raise Unreadable("the gzip file is cut short. Copy it again.")
        return spreadsheet.read(text)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        document = kernel_tuner.salvage(text)
        if not document:
            raise Unreadable(f"it is not valid JSON: {error}.") from None
    try:
        if "cache" in document:
            return kernel_tuner.read(document)
        if "results" in document:
            return t4.read(document)
    except KeyError as error:
        raise Unreadable(f"the field {error} is missing.") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise Unreadable(f"a field holds the wrong kind of value: {error}.") from None
    raise Unreadable('it holds no results: T4 has a "results" list, and a Kernel Tuner cache has "cache".')
