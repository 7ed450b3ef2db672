"""What nvcc's host headers give device code, and NVRTC lacks.

A host header becomes empty, and each name that the device code really uses is supplied by itself. A kernel
that includes <algorithm> for `std::min` so pays for one function, not for a second of CCCL.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kernellab.compiler.source.usage import Usage

_C = (
    "assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal|stdalign|stdarg|"
    "stdbool|stddef|stdint|stdio|stdlib|string|tgmath|time|uchar|wchar|wctype"
)
_SYSTEM = (
    "alloca|conio|direct|dirent|dlfcn|execinfo|fcntl|getopt|glob|io|libgen|malloc|memory|mpi|omp|process|"
    r"pthread|sched|semaphore|strings|tchar|termios|unistd|[wW]indows|\w*intrin|cblas|png|jpeglib|Python|"
    r"cuda_profiler_api|cuda_\w+_interop|cuda_occupancy|cuda(Profiler|E?GL|VDPAU)|cuda\w*Typedefs|nvrtc|nvml|"
    r"channel_descriptor|driver_functions|nccl|nvToolsExt\w*|cufile|npp\w*|nvjpeg|curand|"
    "helper_(cuda|cuda_drvapi|functions|timer|string|image|gl)"  # of NVIDIA's samples
)
_LIBRARIES = r"(cublas|cudnn|cufft|cusparse|cusolver|cutensor)\w*\.h|(torch|ATen|c10|THC)/.*"
_FOLDERS = (
    r"sys|arpa|netinet|linux|bits|E?GL|GLES\d?|GLUT|GLFW|OpenGL|X11|vulkan|opencv2?|pybind11|nanobind|nvtx3|"
    "gtest|boost|fmt|SDL2?"
)
_THRUST = (
    r"thrust/((\w+_vector|(device|universal|uninitialized|transform|system|set)\w*|sort|scan|reduce|copy|fill|"
    "generate|sequence|count|for_each|unique|remove|gather|scatter|binary_search|adjacent_difference|equal|"
    "inner_product|execution_policy|extrema|find|logical|memory|merge|mismatch|partition|replace|reverse|"
    r"shuffle|swap|tabulate|random|complex)\.h|(system|random)/.*)|cub/device/.*|cub/util_allocator\.cuh"
)
HOST_HEADER = re.compile(rf"({_C}|{_SYSTEM})\.h|({_FOLDERS})/.*|{_LIBRARIES}|{_THRUST}|cuda\.h|cub/cub\.cuh")
STANDARD_CPP = re.compile(
    rf"c({_C})|algorithm|any|array|atomic|barrier|bit|bitset|charconv|chrono|complex|concepts|condition_variable|"
    "deque|exception|execution|filesystem|format|forward_list|[fios]stream|functional|future|initializer_list|"
    "iomanip|ios|iosfwd|iostream|iterator|limits|list|locale|map|memory|mutex|new|numbers|numeric|optional|print|"
    "queue|random|ranges|ratio|regex|set|shared_mutex|source_location|span|stack|stdexcept|streambuf|string|"
    "string_view|system_error|thread|tuple|type_traits|typeindex|typeinfo|unordered_map|unordered_set|utility|"
    "valarray|variant|vector|version"
)
# The one standard header that is read for its effect: each #include looks at NDEBUG again.
ASSERT_HEADER = "#ifdef NDEBUG\n#undef assert\n#define assert(condition) ((void)0)\n#endif\n"

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
_TYPES = {
    **{f"int{bits}_t": f"signed {base}" for bits, base in _WIDTHS.items()},
    **{f"uint{bits}_t": f"unsigned {base}" for bits, base in _WIDTHS.items()},
    **{f"u_int{bits}_t": f"unsigned {base}" for bits, base in _WIDTHS.items()},
    **{f"int_least{bits}_t": f"signed {base}" for bits, base in _WIDTHS.items()},
    **{f"uint_least{bits}_t": f"unsigned {base}" for bits, base in _WIDTHS.items()},
    **{f"int_fast{bits}_t": "signed char" if bits == 8 else "long" for bits in _WIDTHS},
    **{f"uint_fast{bits}_t": "unsigned char" if bits == 8 else "unsigned long" for bits in _WIDTHS},
    **dict.fromkeys(("intptr_t", "intmax_t", "ssize_t", "off_t", "time_t"), "long"),
    **dict.fromkeys(("uintptr_t", "uintmax_t", "ulong", "u_long"), "unsigned long"),
    **dict.fromkeys(("uint", "u_int"), "unsigned int"),
    **dict.fromkeys(("ushort", "u_short"), "unsigned short"),
    "u_char": "unsigned char",
    "float_t": "float",
    "double_t": "double",
}


def _limits(prefix: str, bits: int, suffix: str = "") -> dict[str, str]:
    most = f"{2 ** (bits - 1) - 1}{suffix}"
    unsigned = f"{2**bits - 1}{'U' * (bits >= 32)}{suffix}"
    return {
        f"{prefix}_MAX": most,
        f"{prefix}_MIN": f"(-{most} - 1)",
        f"U{prefix.replace('SCHAR', 'CHAR')}_MAX": unsigned,
    }


_MACROS = {
    **_limits("SCHAR", 8),
    **_limits("SHRT", 16),
    **_limits("INT", 32),
    **_limits("LONG", 64, "L"),
    **_limits("LLONG", 64, "LL"),
    **_limits("INTPTR", 64, "L"),
    **{
        name: value
        for bits in _WIDTHS
        for name, value in _limits(f"INT{bits}", bits, "L" * (bits == 64)).items()
    },
    "register": "",  # gone from C++17, but nvcc only warns
    "__linux__": "1",
    "__unix__": "1",
    "CHAR_BIT": "8",
    "CHAR_MAX": "((char)-1 < 0 ? 127 : 255)",
    "CHAR_MIN": "((char)-1 < 0 ? -128 : 0)",
    "SIZE_MAX": f"{2**64 - 1}UL",
    "RAND_MAX": "2147483647",
    "EXIT_SUCCESS": "0",
    "EXIT_FAILURE": "1",
    "FLT_MAX": "3.40282346638528859812e+38F",
    "FLT_MIN": "1.17549435082228750797e-38F",
    "FLT_TRUE_MIN": "1.40129846432481707092e-45F",
    "FLT_EPSILON": "1.1920928955078125e-7F",
    "FLT_RADIX": "2",
    "FLT_MANT_DIG": "24",
    "FLT_DIG": "6",
    "FLT_MAX_EXP": "128",
    "FLT_MIN_EXP": "(-125)",
    "DBL_MAX": "1.7976931348623157e+308",
    "DBL_MIN": "2.2250738585072014e-308",
    "DBL_TRUE_MIN": "4.9406564584124654e-324",
    "DBL_EPSILON": "2.220446049250313e-16",
    "DBL_MANT_DIG": "53",
    "DBL_DIG": "15",
    "DBL_MAX_EXP": "1024",
    "DBL_MIN_EXP": "(-1021)",
    "MAXFLOAT": "3.40282346638528859812e+38F",
    "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
    "HUGE_VALF": "__builtin_bit_cast(float, 0x7f800000)",
    "HUGE_VAL": "__builtin_bit_cast(double, 0x7ff0000000000000LL)",
    "NAN": "__builtin_bit_cast(float, 0x7fc00000)",
    "M_E": "2.7182818284590452354",
    "M_LOG2E": "1.4426950408889634074",
    "M_LOG10E": "0.43429448190325182765",
    "M_LN2": "0.69314718055994530942",
    "M_LN10": "2.30258509299404568402",
    "M_PI": "3.14159265358979323846",
    "M_PI_2": "1.57079632679489661923",
    "M_PI_4": "0.78539816339744830962",
    "M_1_PI": "0.31830988618379067154",
    "M_2_PI": "0.63661977236758134308",
    "M_2_SQRTPI": "1.12837916709551257390",
    "M_SQRT2": "1.41421356237309504880",
    "M_SQRT1_2": "0.70710678118654752440",
    **{f"PRI{code}{bits}": f'"{"l" * (bits == 64)}{code}"' for code in "diuxX" for bits in _WIDTHS},
    "INT32_C(n)": "n",
    "UINT32_C(n)": "n##U",
    "INT64_C(n)": "n##L",
    "UINT64_C(n)": "n##UL",
    "offsetof(type, member)": "((size_t)__INTADDR__(&((type*)0)->member))",
}
_DEFINITIONS = {
    **{name: f"typedef {base} {name};" for name, base in _TYPES.items()},
    **{
        head.split("(")[0]: f"#ifndef {head.split('(')[0]}\n#define {head} {body}\n#endif"
        for head, body in _MACROS.items()
    },
}

# In `std`: what NVRTC has outside it, what is shorter to write than to include, and what CCCL has.
_GLOBAL = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|exp|exp2|expm1|log|log2|log10|log1p|logb|ilogb|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma|"
    r"ceil|floor|trunc|l{0,2}round|l{0,2}rint|nearbyint|fmod|remainder|remquo|copysign|nextafter|fdim|fmax|fmin|"
    r"fma|fabs|frexp|ldexp|modf|scalbl?n|nan)f?|l{0,2}abs|isnan|isinf|isfinite|signbit|"
    r"printf|malloc|free|memcpy|memset|size_t|ptrdiff_t|clock_t|clock"
)
_COMPARING = "template <class _T> __device__ constexpr const _T& "
_WRITTEN = {
    "min": _COMPARING + "min(const _T& __a, const _T& __b) { return __b < __a ? __b : __a; }",
    "max": _COMPARING + "max(const _T& __a, const _T& __b) { return __a < __b ? __b : __a; }",
    "clamp": _COMPARING + "clamp(const _T& __v, const _T& __l, const _T& __h) "
    "{ return __v < __l ? __l : __h < __v ? __h : __v; }",
    "swap": "template <class _T> __device__ void swap(_T& __a, _T& __b) "
    "{ _T __c = __a; __a = __b; __b = __c; }",
    "nullptr_t": "typedef decltype(nullptr) nullptr_t;",
}
_CCCL = {
    "type_traits": r"is_(?!sorted|heap|perm|part)\w+|(enable_if|conditional|decay|common_type|"
    r"underlying_type|invoke_result|make_(un)?signed|aligned_storage|(remove|add)_(cv|cvref|const|volatile|"
    r"pointer|extent|([lr]value_)?reference))(_t)?|(conjunction|disjunction|negation|alignment_of)(_v)?|"
    r"void_t|(integral|bool)_constant|(true|false)_type",
    "limits": "numeric_limits",
    "utility": r"pair|make_pair|declval|exchange|(make_)?(index|integer)_sequence",
    "tuple": r"tuple|make_tuple|tie|get|apply|tuple_(size|element)(_[tv])?",
    "array": "array",
    "complex": "complex|conj|polar",
    "functional": "plus|minus|multiplies|divides|less|greater|less_equal|greater_equal|equal_to",
    "optional": "optional|nullopt",
    "cstddef": "byte",
    "bit": "bit_cast|popcount|count[lr]_(zero|one)|bit_(ceil|floor|width)|has_single_bit",
    "numeric": "gcd|lcm|accumulate|iota",
    "span": "span",
}
_OF_COMPLEX = frozenset({"abs", "arg", "norm", "real", "imag", "exp", "log", "sqrt", "sin", "cos"})
# Headers that others bring along: cuBLAS and torch bring the half types, for one.
_BROUGHT = {
    "cuda_fp16.h": r"_{0,2}half2?|__half2\w+|__float2half\w*",
    "cuda_bf16.h": r"_{0,2}nv_bfloat162?|__bfloat162\w+|__float2bfloat16\w*",
    "cuComplex.h": r"(make_)?cu(Float|Double)?Complex",
    "cuda.h": r"CUDA_VERSION|CU[a-z]{3}\w+",
}
_ALIASES = {
    "cufftComplex": "typedef float2 cufftComplex;",
    "cufftDoubleComplex": "typedef double2 cufftDoubleComplex;",
    "cufftReal": "typedef float cufftReal;",
    "cufftDoubleReal": "typedef double cufftDoubleReal;",
}
_CUB_BASICS = ("util_type", "util_ptx", "thread/thread_operators")
_CUB_NAME = re.compile(  # a class, a function or an enumerator, at namespace scope
    r"(?m)^(?:class|struct|enum) ([A-Z]\w+)$|^(?:[_a-z\[][^(\n]* )?([A-Z][a-z]\w+)\("
    r"|^  ((?:BLOCK|WARP|LOAD|STORE)_\w+),"
)
_WITH_CCCL = re.compile("cub/|cuda/|thrust/|cooperative_groups|cupy/")


class Supply(NamedTuple):
    name: str
    header: str = ""  # of the toolkit
    text: str = ""


def is_host_header(path: str) -> bool:
    return bool(HOST_HEADER.fullmatch(path) or STANDARD_CPP.fullmatch(path))


def for_cuda_h(toolkit_headers: Iterable[str]) -> dict[str, str]:
    """The real cuda.h asks for two standard headers, and for little from them."""
    own = f"{_DEFINITIONS['uint32_t']}\n{_DEFINITIONS['uint64_t']}\n"
    has_cccl = any(map(_WITH_CCCL.match, toolkit_headers))
    return {"stdlib.h": "", "stdint.h": "#include <cuda/std/cstdint>\n" if has_cccl else own}


def supplies(usage: Usage, in_toolkit: Callable[[str], str | None]) -> list[Supply]:
    found = list(_supplies(usage, in_toolkit))
    if not any(map(_WITH_CCCL.match, (*usage.toolkit_headers, *(supply.header for supply in found)))):
        return found
    # CCCL declares these too, and to it int64_t is `long long`.
    theirs = [
        supply for supply in found if re.fullmatch(r"u?int\w+_t", supply.name) and supply.name in _TYPES
    ]
    texts = [f"namespace std {{ using ::{s.name}; }}" * s.text.startswith("namespace") for s in theirs]
    ours = [supply for supply in found if supply not in theirs]
    return ours + [Supply(s.name, "cuda/std/cstdint", text) for s, text in zip(theirs, texts, strict=True)]


def _supplies(usage: Usage, in_toolkit: Callable[[str], str | None]) -> Iterator[Supply]:
    for name in sorted(usage.words & _DEFINITIONS.keys()):
        if not usage.is_own(name):
            yield Supply(name, text=_DEFINITIONS[name])
    from_std = usage.from_std
    yield from filter(None, map(_from_std, sorted(from_std)))
    for name in sorted(from_std & _OF_COMPLEX) if "complex" in from_std else ():
        head = f"template <class _T> __device__ auto {name}(const ::cuda::std::complex<_T>& __z)"
        yield Supply(name, text=f"namespace std {{ {head} {{ return ::cuda::std::{name}(__z); }} }}")
    if any(re.fullmatch(_LIBRARIES + r"|cub/.*|thrust/.*|cuda\.h", header) for header in usage.host_headers):
        for name in sorted(usage.words):
            header = next((header for header, names in _BROUGHT.items() if re.fullmatch(names, name)), "")
            if (header or name in _ALIASES) and not usage.is_own(name):
                yield Supply(name, header, _ALIASES.get(name, ""))
    if (
        "thrust/complex.h" in usage.host_headers
        and "complex" in usage.words
        and in_toolkit("cupy/complex.cuh")
    ):
        yield Supply("complex", "cupy/complex.cuh")  # Thrust's own does not compile under NVRTC
    if "cub/cub.cuh" in usage.host_headers and "cub" in usage.words and (cub := in_toolkit("cub/cub.cuh")):
        # Much of CUB is host code. `BlockScan` needs only cub/block/block_scan.cuh.
        index = _cub_index(Path(cub).parent)
        yield from (Supply("cub", f"cub/{header}.cuh") for header in _CUB_BASICS)
        yield from (Supply(name, index[name]) for name in sorted(usage.words & index.keys()))


def _from_std(name: str) -> Supply | None:
    if name in _TYPES or name in _WRITTEN or _GLOBAL.fullmatch(name):
        text = _DEFINITIONS.get(name) or _WRITTEN.get(name) or f"using ::{name};"
        return Supply(name, text=f"namespace std {{ {text} }}")
    for header, names in _CCCL.items():
        if re.fullmatch(names, name):
            return Supply(name, f"cuda/std/{header}", f"namespace std {{ using ::cuda::std::{name}; }}")
    return None


@cache
def _cub_index(folder: Path) -> dict[str, str]:
    """The header of each of CUB's device-side names."""
    files = sorted(file for level in ("block", "warp", "thread") for file in folder.glob(f"{level}/*.cuh"))
    found = ((file, _CUB_NAME.findall(file.read_text(encoding="utf-8"))) for file in files)
    return {"".join(name): f"cub/{file.relative_to(folder)}" for file, names in found for name in names}
