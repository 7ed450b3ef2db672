"""The C++ types that are known by name."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kernellab.compiler.binary import CType

SCALARS = {
    "bool": ("bool", 1),
    "signed char": ("int8", 1),
    "char": ("int8", 1),
    "unsigned char": ("uint8", 1),
    "short": ("int16", 2),
    "unsigned short": ("uint16", 2),
    "int": ("int32", 4),
    "unsigned int": ("uint32", 4),
    "long long": ("int64", 8),
    "long": ("int64", 8),
    "unsigned long long": ("uint64", 8),
    "unsigned long": ("uint64", 8),
    "float": ("float32", 4),
    "double": ("float64", 8),
    "char8_t": ("uint8", 1),
    "char16_t": ("uint16", 2),
    "char32_t": ("uint32", 4),
    "wchar_t": ("int32", 4),
    "__half": ("float16", 2),
    "__nv_bfloat16": ("bfloat16", 2),
    "__nv_fp8_e4m3": ("float8_e4m3fn", 1),
    "__nv_fp8_e5m2": ("float8_e5m2", 1),
    "__nv_fp8_e8m0": ("float8_e8m0fnu", 1),
    "complex<float>": ("complex64", 8),
    "complex<double>": ("complex128", 16),
}
_LANES = {"char": "signed char", "longlong": "long long", "half": "__half"}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])(?:_(16|32)a)?")
_PACKED = re.compile(r"(__half|__nv_bfloat16)(2)|(__nv_fp8)x([24])(_e\dm\d)")
VOID = CType("void", "void", 0, 1)


def pointer_to(pointee: CType) -> CType:
    return CType(f"{pointee.spelling}*", "pointer", 8, 8, pointee=pointee)


def constant(ctype: CType) -> CType:
    if ctype.const or ctype.pointee:
        return replace(ctype, const=True)
    return replace(ctype, spelling=f"const {ctype.spelling}", const=True)


def named(name: str) -> CType | None:
    """A scalar or a vector. None for the rest, which only the compiler can describe."""
    short = re.sub(r"^(thrust|cuda::std)::(\w+::)*(?=complex<)", "", name)
    if short in SCALARS:
        dtype, size = SCALARS[short]
        return CType(short, "scalar", size, size, dtype)
    if vector := _VECTOR.fullmatch("uint3" if name == "dim3" else name):
        lane = _LANES.get(vector[2], vector[2])
        dtype, size = SCALARS["unsigned " + lane.removeprefix("signed ") if vector[1] else lane]
        lanes = int(vector[3])
        return CType(
            name,
            "vector",
            lanes * size,
            int(vector[4] or (size if lanes == 3 else min(lanes * size, 16))),
            dtype,
        )
    if packed := _PACKED.fullmatch(name):
        dtype, size = SCALARS[packed[1] or packed[3] + packed[5]]
        size *= int(packed[2] or packed[4])
        return CType(name, "vector", size, size, dtype)
    return VOID if name == "void" else None


@lru_cache(maxsize=1024)
def parse(text: str) -> CType | None:
    """From the demangler's spelling, in which qualifiers follow what they qualify."""
    text = text.strip()
    if rows := re.fullmatch(r"(.*) \(\*\) ((?:\[\d+\])+)", text):
        element = parse(rows[1])
        return element and replace(pointer_to(element), spelling=f"{element.spelling} (*){rows[2]}")
    if not (qualified := re.fullmatch(r"(.*?) ?(\*|\bconst|\bvolatile|\brestrict)", text)):
        return named(text)
    if not (inner := parse(qualified[1])):
        return None
    return pointer_to(inner) if qualified[2] == "*" else constant(inner) if qualified[2] == "const" else inner


def spelling_of(dtype: Any) -> str | None:
    """The C++ name of a NumPy, ml_dtypes or torch dtype."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    name = {"float": "float64", "int": "int64"}.get(name, name)
    return next((spelling for spelling, (known, _) in SCALARS.items() if known == name), None)
