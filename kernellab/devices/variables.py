"""The variables of one loaded binary, on either device."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kernellab.compiler.binary import Binary
from kernellab.devices import memory


class DeviceVariables:
    """Values are bytes, by symbol. `initial` is what the source says."""

    def __init__(self, binary: Binary, locate: Callable[[str], Any]) -> None:
        self._data = {variable.symbol: locate(variable.symbol) for variable in binary.variables.values()}
        self.initial = self._written = self._read()

    def reset(self, values: Mapping[str, bytes]) -> None:
        """Set these, and put the others back to their initial values."""
        self._written = {**self.initial, **values}
        for symbol, value in self._written.items():
            memory.copy(self._data[symbol], np.frombuffer(value, np.uint8))

    def changes(self) -> dict[str, bytes]:
        """Since the last `reset`."""
        return {symbol: value for symbol, value in self._read().items() if value != self._written[symbol]}

    def _read(self) -> dict[str, bytes]:
        return {symbol: memory.to_host(data).tobytes() for symbol, data in self._data.items()}
