"""Highlighting, editing keys, the status widget and saved output."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.lab import SETUP

BODY = "__global__ void k(float* y) {\n    if (y) y[threadIdx.x] = 42; // note\n}"

# The colour of the innermost element that holds each word.
COLOURS = """(cell, words) => words.map(word => {
    const texts = document.createTreeWalker(cell.querySelector('.cm-content'), NodeFilter.SHOW_TEXT);
    while (!texts.nextNode().data.includes(word));
    return getComputedStyle(texts.currentNode.parentElement).color;
})"""


def brightness(colour):
    return sum(map(float, colour.strip("rgba()").split(",")[:3])) / 3


def test_highlighting_in_both_themes(open_notebook):
    notebook = open_notebook([f"%%cuda\n{BODY}", f"k = cp.RawKernel('''{BODY}''', 'name')"])
    expect(notebook.cell(1).locator(".kl-qualifier")).to_have_text("__global__")
    words = ["__global__", "threadIdx", "if", "42", "note", ";"]
    for theme in ("Dark", "Light"):
        notebook.theme(theme)
        magic, string = (notebook.cell(index).evaluate(COLOURS, words) for index in (0, 1))
        assert magic[:5] == string[:5]
        assert len({*magic[:2], *magic[3:]}) == 5
        assert string[5] not in notebook.cell(1).evaluate(COLOURS, ["'name'"])
        assert all((brightness(colour) > 128) == (theme == "Dark") for colour in magic[:2])


def test_comment_toggling_and_indentation_follow_the_cell(open_notebook):
    notebook = open_notebook(["", "x = 1"])
    notebook.type(0, "%%cuda\nvoid f() {\nif (a)\nb();\nc();\n}")
    assert notebook.text(0) == "%%cuda\nvoid f() {\n    if (a)\n        b();\n    c();\n}"
    for index, commented in ((0, "// }"), (1, "# x = 1")):
        notebook.focus(index)
        notebook.page.keyboard.press("Control+/")
        assert notebook.text(index).endswith(commented)


def test_status_widget_updates_live(open_notebook):
    notebook = open_notebook([SETUP, "kl.status()", "", "kl.RawModule(code='#error <b>bold</b>')"])
    notebook.run(0)
    notebook.run(1)
    widget = notebook.cell(1).locator(".kl-status")
    expect(widget).to_contain_text("CPU device")
    expect(widget.locator(".kl-status-workers")).to_contain_text("idle")
    notebook.set(2, f"%%cuda\n{BODY}")
    notebook.wait_for(2, "ready")
    notebook.run(2)
    expect(widget.locator("tr", has_text="hit, memory")).to_contain_text("ready")
    notebook.run(3)
    expect(widget.locator("tr", has_text="failed").first).to_contain_text("<b>bold</b>")


@pytest.mark.parametrize("flag", ["", "--background"])
def test_saved_output_is_static(open_notebook, server, flag):
    notebook = open_notebook([SETUP, f"%%cuda {flag}\n{BODY}"])
    notebook.run_all()
    expect(notebook.cell(1).locator(".kl-cell-launch")).to_contain_text("k(grid, block, (y,))")
    notebook.command("docmanager:save")
    (output,) = nbformat.read(server.root / notebook.name, 4).cells[1].outputs
    assert set(output.data) == {"text/plain", "text/html"}
