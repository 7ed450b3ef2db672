"""From the last keystroke to the answer on the screen, in Chromium against a real JupyterLab."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness
from cuda.bindings import nvrtc

sys.path.insert(0, str(Path(__file__).parents[1]))  # for the browser tests' driver
from tests.browser.lab import SETUP, Server, chromium

PAUSE = 0.15
SETTLE = 0.3  # for the browser to finish drawing, so that it takes no core from what is timed next
ROUNDS = 15
SMALL = """__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] + VALUE;
}"""
CUB = """#include <cub/block/block_reduce.cuh>
__global__ void total(const float* x, float* y) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    float sum = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) *y = sum + VALUE;
}"""
MAIN = "\nint main() { saxpy<<<1, 32>>>(2, nullptr, nullptr, 0); return cudaDeviceSynchronize(); }\n"

TIMED_MAGIC = """import time
time.sleep({settle})
start = time.perf_counter()
get_ipython().run_cell_magic("cuda", "", {code!r})
print("", time.perf_counter() - start)"""

# Timed in the page, so that the driver's own delays do not count.
STOPWATCH = """const [index, selector] = argument, node = cells[index].node;
window.elapsed = new Promise(resolve => {
    let pressed = 0;
    const press = event => (pressed = event.timeStamp);
    window.addEventListener('keydown', press, true);
    const observer = new MutationObserver(() => {
        if (pressed && node.querySelector(selector)) {
            observer.disconnect();
            window.removeEventListener('keydown', press, true);
            resolve((performance.now() - pressed) / 1000);
        }
    });
    observer.observe(node, {subtree: true, childList: true, attributes: true});
});"""
UNDERLINE = ".cm-lintRange-error"
READY = '.kl-summary[data-phase="ready"][data-stale="false"]'

numbers = itertools.count(1000)


def fresh(code):
    return code.replace("VALUE", str(next(numbers)))


def settled(work):
    def sample():
        time.sleep(SETTLE)
        return harness.seconds(work)

    return sample


def bare_nvrtc(code):
    from kernellab.compiler.nvrtc.toolkit import include_paths

    options = ["-arch=sm_80", "--no-cache", *(f"-I{path}" for path in include_paths())]

    def compile_once():
        _, program = nvrtc.nvrtcCreateProgram(fresh(code).encode(), b"bare.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        nvrtc.nvrtcDestroyProgram(program)
        assert not status, status

    compile_once()
    return settled(compile_once)


def nvcc(directory):
    def build():
        source = Path(directory, "program.cu")
        source.write_text(fresh(SMALL) + MAIN)
        subprocess.run(["nvcc", "-arch=sm_80", source, "-o", source.with_suffix("")], check=True)

    return settled(build)


def keystroke(notebook, template, key, selector):
    """Seconds from one key, pressed just after a number in source that compiles, until `selector` shows."""

    def sample():
        number = str(next(numbers))
        notebook.set(1, template.replace("VALUE", number))
        notebook.wait_for(1, "ready")
        notebook.type(1, "", after=number)
        notebook.script(STOPWATCH, [1, selector])
        notebook.page.keyboard.press(key)
        return notebook.page.evaluate("window.elapsed")

    return sample


def edit_and_run(notebook):
    """Seconds inside the kernel for a `%%cuda` cell that the editor has not seen."""

    def sample():
        notebook.set(2, TIMED_MAGIC.format(settle=SETTLE, code=fresh(SMALL)))
        return float(notebook.run(2).split()[-1])

    return sample


def shift_enter(notebook, template):
    """Seconds from Shift+Enter on a cell that was just typed until its output shows."""

    def sample():
        notebook.command("notebook:clear-all-cell-outputs")
        notebook.set(1, fresh(template))
        notebook.focus(1)
        notebook.page.wait_for_timeout(600)  # a typist's glance at the line under the cell
        notebook.script(STOPWATCH, [1, ".jp-OutputArea-output"])
        notebook.page.keyboard.press("Shift+Enter")
        return notebook.page.evaluate("window.elapsed")

    return sample


def against_allowance(work, sample, bare):
    ours, baseline = harness.medians(ROUNDS, sample, bare)
    harness.row(work, ours, PAUSE + 3 * baseline, within=1)


def main():
    with (
        tempfile.TemporaryDirectory() as home,
        Server(home, KERNELLAB_CACHE_DIR=f"{home}/cache") as server,
        chromium() as browser,
    ):
        notebook = server.open(browser.new_page(), [SETUP, "", ""])
        notebook.run(0)
        magic, bare = f"%%cuda\n{SMALL}", bare_nvrtc(SMALL)
        underline = keystroke(notebook, magic, "q", UNDERLINE)

        harness.heading("Keystroke to underline, against the 150 ms pause plus 3× a bare NVRTC compile")
        against_allowance("Small kernel", underline, bare)
        string = f"k = cp.RawModule(code='''{SMALL}''')"
        against_allowance("The same in a CuPy string", keystroke(notebook, string, "q", UNDERLINE), bare)
        notebook.run_until(2, Path(home, "go"))
        against_allowance("While a cell sleeps", underline, bare)
        Path(home, "go").touch()

        harness.heading("Keystroke to underline with CUB, against a bare NVRTC compile of that kernel")
        with_cub = keystroke(notebook, f"%%cuda\n{CUB}", "q", UNDERLINE)
        harness.row("Block reduction", *harness.medians(7, with_cub, bare_nvrtc(CUB)), within=0.5)

        harness.heading("An edited small kernel is ready, against nvcc building it as a program")
        if shutil.which("nvcc"):
            typed = keystroke(notebook, magic, "1", READY)
            runs = edit_and_run(notebook), shift_enter(notebook, magic), shift_enter(notebook, "print(VALUE)")
            run, shown, floor, pressed, built = harness.medians(9, *runs, typed, nvcc(home))
            harness.row("The magic's call, with nothing compiled ahead", run, built, faster=20)
            harness.row("Shift+Enter on a typed cell to its output on the screen", shown, built)
            harness.row("JupyterLab's own share: the same for a cell that only prints", floor, built)
            harness.row("Last keystroke to its resources on the screen, pause included", pressed, built)
        else:
            print("| Not measured: nvcc is not on PATH | | | | |")
        notebook.page.close()

        harness.heading("Keystroke to underline among 200 cells, against the same allowance")
        others = [f"%%cuda\n{fresh(SMALL)}" if n % 4 == 0 else f"x{n} = np.zeros({n})" for n in range(198)]
        notebook = server.open(browser.new_page(), [SETUP, "", *others])
        notebook.run(0)
        notebook.wait_for(2, "ready")
        notebook.page.locator(".kl-indicator", has_text="nothing compiling").wait_for()
        against_allowance("Small kernel", keystroke(notebook, magic, "q", UNDERLINE), bare)


if __name__ == "__main__":
    main()
