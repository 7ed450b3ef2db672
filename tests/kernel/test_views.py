import re

import numpy as np
import pytest

import kernellab as kl
from kernellab.views.opcodes import meaning

SOURCE = """#define N 4
__global__ void __launch_bounds__(512) total(const float* x, float* y) {
    __shared__ float tile[8192];  // <img src=x onerror=alert(1)>
    tile[threadIdx.x] = x[threadIdx.x]; printf("<script>$x$</script>");
    __syncthreads();
    for (int i = 0; i < N; i++) y[i] = tile[i] / 3;
}"""


@pytest.fixture(scope="module")
def kernel():
    return kl.RawKernel(SOURCE, "total")


def is_text(html):
    return "<img" not in html and "<script" not in html


def test_the_card_has_signature_resources_and_limits(kernel):
    html = kernel._repr_html_()
    assert "32,768" in html
    assert "shared memory" in html
    assert "<td>1024</td>" not in html
    assert repr(kernel).startswith("total(const float* x, float* y) for sm_80")


def test_a_kernel_that_cannot_be_shown_says_why():
    html = kl.RawKernel("#error <img src=x>\n__global__ void k() {}", "k")._repr_html_()
    assert "&lt;img src=x&gt;" in html
    assert is_text(html)


def test_a_trial_shows_its_line_and_keeps_text_as_text(kernel):
    html = kernel.trial(1, 32, (np.zeros(32, np.float32), np.zeros(3, np.float32)))._repr_html_()
    assert re.search(r'class="kl-at"><span class="kl-quiet">6<', html)
    assert "&lt;script&gt;" in html
    assert is_text(html)


def test_the_explorer_links_the_three_stages_by_line(kernel):
    view = kernel.explore()
    panes = view._repr_html_().split('class="kl-pane"')[1:]
    for pane, word in zip(panes, ("__syncthreads", "bar.sync", "BAR.SYNC"), strict=True):
        assert any(word in row for row in re.findall(r'<div class="kl-l5 .*?</div>', pane))
    assert 'title="Wait for every thread' in panes[2]
    assert is_text(view._repr_html_())
    assert re.search(r"5 +bar\.sync", repr(view))


def test_the_explorer_shows_what_changed(kernel):
    view = kernel.explore(kl.RawKernel(SOURCE, "total", ("--use_fast_math",), defines={"N": 8}, arch="sm_90"))
    text = repr(view)
    assert "architecture: sm_80 → sm_90" in text
    assert "+ #define N 8" in text
    assert re.search(r"-\s+div\.rn", text)
    assert is_text(view._repr_html_())
    assert repr(kernel.explore(kernel)) == "No difference."


@pytest.mark.parametrize(
    ("opcode", "words"),
    [
        ("ld.volatile.shared.f32", "bank"),
        ("LDG.E.128", "global"),
        ("IMAD.WIDE.U32", "address"),
        ("IMAD", "add"),
    ],
)
def test_the_longest_spelling_explains_an_opcode(opcode, words):
    assert words in meaning(opcode)


def test_the_occupancy_plot_has_a_bar_for_each_block_size(kernel):
    (axes,) = kernel.plot_occupancy().axes
    heights = {round(bar.get_center()[0]): bar.get_height() for bar in axes.patches}
    assert heights == {size: kernel.occupancy(size).fraction for size in range(32, 513, 32)}


def test_one_kernel_of_many_is_shown_without_the_others():
    kernels = (f"__global__ void k{n}(int* y) {{\n  *y = helper(y[{n}]);\n}}" for n in range(30))
    kernel = kl.RawKernel("__device__ int helper(int x) {\n  return x * 77;\n}\n" + "\n".join(kernels), "k17")
    shown = repr(kernel.explore())
    assert all(text in shown for text in ("void k17", "int helper"))
    assert "k16" not in shown
    assert (kernel.ptx.count(".entry"), kernel.ptx.count(".visible"), kernel.ptx.count(".target")) == (
        1,
        1,
        1,
    )
