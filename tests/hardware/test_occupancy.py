"""The calculator against NVIDIA's own, which runs on the host alone."""

import itertools
import subprocess

import pytest

from kernellab.compiler.binary import Resources
from kernellab.compiler.nvrtc import toolkit
from kernellab.hardware.gpus import GPUS
from kernellab.hardware.occupancy import occupancy

ORACLE = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
    int arch, threads_per_sm, shared_per_sm, reserved, registers, fixed, threads, dynamic;
    while (scanf("%d %d %d %d %d %d %d %d", &arch, &threads_per_sm, &shared_per_sm, &reserved,
                 &registers, &fixed, &threads, &dynamic) == 8) {
        cudaOccDeviceProp gpu;
        gpu.computeMajor = arch / 10, gpu.computeMinor = arch % 10;
        gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = threads_per_sm;
        gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
        gpu.warpSize = 32, gpu.numSms = 1;
        gpu.sharedMemPerBlock = 49152, gpu.sharedMemPerMultiprocessor = shared_per_sm;
        gpu.sharedMemPerBlockOptin = shared_per_sm - reserved, gpu.reservedSharedMemPerBlock = reserved;
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = fixed;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = dynamic;
        kernel.numBlockBarriers = 1;
        cudaOccDeviceState state;
        cudaOccResult result;
        int bad = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, dynamic);
        printf("%d %u\n", bad ? 0 : result.activeBlocksPerMultiprocessor, bad ? 0 : result.limitingFactors);
    }
}
"""
FACTORS = {"threads": 1, "registers": 2, "shared memory": 4, "blocks": 8}


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    program = tmp_path_factory.mktemp("occupancy") / "oracle"
    paths = [f"-I{path}" for path in toolkit.include_paths()]
    subprocess.run(["g++", "-xc++", "-", "-o", program, *paths], input=ORACLE, text=True, check=True)
    return program


@pytest.mark.parametrize(
    "gpu", [GPUS[arch] for arch in toolkit.architectures() if arch in GPUS], ids=lambda gpu: gpu.arch
)
def test_it_agrees_with_cuda_occupancy_h(gpu, oracle):
    cases = list(
        itertools.product(
            (0, 8, 24, 32, 33, 40, 64, 65, 72, 96, 128, 129, 168, 255),
            (0, 1, 4096, 5000, 16384, 49152),
            (1, 32, 33, 64, 96, 128, 200, 256, 384, 512, 768, 1000, 1024),
            (0, 129, 30000, gpu.shared_per_block, gpu.shared_per_block + 1),
        )
    )
    device = f"{gpu.arch[3:]} {gpu.threads_per_sm} {gpu.shared_per_sm} {gpu.reserved_shared}"
    text = "".join(f"{device} {' '.join(map(str, case))}\n" for case in cases)
    answers = subprocess.run(
        [oracle], input=text, text=True, capture_output=True, check=True
    ).stdout.splitlines()
    for (registers, fixed, threads, dynamic), answer in zip(cases, answers, strict=True):
        blocks, factors = map(int, answer.split())
        ours = occupancy(gpu, Resources(registers, fixed, 0, 0), threads, dynamic)
        assert ours.blocks_per_sm == blocks, (registers, fixed, threads, dynamic)
        assert not blocks or FACTORS[ours.limited_by] & factors


def test_the_fraction_counts_whole_warps():
    found = occupancy(GPUS["sm_80"], Resources(72, 8192, 0, 0), 250)
    assert (found.blocks_per_sm, found.fraction, found.limited_by) == (3, 24 / 64, "registers")
