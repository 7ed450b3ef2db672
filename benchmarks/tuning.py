"""The search beside Kernel Tuner's and chance, its own cost, and whole sweeps.

The replay table needs a folder of spaces that were recorded in full, in any format that `kl.load` opens.
Name it as the first argument, or in KERNELLAB_SPACES.
"""

import itertools
import math
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np
from compiler import CUB, TILED, VARIANTS, one_after_another, serial
from harness import duration, heading, medians, row, seconds
from rivals import kernel_tuner_needs

import kernellab as kl
from kernellab.devices.discovery import gpu_count
from kernellab.notebook import live
from kernellab.tuning.search import choose_search
from kernellab.tuning.space import Space

SEEDS, MISS, WITHIN = 30, 400, 1.05
RIVAL_SEEDS = {"genetic_algorithm": 30, "simulated_annealing": 30, "bayes_opt": 3}  # as time allows

MATMUL = """#define TILE 16
#define ROWS 1
#define UNROLL 1
extern "C" __global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float ta[TILE * ROWS][TILE], tb[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE * ROWS + y, col = blockIdx.x * TILE + x;
    float sum[ROWS] = {};
    constexpr int unroll = UNROLL;
    for (int t = 0; t < n; t += TILE) {
        for (int r = 0; r < ROWS; ++r) ta[y + r * TILE][x] = a[(row + r * TILE) * n + t + x];
        tb[y][x] = b[(t + y) * n + col];
        __syncthreads();
        #pragma unroll unroll
        for (int k = 0; k < TILE; ++k)
            for (int r = 0; r < ROWS; ++r) sum[r] += ta[y + r * TILE][k] * tb[k][x];
        __syncthreads();
    }
    for (int r = 0; r < ROWS; ++r) c[(row + r * TILE) * n + col] = sum[r];
}"""
MATMUL_SPACE = {"TILE": [4, 8, 16, 32], "ROWS": [1, 2, 4, 8], "UNROLL": [1, 2, 4, 8]}


def quiet(_):
    pass


def fresh(code):
    """No cache has seen it."""
    return f"{code}\n// {uuid.uuid4()}"


def needed(rows, goal):
    return next(
        (at for at, tried in enumerate(rows, 1) if tried.cost is not None and tried.cost <= goal), MISS
    )


def lab_needs(result, goal, seed):
    for budget in (40, 120, MISS):  # a larger budget only extends the same search
        if (count := needed(kl.replay(result, budget, seed).rows, goal)) < MISS:
            break
    return count


def replay_table(folder):
    print(
        f"\n## Configurations tried until one is within 5% of the best\n\nMedians; a miss counts as {MISS}.\n"
    )
    rivals = (f"Kernel Tuner {name} ({seeds} seeds)" for name, seeds in RIVAL_SEEDS.items())
    print(f"| Space | Size | Lab ({SEEDS} seeds) | Random | {' | '.join(rivals)} |\n|---|{'--:|' * 6}")
    table = []
    for path in sorted(path for path in folder.iterdir() if path.name.endswith((".csv", ".gz"))):
        result = kl.load(path)
        goal = WITHIN * result.table.time_ms.min()
        counts = [
            [lab_needs(result, goal, seed) for seed in range(SEEDS)],
            [needed(random.Random(seed).sample(result.rows, MISS), goal) for seed in range(SEEDS)],
            *kernel_tuner_needs(result, goal, RIVAL_SEEDS, MISS),
        ]
        table.append(list(map(statistics.median, counts)))
        cells = " | ".join(f"{median:.0f}" for median in table[-1])
        print(f"| {path.name.partition('.')[0]} | {len(result.rows):,} | {cells} |", flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*table, strict=True)]
    print(f"| **Geometric mean** | | {' | '.join(f'{mean:.1f}' for mean in means)} |")
    print(
        f"\nTarget: at most 40{', missed' * (means[0] > 40)}. "
        f"The best rival needs {min(means[2:]) / means[0]:.1f}× as many."
    )


def thinking():
    print("\n## The search's own thinking\n")
    print("| Space | To the first proposal | A trial, at 400 | Target |\n|---|--:|--:|--:|")
    choose_search(Space({"A": range(9)}), 1, 0)  # loads SciPy
    for count in (4, 9):
        start = time.perf_counter()
        space = Space({f"T{at}": range(1, 11) for at in range(count)})
        search, noise, ends = choose_search(space, 400, 0), random.Random(0), []
        while len(ends) < 400:
            for point in search.ask(400):
                slope = sum(math.log2((index + 1) / (at + 2)) ** 2 for at, index in enumerate(point))
                search.tell(point, (1 + slope) * noise.uniform(1, 1.03))
                ends.append(time.perf_counter())
        each = (ends[-1] - ends[-41]) / 40
        verdict = "< 10 ms" + ", missed" * (each > 0.01)
        print(f"| {space.size:,} combinations | {duration(ends[0] - start)} | {duration(each)} | {verdict} |")


