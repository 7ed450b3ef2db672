"""Symbols back into C++."""

import ctypes
import re
from functools import cache, lru_cache

from kernellab.compiler.request import canonical_name
from kernellab.compiler.source.tokens import closing, closing_angle, split_at_commas, tokenize


@cache
def _runtime() -> ctypes.CDLL:
    return ctypes.CDLL("libstdc++.so.6")  # NumPy needs it too


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """Without the namespaces that have no name in the source."""
    if not symbol.startswith("_Z"):
        return symbol
    function = _runtime()["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    address = function(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode()
    _runtime().free(ctypes.c_void_p(address))
    return re.sub(r"(\(anonymous namespace\)|\b_INTERNAL_\w+)::", "", text)


def split_function(text: str) -> tuple[str, list[str] | None]:
    """The name and the parameter types in `void ns::k<4>(float*, int)`. An `extern "C"` name has no types."""
    tokens = tokenize(text)
    at = 0
    while at < len(tokens) and not (tokens[at].text == "(" and closing(tokens, at) == len(tokens) - 1):
        at = (closing_angle if tokens[at].text == "<" else closing)(tokens, at) + 1
    if at == len(tokens):
        return text, None
    parts = split_at_commas(tokens[at + 1 : -1])
    name = re.sub(r"\b(\d+)[ul]+\b", r"\1", text[: tokens[at].start].removeprefix("void "))
    return canonical_name(name), [text[part[0].start : part[-1].end] for part in parts]


def variable_name(symbol: str) -> str:
    """`ns::x`, or `kernel::x` for one that is static in a function."""
    scope, separator, name = demangle(symbol).rpartition("::")
    return split_function(scope.removesuffix(" const"))[0] + separator + name
