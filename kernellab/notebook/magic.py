"""Runs a `%%cuda` cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from IPython.display import DisplayHandle, display

from kernellab import compiler
from kernellab.compiler import Build
from kernellab.errors import Error
from kernellab.kernel import RawModule, request_for
from kernellab.notebook.cell import CudaCell, Settings, parse_settings, with_plain_newlines
from kernellab.notebook.names import Names, expression, python_name
from kernellab.views import cell as views
from kernellab.views.html import View

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell


class CudaMagic:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._names = Names(shell.user_ns)
        self._raw_cell = ""
        self._cell_id: str | None = None

    def notice_cell(self, info: ExecutionInfo) -> None:
        self._raw_cell, self._cell_id = info.raw_cell or "", getattr(info, "cell_id", None)

    def cuda(self, line: str, body: str) -> None:
        """Compile the cell, and bind each kernel to its name.

        %%cuda [-D NAME=VALUE] [-I DIR] [--arch A] [--name M] [--header F] [--background] [NVRTC options]

        -D NAME=VALUE   replace the source's own macro or constant, or define a new one
        -I DIR          look for headers in DIR
        --arch A        compile for A, such as sm_90, whatever the device
        --name M        also bind the module to M
        --header F      compile nothing: make this cell the header that others get by #include "F"
        --background    return at once; the kernels wait for the compiler when they are used
        """
        cell, cell_id = self._as_typed(CudaCell(line, body))
        run = self._names.begin(cell_id)
        try:
            settings = parse_settings(line)
            if settings.header:
                compiler.set_header(settings.header, cell.code)
                display(views.header(settings.header))
                return
            module = _compile(cell.code, settings)
        except Error as error:
            self._names.refuse(cell_id, cell.code, error)
            raise
        if settings.background:
            self._names.promise(cell_id, module, settings.name)
            self._report_later(module, partial(self._names.add_missing, cell_id, module, run))
            return
        try:
            module.wait()
        except BaseException:  # after an interrupt too, no name may stand for the old code
            self._names.promise(cell_id, module, settings.name)
            raise
        self._names.bind(cell_id, module, settings.name)
        display(_outcome(module.build))

    def _as_typed(self, given: CudaCell) -> tuple[CudaCell, str | None]:
        """IPython tidies white space before it calls a magic. The editor compiled the cell as it stands."""
        typed = CudaCell.read(with_plain_newlines(self._raw_cell))
        if typed and typed.body.split() == given.body.split():
            return typed, self._cell_id
        return given, None

    def _report_later(self, module: RawModule, bind: Callable[[], None]) -> None:
        handle = display(views.notice("Compiling in the background."), display_id=True)
        module.build.add_done_callback(partial(self._finish, bind, handle))

    def _finish(self, bind: Callable[[], None], handle: DisplayHandle, build: Build) -> None:
        if build.status == "ready":
            bind()
        if hasattr(self._shell, "kernel"):  # in a terminal it would land in the middle of a prompt
            handle.update(_outcome(build))


def _compile(code: str, settings: Settings) -> RawModule:
    request = request_for(code, options=settings.options, defines=settings.defines, arch=settings.arch)
    return RawModule.from_request(request, label=settings.name or "", follows_device=not settings.arch)


def _outcome(build: Build) -> View:
    messages = [(diagnostic.severity, str(diagnostic)) for diagnostic in build.diagnostics]
    if build.status != "ready":
        return views.outcome([], messages)
    binary = build.wait()
    launches = []
    for name, entry in binary.entries.items():
        parameters = entry.signature.parameters
        types = ", ".join(parameter.type.spelling for parameter in parameters)
        launches.append((_launch(expression(name, binary), [p.name for p in parameters]), types))
    for kernel in compiler.declared_kernels(build.request.code):
        if kernel.name in binary.templates:
            instance = f"{expression(kernel.name, binary)}[{', '.join(kernel.template_parameters or ())}]"
            launches.append((_launch(instance, kernel.parameters), 'a template: write a type as "float"'))
    return views.outcome(launches, messages, binary.host_functions, list(binary.variables))


def _launch(kernel: str, names: Sequence[str]) -> str:
    return f"{kernel}(grid, block, ({', '.join(map(python_name, names))}{',' * (len(names) == 1)}))"
