"""A worker's precompiled headers.

NVRTC reuses one without looking at the files in it. So one holds only the toolkit's headers, never a user's,
and its key covers those headers' stamps.
"""

import os
import re
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import Hashable

from kernellab.compiler.nvrtc import toolkit

KEPT = 3  # one with CUB is over 100 MB
HEAP_BYTES = 1 << 30  # address space, touched only as it is used
FREE_BYTES = 1 << 30  # below this much free disk, compile without
# The rest are read in a few milliseconds, which is less than making a precompiled header would save.
WORTH_IT = re.compile(
    r"<(cub/|cuda/|thrust/|cooperative_groups|mma|cupy/|curand|cuda_(bf16|fp\d|pipeline|awb))"
)
# 20283 warns of the #line that follows the precompiled part, which does no harm.
_QUIET = ("--pch-messages=false", "--diag-suppress=20283")


class PrecompiledHeaders:
    def __init__(self) -> None:
        self._directories: OrderedDict[Hashable, str] = OrderedDict()
        toolkit.reserve_for_precompiled_headers(HEAP_BYTES)

    def clear(self) -> None:
        while self._directories:
            shutil.rmtree(self._directories.popitem()[1], ignore_errors=True)

    def options(self, preamble: str, settings: Hashable) -> list[str]:
        """NVRTC's options to make or reuse one for this preamble, if that pays."""
        key = (preamble, settings)
        if not WORTH_IT.search(preamble):
            return []
        if not os.path.isdir(self._directories.get(key, "")):
            while len(self._directories) >= KEPT:
                shutil.rmtree(self._directories.popitem(last=False)[1], ignore_errors=True)
            try:
                if shutil.disk_usage(tempfile.gettempdir()).free < FREE_BYTES:
                    return []
                self._directories[key] = tempfile.mkdtemp()
            except OSError:
                return []
        self._directories.move_to_end(key)
        return ["-pch", f"--pch-dir={self._directories[key]}", *_QUIET]
