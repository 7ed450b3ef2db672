"""Compiles a notebook's CUDA as it is typed. The browser's half is in `frontend/`."""

from kernellab.notebook.checking.service import Service

__all__ = ["Service"]
