"""`grid`, `block`, `shared_mem`, `args`, `expect` and `where`: values, or functions of what they name."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Collection, Mapping
from typing import Any

from kernellab.errors import ArgumentError
from kernellab.tuning.surroundings import surroundings


class Formula:
    """`names` holds the tunables that it takes. `**rest` takes them all."""

    def __init__(self, label: str, given: Any, tunables: Mapping[str, Mapping[Any, Any]]) -> None:
        """`tunables` gives, for each, the user's own dtypes by their C++ spelling."""
        self.label, self._given, self._tunables = label, given, tunables
        try:
            declared = inspect.signature(given).parameters.values() if callable(given) else ()
        except ValueError:
            raise ArgumentError(
                f"{label} has no named parameters. Wrap it in a lambda that names them."
            ) from None
        self._parameters = [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._named = {parameter.name for parameter in self._parameters}
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared)
        self.names = tuple(name for name in tunables if takes_all or name in self._named)

    def others(self, known: Collection[str] = ()) -> list[str]:
        """Those of `known` that it takes too. Raises if it needs a name that is neither."""
        for parameter in self._parameters:
            name = parameter.name
            if parameter.default is parameter.empty and name not in (*self._tunables, *known):
                close = difflib.get_close_matches(name, choices := [*self._tunables, *known], 1)
                hint = f"Did you mean {close[0]}?" if close else f"It may name {', '.join(choices)}."
                what = "a tunable or a kernel parameter" if known else "a tunable"
                raise ArgumentError(f"{self.label} names {name}, which is not {what}. {hint}")
        return [name for name in known if name in self._named and name not in self._tunables]

    def outside(self) -> dict[str, tuple[int, ...]]:
        """The integers, and the shapes of the arrays, that it takes from the code around it."""
        return surroundings(self._given, self.names)

    def __call__(self, config: Mapping[str, Any], arguments: Mapping[str, Any] | None = None) -> Any:
        if not callable(self._given):
            return self._given
        values = {name: self._tunables[name].get(config[name], config[name]) for name in self.names}
        values |= {name: arguments[name] for name in self.others(arguments)} if arguments else {}
        try:
            return self._given(**values)
        except Exception as error:
            error.add_note(f"{self.label} raised this for {dict(config)}.")
            raise

    def positional(self) -> tuple[tuple[str, ...], Any]:
        """Names, and a function that takes their values in that order: keywords are slow by the million."""
        leading = self._parameters[: len(self.names)]
        names = tuple(p.name for p in leading if p.kind is not p.KEYWORD_ONLY)
        if set(names) == set(self.names) and not any(map(self._tunables.get, names)):
            return names, self._given
        return self.names, lambda *values: self(dict(zip(self.names, values, strict=True)))
