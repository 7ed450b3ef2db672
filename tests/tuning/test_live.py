import base64
import io
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
from PIL import Image

from kernellab.notebook import live

ROOT = Path(__file__).parents[2]
CELL = """import time
from kernellab.notebook import live
from tests.tuning.samples import *
live.DRAWING_SHARE = float("inf")  # or a busy machine would skip frames
space = {"MODE": [0, 1, 2], "threads": [32, 64]}
result = tune_scale(space, block=lambda threads: time.sleep(0.4) or threads)"""


def test_a_notebook_watches_the_plot_fill_in_and_keeps_the_last_frame():
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *rest):
            updates.append(message["content"].get("data", {}))
            return super().process_message(message, *rest)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    Client(notebook, timeout=200, resources={"metadata": {"path": ROOT}}).execute()
    assert len({data["image/png"] for data in updates if "image/png" in data}) > 3
    assert any("progressbar" in data.get("text/html", "") and "left" in data["text/html"] for data in updates)
    words, plot = (output.data for output in notebook.cells[0].outputs)
    assert all(text in words["text/html"] for text in ("Best: MODE=0", "2 wrong", "2 fault", "CPU device"))
    assert "progressbar" not in words["text/html"]
    assert Image.open(io.BytesIO(base64.b64decode(plot["image/png"]))).width > 1000


def test_a_terminal_gets_a_text_bar_and_loads_nothing_for_drawing():
    code = """import sys
from tests.tuning.samples import *
tune_scale({"MODE": [0, 1]})
assert not {"IPython", "matplotlib", "pandas", "scipy"} & set(sys.modules)"""
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
    assert all(text in run.stderr for text in ("100%", "2/2", "Best: MODE=0", "1 wrong"))


def test_drawing_keeps_to_its_share_of_the_time(monkeypatch):
    class Slow:
        now = drawing = 0.0

        def show(self, _):
            self.now += 0.1
            self.drawing += 0.1

        def monotonic(self):
            return self.now

    monkeypatch.setattr(live, "time", screen := Slow())
    throttle = live.Throttle(screen)
    for _ in range(2000):
        screen.now += 0.01
        throttle(None)
    assert 0.01 < screen.drawing / screen.now < 0.05
