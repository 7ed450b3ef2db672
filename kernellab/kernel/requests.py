"""Python's values, as the compiler wants them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from kernellab.compiler import Request, define_pairs
from kernellab.devices.discovery import device
from kernellab.errors import ArgumentError, UnsupportedError

Defines = Mapping[str, object] | Iterable[tuple[str, object]]


def request_for(
    code: str | None,
    *,
    options: Iterable[str] = (),
    name_expressions: Iterable[str] | None = None,
    defines: Defines | None = None,
    arch: str | None = None,
) -> Request:
    if not isinstance(code, str):
        raise ArgumentError(
            f"code takes CUDA source as a str, but was given a {type(code).__name__}. "
            "For a file, use kl.RawModule.from_file(path)."
        )
    if not isinstance(arch, str | None):
        raise ArgumentError(f'arch is {arch!r}. Give a name, such as "sm_80".')
    return Request(
        code,
        arch or device().arch,
        options=_strings("options", options),
        defines=spell_defines(defines or {}),
        name_expressions=_strings("name_expressions", name_expressions or ()),
    )


def with_kernel(name_expressions: Iterable[str] | None, name: str) -> tuple[str, ...]:
    """The name expressions of a `RawKernel` called `name`."""
    given = _strings("name_expressions", name_expressions or ())
    return (*given, name) if "<" in name and name not in given else given


def spell_defines(defines: Defines) -> tuple[tuple[str, str], ...]:
    try:
        given = dict(defines)
    except (TypeError, ValueError):
        raise ArgumentError('defines maps names to values, as in defines={"TILE": 16}.') from None
    return define_pairs(given)


def spell(argument: object) -> str:
    """A template's argument, as C++."""
    return define_pairs({"argument": argument})[0][1]


def refuse_unsupported(path: object, backend: str, translate_cucomplex: bool, jitify: bool) -> None:
    """CuPy's arguments that the lab cannot honour."""
    for given, name, remedy in (
        (path, "path=", "A cubin or PTX file has no signatures to check. For source, use from_file(path)."),
        (backend != "nvrtc", f"backend={backend!r}", "Leave it out: NVRTC takes whole programs here."),
        (translate_cucomplex, "translate_cucomplex", "Leave it out: cuComplex.h takes complex arrays as is."),
        (jitify, "jitify", "Leave it out: the standard headers and CUB work without it."),
    ):
        if given:
            raise UnsupportedError(f"{name} is not supported. {remedy}")


def _strings(what: str, given: Iterable[str]) -> tuple[str, ...]:
    if isinstance(given, str):
        raise ArgumentError(f"{what} takes a tuple of strings. Write {what}=({given!r},).")
    strings = tuple(given)
    if not all(isinstance(string, str) for string in strings):
        raise ArgumentError(f"{what} takes a tuple of strings, but was given {strings!r:.60}.")
    return strings
