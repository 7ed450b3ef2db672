"""Compiles routines on first use, keeps their object code on disk, and links them into this process."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from kernellab.devices.cpu.native import ir


class Routine:
    """A native function that returns 32 bits. `routine["a", "b"]` is a variant, built for those words.

    `describe` takes the variant's words, then the run-time arguments.
    """

    known: dict[str, Routine] = {}  # noqa: RUF012

    def __init__(self, name: str, describe: Callable[..., None], parameters: tuple[ir.Type, ...]) -> None:
        self.name, self.describe, self.parameters = name, describe, parameters

    def __getitem__(self, words: str | tuple[str, ...]) -> Routine:
        suffix = words if isinstance(words, str) else " ".join(words)
        return Routine(f"{self.name} {suffix}", self.describe, self.parameters)

    def __call__(self, *arguments: ir.Operand | ir.Ref, tail: bool = False) -> ir.Value:
        plain = (a.address if isinstance(a, ir.Ref) else a for a in arguments)
        return ir.call(self.name, *(t(a) for t, a in zip(self.parameters, plain, strict=True)), tail=tail)


def routine(*parameters: ir.Type) -> Callable[[Callable[..., None]], Routine]:
    def register(describe: Callable[..., None]) -> Routine:
        name = f"kl_{describe.__name__}"
        Routine.known[name] = Routine(name, describe, parameters)
        return Routine.known[name]

    return register


class Linker:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # Naming an older processor, such as x86-64 or haswell, lets one machine test the code of others.
        chosen = os.environ.get("KERNELLAB_CPU_TARGET")
        cpu = chosen or llvm.get_host_cpu_name()
        features = "" if chosen else llvm.get_host_cpu_features().flatten()
        target = llvm.Target.from_default_triple()
        self._machine = target.create_target_machine(cpu, features, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.create_target_machine())
        self._loaded: set[str] = set()
        self._addresses: dict[str, int] = {}

        here = Path(__file__).parent
        sources = sorted((*here.glob("*.py"), *here.parent.glob("instructions/*.py")))
        version = hashlib.sha256(f"{llvmlite.__version__} {target.triple} {cpu} {features}".encode())
        for source in sources:
            version.update(source.read_bytes())
        root = os.environ.get("KERNELLAB_CACHE_DIR") or platformdirs.user_cache_dir("kernellab")
        self._folder = Path(root, "handlers", version.hexdigest()[:16])

    def load(self, name: str) -> None:
        """Bring in a routine and all that it calls."""
        if name in self._loaded:
            return
        path = self._folder / hashlib.sha256(name.encode()).hexdigest()[:32]
        callees, _, code = (_read(path) or _write(path, self._compile(name))).partition(b"\n")
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._loaded.add(name)
        for callee in filter(None, callees.decode().split("\t")):
            self.load(callee)

    def addresses(self, names: Iterable[str]) -> dict[str, int]:
        """Where routines start. Those asked for together lie together in memory."""
        new = [name for name in names if name not in self._addresses]
        for name in new:
            self.load(name)
        if new:
            self._engine.finalize_object()
            self._addresses.update({name: self._engine.get_function_address(name) for name in new})
        return self._addresses

    def _compile(self, name: str) -> bytes:
        base, *words = name.split(" ")
        known = Routine.known[base]
        function = ir.Function(name, known.parameters)
        known.describe(*words, *function.arguments)
        module = llvm.parse_assembly(str(function))
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        module.verify()
        passes = llvm.create_new_function_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        builder = llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options())
        passes.run(module.get_function(name), builder)
        return "\t".join(function.callees).encode() + b"\n" + bytes(self._machine.emit_object(module))


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[4:] if stored[:4] == _checksum(stored[4:]) else None


def _write(path: Path, data: bytes) -> bytes:
    with contextlib.suppress(OSError):  # a full or read-only cache only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(_checksum(data) + data)
        os.replace(file.name, path)
    return data


@cache
def linker() -> Linker:
    return Linker()
