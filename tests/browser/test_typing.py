"""What happens as CUDA is typed. The tests share one notebook for each version of ipykernel."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.browser.lab import SETUP

SAXPY = "__global__ void saxpy(float a, float* y) {\n    y[threadIdx.x] *= a;\n}"
TYPO = SAXPY.replace("*= a", "*= alpha")
SLOW = """__global__ void slow(float* y) {
#pragma unroll
    for (int i = 0; i < 400; i++) y[i] = sinf(y[i + 1]);
}"""
SCRATCH = 4  # the cell for Python that a test runs


@pytest.fixture(scope="module")
def shared(server, browser, kernel):
    page = browser.new_page()
    notebook = server.open(page, [SETUP, "", "", "", ""], kernel=kernel)
    notebook.run(0)
    yield notebook
    page.close()
    server.end_sessions()


@pytest.fixture
def notebook(shared):
    for index in (1, 2, 3, SCRATCH):
        shared.set(index, "")
    expect(shared.page.locator(".kl-summary")).to_have_count(0)
    return shared


def python(notebook, code):
    notebook.set(SCRATCH, code)
    return notebook.run(SCRATCH).strip()


def unique(code):
    """Source that no cache holds."""
    return f"{code} // {uuid.uuid4().hex}"


def test_runs_on_the_ipykernel_it_names(notebook, kernel):
    major = python(notebook, "import ipykernel; print(ipykernel.version_info[0])")
    assert major == ("6" if kernel == "ipykernel6" else "7")


def test_error_is_underlined_explained_and_cleared(notebook):
    notebook.set(1, f"%%cuda\n{SAXPY}")
    notebook.type(1, "*= alpha", over="*= a")
    assert notebook.wait_for(1, "failed") == 'line 3: identifier "alpha" is undefined'
    assert notebook.underlined(1) == ["alpha"]
    notebook.cell(1).locator(".cm-lintRange-error").hover()
    expect(notebook.page.locator(".cm-tooltip-lint")).to_have_text('identifier "alpha" is undefined')
    notebook.type(1, "a", over="alpha")
    assert re.match(r"saxpy +\d+ registers · no shared memory · no spills · ", notebook.wait_for(1, "ready"))
    assert notebook.underlined(1) == []


def test_warning_is_underlined_and_messages_stay_text(notebook):
    notebook.set(1, "%%cuda\n__global__ void k() { int unused; }")
    assert "never referenced" in notebook.wait_for(1, "ready")
    assert notebook.underlined(1, "warning") == ["unused"]
    notebook.set(1, "%%cuda\n#error <img src=x>")
    assert "<img src=x>" in notebook.wait_for(1, "failed")
    assert notebook.summary(1).locator("img").count() == 0


def test_line_shows_the_change_since_the_last_edit(notebook):
    code = """%%cuda
