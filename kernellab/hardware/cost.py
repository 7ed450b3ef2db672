"""Estimates a launch's cycles on a GPU from its counts. docs/cpu-device.md says what this leaves out.

Each resource that the work passes through sets a floor on the time. So does the wait of a single warp,
once for each wave of blocks. The estimate is a little above the highest floor.
"""

from kernellab.compiler.binary import Resources
from kernellab.hardware.counts import SECTOR, Counts
from kernellab.hardware.gpus import WARP, Geometry, Gpu, cdiv
from kernellab.hardware.occupancy import occupancy

MODEL_VERSION = 1  # stored tuning results are reused only under the version that made them

LAUNCH = 2000  # cycles before the first instruction and after the last
BLOCK_START = 100  # cycles between two blocks' starts on one SM
SCHEDULERS = 4  # in an SM; each issues one instruction a cycle
L2_BYTES_PER_SM = 40  # a cycle
ATOMIC = 2  # cycles between two updates of one global address
L1_LATENCY, L2_LATENCY, DRAM_LATENCY = 35, 220, 500
# Cycles from an instruction to the same warp's next, on average: some need its result, and some do not.
DELAYS = {"memory": 8, "special": 10, "fp64": 6, "tensor": 16, "barrier": 30, "other": 6}
PLAIN_DELAY = 2.5
OVERLAP = 3  # the exponent with which floors add: 1 would be no overlap, and infinity a perfect one


def floors(gpu: Gpu, resources: Resources, geometry: Geometry, counts: Counts) -> dict[str, float]:
    """The cycles that the launch would take if each resource were the only limit."""
    on_busiest_sm = cdiv(geometry.blocks, gpu.sm_count)
    per_sm, whole = on_busiest_sm / counts.blocks, geometry.blocks / counts.blocks
    units = counts.units
    rates = {
        "fp32": gpu.fp32_lanes / WARP,
        "fp64": gpu.fp64_lanes / WARP,
        "integer": 2,
        "special": 0.5,
        "tensor": 0.5,
    }

    dram_sectors = counts.dram_sectors * whole
    if counts.footprint <= gpu.l2_bytes:  # a sample cannot see that the other blocks find its data in L2
        dram_sectors = min(dram_sectors, counts.footprint / SECTOR)
    sectors = max(sum(line.global_sectors for line in counts.lines), 1)
    past_l1, past_l2 = counts.l2_sectors / sectors, dram_sectors / whole / sectors
    # A warp waits for the slowest of the loads that it has under way.
    together = sectors / max(counts.load_waits, 1)
    latency = L1_LATENCY + (L2_LATENCY - L1_LATENCY) * min(1, past_l1 * together)
    latency += (DRAM_LATENCY - L2_LATENCY) * min(1, past_l2 * together)
    path = counts.load_waits * latency + sum(n * DELAYS.get(unit, PLAIN_DELAY) for unit, n in units.items())
    resident = max(occupancy(gpu, resources, geometry.threads, geometry.shared_mem).blocks_per_sm, 1)

    return {
        "instruction issue": sum(units.values()) / SCHEDULERS * per_sm,
        "arithmetic": max(units.get(unit, 0) / rate for unit, rate in rates.items()) * per_sm,
        "shared memory and L1": counts.l1_passes * per_sm,
        "L2 bandwidth": counts.l2_sectors * SECTOR / L2_BYTES_PER_SM * per_sm,
        "memory bandwidth": dram_sectors * SECTOR / (gpu.memory_gb_per_s * 1000 / gpu.clock_mhz),
        "atomics on one address": counts.contended_atomics * whole * ATOMIC,
        "latency": cdiv(on_busiest_sm, resident) * path / (counts.blocks * cdiv(geometry.threads, WARP)),
        "starting blocks": on_busiest_sm * BLOCK_START,
    }


def model_cycles(gpu: Gpu, resources: Resources, geometry: Geometry, counts: Counts) -> float:
    combined = sum(floor**OVERLAP for floor in floors(gpu, resources, geometry, counts).values())
    return float(round(LAUNCH + combined ** (1 / OVERLAP)))
