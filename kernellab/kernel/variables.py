"""`__device__` and `__constant__` variables. The notebook owns their values; every run starts from them."""

from __future__ import annotations

import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernellab.compiler.binary import Binary, Variable
from kernellab.devices.contract import Bytes
from kernellab.devices.discovery import device
from kernellab.errors import ArgumentError, NoSuchName
from kernellab.trials import runner_for
from kernellab.trials.contents import contents, typed_view


class _Value(NamedTuple):
    data: Bytes
    initial: bytes | None = None  # while `data` equals this, it has only been looked at


class Values:
    """The values that differ from the source's, shared by a module and all its variants.

    Direct launches leave them on the GPU. `borrower` fetches them back, when they are next wanted.
    """

    def __init__(self, values: Mapping[str, _Value] | None = None) -> None:
        self._values = dict(values or {})
        self._shown: dict[str, NDArray[Any]] = {}
        self._retired: list[tuple[str, weakref.ref[Bytes], int]] = []  # with a checksum
        self.borrower: Callable[[], None] | None = None
        self.lock = threading.Lock()  # held for a launch, so that two threads lose no update

    def for_binary(self, binary: Binary) -> dict[str, bytes]:
        """By symbol."""
        self._reclaim()
        self._refuse_lost_writes()
        found = {}
        for name, (data, initial) in self._values.items():
            if (variable := binary.variables.get(name)) and (value := data.tobytes()) != initial:
                if len(value) != variable.size:
                    raise ArgumentError(
                        f"globals[{name!r}] holds {len(value)} bytes, but in this variant {name} has "
                        f"{variable.size}. Give it a size that does not depend on the variant."
                    )
                found[variable.symbol] = value
        return found

    def keep(self, binary: Binary, by_symbol: Mapping[str, bytes]) -> None:
        for variable in binary.variables.values() if by_symbol else ():
            if variable.symbol in by_symbol:
                self._put(variable.name, by_symbol[variable.symbol])

    def lend(self, borrower: Callable[[], None]) -> None:
        for name in list(self._shown):
            self._retire(name)
        self.borrower = borrower

    def read(self, binary: Binary, variable: Variable) -> NDArray[Any]:
        self._reclaim()
        self._refuse_lost_writes()
        name = variable.name
        if name not in self._values:
            initial = runner_for(device()).initial_variables(binary)[variable.symbol]
            self._put(name, initial, initial)
        if name not in self._shown:
            self._shown[name] = typed_view(variable.type, variable.shape, self._values[name].data)
        return self._shown[name]

    def write(self, variable: Variable, value: bytes) -> None:
        self._reclaim()
        self._put(variable.name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        self._reclaim()
        return Values, (self._values,)

    def _put(self, name: str, value: bytes, initial: bytes | None = None) -> None:
        if name in self._shown:
            old = self._values[name].data
            self._retired.append((name, weakref.ref(old), zlib.crc32(old.data)))
        self._retire(name)
        self._values[name] = _Value(np.frombuffer(value, np.uint8).copy(), initial)

    def _retire(self, name: str) -> None:
        """An array that no longer is the variable must refuse writes, or they would be lost silently."""
        if name in self._shown:
            self._shown.pop(name).flags.writeable = False

    def _refuse_lost_writes(self) -> None:
        """Slices of a retired array stay writable, and NumPy cannot list them."""
        retired, self._retired = self._retired, []
        lost = ""
        for name, reference, checksum in retired:
            if (old := reference()) is not None:
                self._retired.append((name, reference, now := zlib.crc32(old.data)))
                lost = name if now != checksum else lost
        if lost:
            raise ArgumentError(
                f"You wrote to a slice of globals[{lost!r}] that was taken before {lost} last changed, so "
                f"{lost} did not get it. Take the slice again, and repeat the write."
            )

    def _reclaim(self) -> None:
        borrower, self.borrower = self.borrower, None
        if borrower:
            borrower()


class Globals(Mapping[str, NDArray[Any]]):
    """A module's variables by source name. Assign to a name, or into the array that it gives."""

    def __init__(self, binary: Binary, values: Values) -> None:
        self._binary, self._values = binary, values

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._values.read(self._binary, self._variable(name))

    def __setitem__(self, name: str, value: object) -> None:
        variable = self._variable(name)
        try:
            self._values.write(variable, contents(variable.type, variable.shape, value))
        except ArgumentError as error:
            raise ArgumentError(f"`{name}` {error}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._binary.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._binary.variables)

    def __len__(self) -> int:
        return len(self._binary.variables)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _variable(self, name: str) -> Variable:
        if name not in self:
            raise NoSuchName(f"There is no variable {name!r}. This module has: {', '.join(self) or 'none'}.")
        return self._binary.variables[name]
