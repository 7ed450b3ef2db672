"""How many blocks fit an SM at once, and what stops one more."""

from dataclasses import dataclass

from kernellab.compiler.binary import Resources
from kernellab.hardware.gpus import MAX_THREADS, WARP, Gpu, round_up, warps_by_registers


@dataclass(frozen=True)
class Occupancy:
    """`fraction` is resident warps over the most that an SM holds."""

    blocks_per_sm: int
    fraction: float
    limited_by: str  # "threads", "blocks", "registers" or "shared memory"


def occupancy(gpu: Gpu, resources: Resources, threads: int, shared_mem: int = 0) -> Occupancy:
    warps = round_up(threads, WARP) // WARP
    unit = 256 if gpu.arch == "sm_75" else 128
    shared = round_up(resources.shared_bytes + shared_mem + gpu.reserved_shared, unit)
    fits = {
        "threads": gpu.threads_per_sm // WARP // warps if threads <= MAX_THREADS else 0,
        "blocks": gpu.blocks_per_sm,
        "registers": warps_by_registers(resources.registers) // warps,
        "shared memory": gpu.shared_per_sm // shared if shared else gpu.blocks_per_sm,
    }
    limit = min(fits, key=fits.__getitem__)
    return Occupancy(fits[limit], fits[limit] * warps * WARP / gpu.threads_per_sm, limit)