#define N 2
__global__ void k(float* y) {
    __shared__ float tile[8 * N];
    float kept[N];
    for (int i = 0; i < N; i++) kept[i] = tile[8 * i + threadIdx.x] = y[i];
    __syncthreads();
    for (int i = 0; i < N; i++) y[i] = kept[N - 1 - i] * tile[i];
}"""
    notebook.set(1, code)
    before = int(re.search(r"(\d+) registers · 64 B shared", notebook.wait_for(1, "ready"))[1])
    notebook.set(1, unique(code.replace("N 2", "N 40")))
    line = notebook.wait_for(1, "ready")
    after, change = map(int, re.search(r"(\d+) registers, \+(\d+)", line).groups())
    assert after - before == change
    assert re.search(r"1,280 B shared, \+1,216 B · no spills · compiled in \d", line)


def test_slow_compile_says_so_in_the_line_and_the_status_bar(notebook):
    item = notebook.page.locator("#jp-main-statusbar .kl-indicator")
    expect(item).to_have_text("CPU device · sm_80 · nothing compiling")
    notebook.set(1, unique(f"%%cuda\n{SLOW}"))
    expect(notebook.summary(1)).to_contain_text("compiling…")
    expect(item).to_contain_text("1 compiling")
    # The slow compile is superseded, and nothing that it says may land on the newer text.
    notebook.set(1, f"%%cuda\n{TYPO}")
    notebook.wait_for(1, "failed")
    expect(item).to_contain_text("nothing compiling")
    assert notebook.underlined(1) == ["alpha"]


def test_old_answer_never_overwrites_a_newer_one(notebook):
    notebook.script(
        """window.heard = [];
        window.listen = (_, message) => message.content.data?.type === 'answers' && heard.push(message);
        panel.sessionContext.iopubMessage.connect(listen);"""
    )
    notebook.set(1, f"%%cuda\n{TYPO}")
    notebook.wait_for(1, "failed")
    notebook.script("panel.sessionContext.iopubMessage.disconnect(listen);")
    notebook.set(1, f"%%cuda\n{SAXPY}")
    line = notebook.wait_for(1, "ready")
    replayed = notebook.script(
        "heard.forEach(message => panel.sessionContext.iopubMessage.emit(message)); return heard.length;"
    )
    assert replayed
    assert (notebook.summary(1).text_content(), notebook.underlined(1)) == (line, [])


@pytest.mark.parametrize(
    "cells",
    [
        [f"k = kl.RawKernel(r'''\n{TYPO}''', 'saxpy')"],
        ['k = cp.RawKernel("/* 🚀 é */\\t__device__ int y =\\n\t\\x31 + /* ü */ alpha;", "k")'],
        [f"code = '''{TYPO}'''", "m = cp.RawModule(code=code)"],
        [f"x = np.zeros((3,\nm = kl.RawModule(code='''{TYPO}''', "],
    ],
    ids=["inline", "escapes", "variable", "half-typed"],
)
def test_error_in_a_python_string(notebook, cells):
    for index, text in enumerate(cells, 1):
        notebook.set(index, text)
    assert "alpha" in notebook.wait_for(1, "failed")
    assert notebook.underlined(1) == ["alpha"]


def test_options_and_name_expressions_count(notebook):
    notebook.set(1, "code = 'template <class T> __global__ void k(T* y) { *y = N; }'")
    notebook.set(2, "cp.RawModule(code=code, options=('-DN=1',), name_expressions=['k<float>'])")
    assert notebook.wait_for(2, "ready").startswith("k<float>")
    notebook.set(2, "cp.RawModule(code=code, name_expressions=['k<float>'])")
    assert "of another cell" in notebook.wait_for(2, "failed")
    assert notebook.underlined(1) == ["N"]


def test_cupy_string_is_judged_as_cupy_will(notebook):
    call = '.RawKernel(\'#include <stdio.h>\\nextern "C" __global__ void k() {}\', "k")'
    notebook.set(1, f"kl{call}")
    notebook.set(2, f"cp{call}")
    notebook.set(3, f"cp.RawKernel('''{SAXPY}''', 'saxpy')")
    notebook.wait_for(1, "ready")
    assert "stdio.h" in notebook.wait_for(2, "failed")
    assert 'extern "C"' in notebook.wait_for(3, "failed")


def test_checking_runs_nothing_and_writes_nothing(notebook, server):
    before = set(server.root.iterdir())
    notebook.set(1, f"cp.RawKernel('''{SAXPY}''' % open('ran', 'w'), 'saxpy')")
    notebook.set(2, f"%%cuda --time=timings.csv\n{SAXPY}")
    notebook.set(3, f"cp.RawModule(code='''{SAXPY}''', options=('--create-pch=made.pch',))")
    for index in (1, 2, 3):
        assert notebook.wait_for(index, "unchecked").startswith("not checked")
        assert notebook.underlined(index) == []
    assert {path for path in set(server.root.iterdir()) - before if not path.name.startswith(".")} == set()


def test_running_a_typed_cell_compiles_nothing(notebook):
    notebook.set(1, unique("%%cuda --header gain.cuh\n#define GAIN 2"))
    notebook.set(2, unique(f'\n%%cuda -D A=1 --use_fast_math\n#include "gain.cuh"\n    \n{SAXPY}'))
    notebook.set(3, f"k = kl.RawKernel('''\n   \n{unique(SAXPY)}''', 'saxpy')")
    for index in (1, 2, 3):
        notebook.wait_for(index, "ready")
    for index in (1, 2, 3):
        notebook.run(index)
    assert python(notebook, "print(saxpy.module.build.origin, k.module.build.origin)") == "memory memory"


@pytest.mark.parametrize("work", ["time.sleep(0.05)", "pass"], ids=["sleeping", "computing"])
def test_answers_while_a_cell_runs_and_leaves_the_status_alone(notebook, server, tmp_path, work):
    notebook.run_until(SCRATCH, tmp_path / "go", work)
    notebook.watch_statuses()
    notebook.set(1, unique(f"%%cuda\n{TYPO}"))
    notebook.wait_for(1, "failed")
    assert (notebook.statuses(), notebook.script("return kernel.status;")) == ([], "busy")
    assert [kernel["execution_state"] for kernel in server.api("kernels")] == ["busy"]
    (tmp_path / "go").touch()
    notebook.wait_until_idle()
    notebook.watch_statuses()
    notebook.set(1, f"%%cuda\n{SAXPY}")
    notebook.wait_for(1, "ready")
    assert notebook.statuses() == []
    assert notebook.output(SCRATCH) == "waiting\n"


def test_moved_cell_keeps_its_answer(notebook):
    notebook.set(1, f"%%cuda\n{TYPO}")
    notebook.set(2, f"%%cuda\n{SAXPY}")
    notebook.wait_for(1, "failed")
    notebook.focus(1)
    notebook.command("notebook:move-cell-down")
    notebook.wait_for(2, "failed")
    notebook.wait_for(1, "ready")
    assert (notebook.underlined(1), notebook.underlined(2)) == ([], ["alpha"])
