"""A real kernel with no front end, as under nbmake."""

import nbformat
from nbclient import NotebookClient


def test_notebook_runs_with_static_output_and_nothing_stray(tmp_path):
    cells = [
        "%load_ext kernellab\nimport kernellab as kl",
        '%%cuda\n#warning "<script>alert(1)</script>"\n__global__ void k(int n) {}',
        "kl.status()",
        "%reload_ext kernellab",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    loaded, (compiled,), (status,), reloaded = (cell.outputs for cell in notebook.cells)
    assert loaded == reloaded == []
    assert set(compiled.data) == {"text/plain", "text/html"}
    assert "&lt;script&gt;" in compiled.data["text/html"]
    assert "<script>" not in compiled.data["text/html"]
    assert "application/vnd.jupyter.widget-view+json" in status.data
    assert status.data["text/plain"].startswith("CPU device")
