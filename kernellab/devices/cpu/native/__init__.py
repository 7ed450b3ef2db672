"""The machine code that runs warps: how it is written, compiled and cached, and its shared routines."""
