"""Runs what the documentation shows: docstrings, the README, the manual, and the course's solutions."""

import doctest
import importlib
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

import kernellab as kl

ROOT = Path(__file__).parents[2]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("kernellab/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))


def examples(markdown):
    return re.findall(r"^```(?:python|cuda)\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


def run_cells(sources, folder):
    """What each cell printed, in a real Jupyter kernel."""
    notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    return ["".join(output.get("text", "") for output in cell.outputs) for cell in notebook.cells]


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    results = doctest.testmod(module, extraglobs={"kl": kl, "np": np}, optionflags=doctest.ELLIPSIS)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p.read_text("utf-8"))], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order(page, tmp_path):
    setup = "%load_ext kernellab\nimport numpy as np, kernellab as kl"
    cells = [setup, *examples(page.read_text("utf-8")), "print('end')"]
    assert run_cells(cells, tmp_path)[-1] == "end\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_an_exercise_fails_as_given_and_passes_with_its_solution(lesson, tmp_path):
    cells = nbformat.read(lesson, 4).cells
    setup = next(cell.source for cell in cells if cell.cell_type == "code")
    tagged = {tag: cell.source for cell in cells for tag in cell.metadata.get("tags", ())}
    steps = [setup, tagged["exercise"], tagged["check"], *examples(tagged["solution"]), tagged["check"]]
    printed = run_cells(steps, tmp_path)
    assert printed[2].startswith("Not yet")
    assert printed[-1] == "Solved.\n"


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_is_saved_with_static_outputs_and_no_local_paths(lesson):
    text = lesson.read_text("utf-8")
    assert all(cell.execution_count for cell in nbformat.reads(text, 4).cells if cell.cell_type == "code")
    assert "CPU device" in text
    assert "widget-view" not in text
    assert not re.search(r"site-packages|(?<![\w+/])/(home|root|tmp|Users|work)/", text)
