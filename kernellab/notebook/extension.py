"""What `%load_ext kernellab` adds to a shell, and `%unload_ext` takes away."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from kernellab.kernel import warm
from kernellab.notebook.magic import CudaMagic

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_undo = ExitStack()


def load(shell: InteractiveShell) -> None:
    warm()
    magic = CudaMagic(shell)
    shell.register_magic_function(magic.cuda, "cell", "cuda")
    _undo.callback(shell.magics_manager.magics["cell"].pop, "cuda", None)
    shell.events.register("pre_run_cell", magic.notice_cell)
    _undo.callback(shell.events.unregister, "pre_run_cell", magic.notice_cell)
    if kernel := getattr(shell, "kernel", None):  # a terminal has none
        from kernellab.notebook.checking import Service

        _undo.callback(Service(kernel).close)


def unload(shell: InteractiveShell) -> None:
    _undo.close()
