"""Files that live in memory, have no name, and end with their last descriptor."""

import ctypes
import os

CLOSE_ON_EXEC = 1


def memfd(label: str) -> int:
    # Through libc, because conda's builds of Python have no os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return descriptor
