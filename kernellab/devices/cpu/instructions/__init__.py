"""What each PTX instruction does to a warp. Importing a family registers its opcodes."""

from kernellab.devices.cpu.instructions import (  # noqa: F401
    atomic,
    bitwise,
    compare,
    control,
    convert,
    copies,
    integer,
    matrix,
    memory,
    real,
    warp,
)
