"""A binary as a CuPy RawModule, in a worker or in the notebook's own process."""

from functools import cache
from pathlib import Path
from typing import Any

import cupy

from kernellab.compiler.binary import Binary, Entry
from kernellab.devices.cuda.transfer import as_array
from kernellab.workers.spawning import scratch_directory

STATIC_LIMIT = 48 * 1024


class LoadedBinary:
    """Belongs to the GPU that is current when it is made."""

    def __init__(self, binary: Binary, directory: str | None = None, cooperative: bool = False) -> None:
        self.binary = binary
        # CuPy remembers modules by path. Each copy has variables of its own, so each gets its own path.
        self._path = Path(directory or scratch_directory(), f"{binary.key}.cubin")
        self._path.write_bytes(binary.cubin)
        self._module = cupy.RawModule(path=str(self._path), enable_cooperative_groups=cooperative)
        self._module.compile()  # loads it now, so that a wrong architecture is known now
        self._function = cache(self._module.get_function)

    def kernel(self, entry: Entry, shared_mem: int) -> Any:
        """The `cupy.RawKernel`, allowed `shared_mem` bytes of dynamic shared memory."""
        kernel = self._function(entry.symbol)
        if entry.resources.shared_bytes + shared_mem > STATIC_LIMIT:
            kernel.max_dynamic_shared_size_bytes = max(shared_mem, kernel.max_dynamic_shared_size_bytes)
        return kernel

    def variable(self, symbol: str) -> Any:
        size = next(variable.size for variable in self.binary.variables.values() if variable.symbol == symbol)
        return as_array(self._module.get_global(symbol), size)
