"""What the lab may do for source that NVRTC refuses."""

from dataclasses import dataclass

Place = tuple[str, int]  # a file's name, and the offset of a declaration in it


@dataclass(frozen=True)
class Allowances:
    """How far an attempt departs from the text as it stands."""

    aside: frozenset[Place] = frozenset()  # declarations
    withheld: frozenset[str] = frozenset()  # names that the lab must not supply
