"""The work that one launch did, as the CPU device counted it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Counts:
    blocks: int