def compile_rates():
    cores = min(4, len(os.sched_getaffinity(0)))
    heading(f"{VARIANTS} variants through `kl.tune` on {cores} cores, against bare NVRTC one after another")
    x = np.ones((16, 16), np.float32)
    cases = (
        ("plain kernel", TILED, (x, x, 0 * x, 16), (16, 16), 9, VARIANTS, 0.85),
        ("with CUB", CUB, (x, 0 * x), 128, 1, 3, 3.2),
    )
    for name, code, args, block, rounds, sampled, rate in cases:

        def sweep(block, status, count=VARIANTS, code=code, args=args):
            space = {"SCALE": list(itertools.islice(serial, count))}
            start = time.perf_counter()
            result = kl.tune(kl.RawKernel(code, "k"), space, args, 1, block, check=bool, report=quiet)
            assert {tried.status for tried in result.rows} == {status}, result
            return time.perf_counter() - start

        # A block that cannot launch leaves all of the tuner's work but the trial itself.
        untried, tried = partial(sweep, 2048, "invalid"), partial(sweep, block, "ok")
        sweep(block, "ok", 2 * cores)  # warms every worker
        *ours, baseline = medians(rounds, untried, tried, one_after_another(code, sampled))
        row(f"{name}: compiled and journalled", ours[0], baseline, faster=rate * cores)
        row(f"{name}: tried on the CPU device too", ours[1], baseline)


def tune_matmul(code, n, **keywords):
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    return kl.tune(
        kl.RawKernel(code, "matmul"),
        MATMUL_SPACE,
        args=(a, b, np.zeros_like(a), n),
        grid=lambda TILE, ROWS, n: (n // TILE, n // (TILE * ROWS)),
        block=lambda TILE: (TILE, TILE),
        where=lambda TILE, ROWS: n >= TILE * ROWS,
        expect={"c": a @ b},
        **keywords,
    )


def drawing():
    class Unsent(live.Inline):
        def _put(self, *_):
            pass

    throttle = live.Throttle(screen := Unsent())
    import IPython  # noqa: F401, a notebook has it loaded

    start = time.perf_counter()
    result = tune_matmul(fresh(MATMUL), 256, report=throttle)
    spent = throttle.drawing_seconds + seconds(lambda: screen.finish(throttle.latest, result))
    share = spent / (whole := time.perf_counter() - start)
    verdict = "under 5%" + ", missed" * (share >= 0.05)
    print(f"\n## The live display\n\nIt took {share:.1%} of a {duration(whole)} sweep. Target: {verdict}.")


def gpu_sweep(n=2048):
    import kernel_tuner

    heading(f"The same sweep of a {n}³ matmul on {kl.use('cuda')}, against Kernel Tuner")
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    args, expected, winners = [a, b, np.zeros_like(a), np.int32(n)], a @ b, {}

    def ours():
        winners["ours"] = tune_matmul(fresh(MATMUL), n, devices=["cuda:0"], report=quiet).best

    def theirs():
        rows, _ = kernel_tuner.tune_kernel(
            "matmul",
            fresh(MATMUL.split("\n", 3)[3]),
            (n, n),
            args,
            {**MATMUL_SPACE, "TILE_Y": MATMUL_SPACE["TILE"]},
            restrictions=["TILE == TILE_Y"],
            block_size_names=["TILE", "TILE_Y"],
            grid_div_x=["TILE"],
            grid_div_y=["TILE", "ROWS"],
            answer=[None, None, expected, None],
            atol=0.1,
            lang="cupy",
            quiet=True,
        )
        best = min((found for found in rows if isinstance(found.get("time"), float)), key=lambda r: r["time"])
        winners["theirs"] = {name: best[name] for name in MATMUL_SPACE}

    row("The whole sweep", *medians(3, lambda: seconds(ours), lambda: seconds(theirs)), faster=2)

    def timer(config):
        kernel, tile = kl.RawKernel(MATMUL, "matmul", defines=config), config["TILE"]
        return lambda: (
            kernel.trial((n // tile, n // (tile * config["ROWS"])), (tile, tile), args).time_ms / 1e3
        )

    row("The winner's time", *medians(5, timer(winners["ours"]), timer(winners["theirs"])), within=1.02)


def main():
    if folder := next(iter(sys.argv[1:]), os.environ.get("KERNELLAB_SPACES")):
        replay_table(Path(folder))
    else:
        print("\nNo replay table: name a folder of recorded spaces as the argument, or in KERNELLAB_SPACES.")
    thinking()
    compile_rates()
    drawing()
    if gpu_count():
        gpu_sweep()
    else:
        print("\nNo sweep beside Kernel Tuner's: it needs a GPU.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERNELLAB_DATA_DIR"] = scratch
        main()
