"""The kernel's half of checking as you type, with the real compiler and no browser."""

import itertools
import os
import threading
import uuid
from types import SimpleNamespace

import pytest

from kernellab import compiler
from kernellab.notebook.checking import document
from kernellab.notebook.checking.document import Cell, Document


class Editor:
    """Keeps the latest answer for each cell, as the browser does."""

    def __init__(self):
        self.document, self.cells, self.answers = Document(), {}, {}
        self._versions = itertools.count()

    def send(self, **texts):
        self.cells |= {id: Cell(id, next(self._versions), text) for id, text in texts.items()}
        self.document.update(list(self.cells.values()))

    def type(self, **texts):
        changed = threading.Event()
        unsubscribe = compiler.subscribe(lambda _: changed.set())
        self.send(**texts)
        while True:
            changed.clear()
            self.answers |= {news["id"]: news["answer"] for news in self.document.take_news()}
            if all(answer["phase"] != "compiling" for answer in self.answers.values()):
                return unsubscribe()
            changed.wait()

    def phase(self, cell):
        return self.answers[cell]["phase"]

    def lines(self, cell):
        return ["".join(phrase["text"] for phrase in line) for line in self.answers[cell]["lines"]]

    def underlined(self, cell):
        units = self.cells[cell].text.replace("\r\n", "\n").encode("utf-16-le")
        return [units[2 * m["from"] : 2 * m["to"]].decode("utf-16-le") for m in self.answers[cell]["marks"]]


@pytest.fixture
def editor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    editor = Editor()
    yield editor
    editor.document.close()


@pytest.mark.parametrize(
    ("cell", "token"),
    [
        ("%%cuda\n__global__ void k(int* y) {\n\t/* 🚀 é */\t*y = oops;\n}", "oops"),
        ("\r\n%%cuda\r\n__global__ void k(int* y) {\r\n  *y = oops;\r\n}", "oops"),
        ("%%cuda\n__global__ void k(int* y) { *y = 1 2.5f; }", "2.5f"),
        ("%%cuda\r#define A 1\r__device__ int a = A + oops;", "oops"),
        ("%%cuda\n#define N 1\n__global__ void k(int* y) { *y = “1”; }", "“"),
        ("%%cuda -D N=123456\nconst int N = 1; __global__ void k(int* y) { *y = N + oops; }", "oops"),
        ("%%cuda\n  #include <missing.h>\n", "#include <missing.h>"),
        ("%%cuda\n__global__ void k() {\n\n", "{"),
        ("%%cuda --name\n__global__ void k() {}", "%%cuda --name"),
        ("kl.RawKernel('__global__ void saxpy() {}', 'saxpi')", "saxpi"),
        ("t = 'flaot'\nkl.RawModule(code=f'__global__ void k() {{ {t} y; }}')", "flaot"),
    ],
)
def test_underline_is_on_the_token(editor, cell, token):
    editor.type(a=cell)
    assert (editor.phase("a"), editor.underlined("a")[0]) == ("failed", token)


def test_errors_that_only_the_back_end_finds(editor):
    editor.type(a="%%cuda\n__global__ void k(int* y) { __shared__ int t[1 << 14]; t[*y] = 1; *y = t[y[1]]; }")
    assert "too much shared data" in editor.lines("a")[0]


def test_spills_and_the_change_across_an_edit_that_failed(editor):
    code = """
__global__ void k(float* y) {
    float v[48];
    for (int i = 0; i < 48; i++) v[i] = y[i];
    __syncthreads();
    for (int i = 0; i < 48; i++) y[i] = v[47 - i];
}"""
    editor.type(a=f"%%cuda{code}")
    editor.type(a=f"%%cuda --maxrregcount={code}")
    assert editor.phase("a") != "ready"
    editor.type(a=f"%%cuda --maxrregcount=24{code}")
    (line,) = editor.lines("a")
    assert "24 registers, −" in line
    assert "B spilled, +" in line


def test_header_cells_count_as_typed(editor):
    editor.type(h="%%cuda --header v.h\n__device__ T v;", a='%%cuda\nusing T = int;\n#include "v.h"')
    assert (editor.phase("h"), editor.phase("a")) == ("ready", "ready")
    editor.type(h="%%cuda --header v.h\n__device__ int v = oops;")
    assert (editor.underlined("h"), editor.phase("a")) == (["oops"], "failed")
    assert "v.h" not in compiler.headers()


def test_header_file_is_read_again(editor, tmp_path):
    editor.type(a='%%cuda\n#include "v.h"\n__device__ int v = V;')
    assert editor.phase("a") == "failed"
    (tmp_path / "v.h").write_text("#define V 1")
    editor.type()
    assert editor.phase("a") == "ready"


def test_cell_that_stops_being_cuda_is_cleared_and_no_news_is_repeated(editor):
    editor.type(a="%%cuda\noops", b="x = 1")
    editor.send(b="x = 2")
    assert editor.document.take_news() == []
    editor.type(a="oops")
    assert editor.answers == {"a": {"phase": "none", "lines": [], "marks": []}}


def test_superseded_compile_is_dropped(editor):
    editor.send(a=f"%%cuda\n#include <cooperative_groups.h>\n// {uuid.uuid4()}")
    slow = compiler.recent()[-1]
    editor.type(a="%%cuda\n")
    assert slow.cancelled


def test_huge_cell_is_refused_and_the_others_are_answered(editor):
    editor.type(a="%%cuda\n" + "int a;\n" * 700_000, b="%%cuda\n__global__ void k() {}")
    assert "limit" in editor.lines("a")[0]
    assert editor.phase("b") == "ready"


@pytest.mark.parametrize(
    "option", ["--time=out", "--create-pch=out", "-pch", "-Xcudafe=--gen_c_file_name=out", "-Xptxas=-o=out"]
)
def test_options_that_write_files_are_not_checked(editor, option):
    editor.type(a=f"%%cuda {option}\n", b=f"cp.RawModule(code='int a;', options=({option!r},))")
    assert (editor.phase("a"), editor.phase("b"), os.listdir()) == ("unchecked", "unchecked", [])


def test_cupys_cache_is_warmed_only_for_its_own_sources_without_headers(editor, tmp_path, monkeypatch):
    """This shows what is asked of a GPU's worker, and nothing of what the worker does."""
    warmed, timers = [], []
    monkeypatch.setattr(document, "device", lambda: SimpleNamespace(kind="cuda"))
    monkeypatch.setattr(document, "warm_cupy_cache", lambda *given: warmed.append(given))
    timer = SimpleNamespace(Timer=lambda _, then: SimpleNamespace(start=lambda: timers.append(then)))
    monkeypatch.setattr(document, "threading", timer)
    editor.type(a="cp.RawModule(code='__device__ int superseded;')")
    (tmp_path / "v.h").write_text("")
    editor.type(
        a="cp.RawModule(code='__device__ int a;', options=('-DA',))",
        b="cp.RawModule(code='#include \"v.h\"', options=('-I.',))",
        c="kl.RawModule(code='__device__ int c;')",
        d="cp.RawModule(code='oops')",
    )
    editor.type(a="x = 1\n" + editor.cells["a"].text)
    for expire in timers:
        expire()
    assert warmed == [("__device__ int a;", ("-DA",), ())]
