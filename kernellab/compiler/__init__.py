"""Source to binary: preparing source, NVRTC, diagnostics, signatures, the cache, PTX and SASS."""

from kernellab.compiler.binary import Binary, Entry
from kernellab.compiler.builds import Build, queued, recent, submit, subscribe, warm
from kernellab.compiler.cache import cache_directory
from kernellab.compiler.exporting import standalone, version
from kernellab.compiler.includes import headers, pinned, set_header
from kernellab.compiler.interface.ptx import Row
from kernellab.compiler.listings import code_digest, ptx, ptx_listing, sass, sass_listing
from kernellab.compiler.options import check_options
from kernellab.compiler.outcome import exceeds_shared_memory
from kernellab.compiler.request import Request, canonical_name, define_pairs
from kernellab.compiler.scheduler import Priority
from kernellab.compiler.source.outline import DeclaredKernel, declarations_around, declared_kernels
from kernellab.compiler.tunables import identifiers, mentions, unused_defines, written_value

__all__ = [
    "Binary",
    "Build",
    "DeclaredKernel",
    "Entry",
    "Priority",
    "Request",
    "Row",
    "cache_directory",
    "canonical_name",
    "check_options",
    "code_digest",
    "declarations_around",
    "declared_kernels",
    "define_pairs",
    "exceeds_shared_memory",
    "headers",
    "identifiers",
    "mentions",
    "pinned",
    "ptx",
    "ptx_listing",
    "queued",
    "recent",
    "sass",
    "sass_listing",
    "set_header",
    "standalone",
    "submit",
    "subscribe",
    "unused_defines",
    "version",
    "warm",
    "written_value",
]
