"""Which NVRTC options a user may give.

An allow-list, because text compiles as it is typed: no option may write a file, read one that the
cache does not see, or ask for something other than one loadable binary.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from kernellab.errors import UnsupportedError

_FLAGS = (
    "G|device-debug|lineinfo|generate-line-info|use_fast_math|use-fast-math|extra-device-vectorization|restrict|"
    "w|disable-warnings|default-device|device-as-default-execution-space|device-int128|device-float128|"
    "minimal|no-cache|err-no|display-error-number|no-err-no|no-display-error-number|Wreorder|Wall|Wextra|"
    "warn-on-spills|warn-on-local-memory-usage"
)
_SETTINGS = (
    "std|ftz|prec-sqrt|prec-div|fmad|maxrregcount|dopt|Ofc|Ofast-compile|modify-stack-limit|builtin-move-forward|"
    "builtin-initializer-list|diag-error|diag-suppress|diag-warn|opt-info|optimization-info|frandom-seed|"
    "jump-table-density|device-stack-protector|split-compile|Werror|warning-as-error"
)
_PTXAS = (
    r"v|verbose|O[0-4]|w|disable-warnings|Werror|warning-as-error|warn-[\w-]+|(dlcm|dscm|flcm|fscm|def-load-cache|"
    r"def-store-cache|force-load-cache|force-store-cache|opt-level|maxrregcount|maxntid|minnctapersm|fmad|"
    r"allow-expensive-optimizations|register-usage-level)=\w+"
)
_ALLOWED = re.compile(
    rf"--?({_FLAGS})|--?({_SETTINGS})=[\w+,.-]+|-[DU]\w[^\n\0]*|-I[^\n\0]+|"
    rf"--?(Xptxas|ptxas-options)=(--?({_PTXAS})[, ]*)+"
)
_SHORT = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "-D": "-D",
    "-U": "-U",
    "-I": "-I",
}
_TAKES_VALUE = re.compile(rf"--?({_SETTINGS}|Xptxas|ptxas-options)")
_REMEDIES = {
    "arch|gpu-architecture|gencode|code": "Give the architecture as arch=, or as --arch in %%cuda.",
    "dc|rdc|device-c|relocatable-device-code|dlto|dlink-time-opt|ewp": (
        "Each module is compiled whole, with no link step. Share device code with #include."
    ),
    "include|pre-include": "Write an #include in the source.",
    r"O\d?": "NVRTC always optimises: leave it out.",
}


class Options(NamedTuple):
    flags: tuple[str, ...]  # each with its value, and without -I
    include_paths: tuple[str, ...]


def check_options(options: Sequence[str]) -> None:
    """Raise `UnsupportedError`, naming the first option that the lab cannot honour."""
    parse_options(tuple(options))


@lru_cache(maxsize=256)
def parse_options(options: tuple[str, ...]) -> Options:
    joined = list(_joined(options))
    for option in joined:
        if not _ALLOWED.fullmatch(option):
            name = re.split("[= ]", option.lstrip("-"))[0]
            remedy = next((text for names, text in _REMEDIES.items() if re.fullmatch(names, name)), None)
            remedy = (
                remedy or "The lab takes NVRTC's options for code generation, macros, paths and warnings."
            )
            raise UnsupportedError(f"The option {option!r} is not supported. {remedy}")
    return Options(
        tuple(option for option in joined if not option.startswith("-I")),
        tuple(option[2:] for option in joined if option.startswith("-I")),
    )


def _joined(options: tuple[str, ...]) -> Iterator[str]:
    """Each option in one spelling, whether its value came after `=`, after a space or as the next item."""
    remaining = map(str.strip, map(str, options))
    for option in filter(None, remaining):
        name, *value = re.split(r"=|\s+", option, maxsplit=1)
        if name in _SHORT or _TAKES_VALUE.fullmatch(name):
            yield _SHORT.get(name, f"{name}=") + (value[0] if value else next(remaining, ""))
        else:
            yield option
