"""Checking through restarts and reloads, in several notebooks, in a long one, and in Notebook 7."""

import uuid

from playwright.sync_api import expect

from tests.browser.lab import SETUP

GOOD = "%%cuda\n__global__ void k(int* y) { *y = 1; }"
BAD = GOOD.replace("= 1", "= oops")


def test_restart_crash_and_reload(open_notebook, kernel, tmp_path):
    notebook = open_notebook([SETUP, BAD, ""], kernel=kernel)
    assert "%load_ext kernellab" in notebook.wait_for(1, "unchecked")
    notebook.run(0)
    notebook.wait_for(1, "failed")

    notebook.script("await panel.sessionContext.restartKernel();")
    assert "%load_ext kernellab" in notebook.wait_for(1, "unchecked")
    assert notebook.underlined(1) == []
    notebook.run(0)
    notebook.wait_for(1, "failed")

    notebook.set(2, "import os; os._exit(1)")
    notebook.run(2, wait=False)
    notebook.wait_for(1, "unchecked")
    notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    notebook.wait_until_idle()
    notebook.run(0)
    notebook.wait_for(1, "failed")

    notebook.run_until(2, tmp_path / "go")
    notebook.reload()
    notebook.wait_for(1, "failed")
    notebook.type(1, "2", over="oops")
    notebook.wait_for(1, "ready")
    (tmp_path / "go").touch()

    notebook.set(2, "%unload_ext kernellab")
    notebook.run(2)
    notebook.wait_for(1, "unchecked")


def test_notebooks_with_kernels_of_their_own_and_a_shared_one(open_notebook, server, kernel):
    first = open_notebook([SETUP, BAD], kernel=kernel)
    first.run(0)
    first.wait_for(1, "failed")
    second = first.open_beside(server.write([SETUP, GOOD], kernel))
    second.wait_for(1, "unchecked")
    expect(first.page.locator(".kl-indicator")).to_be_empty()
    second.run(0)
    second.wait_for(1, "ready")

    second.script(
        "await panel.sessionContext.changeKernel({id: argument});", first.script("return kernel.id;")
    )
    second.type(1, "other", over="1")
    assert "other" in second.wait_for(1, "failed")
    first.type(1, "3", over="oops")
    first.wait_for(1, "ready")
    assert second.underlined(1) == ["other"]


def test_two_hundred_cells_are_compiled_before_run_all(open_notebook, kernel):
    cuda = [f"%%cuda\n__global__ void k{n}(int* y) {{ *y = {n}; }} // {uuid.uuid4()}" for n in range(50)]
    cells = [cell for n, code in enumerate(cuda) for cell in (code, f"a = {n}", "b = a", "del b")]
    tally = "print({globals()[f'k{n}'].module.build.origin for n in range(50)})"
    notebook = open_notebook([SETUP, *cells, tally, BAD], kernel=kernel)
    notebook.run(0)
    notebook.focus(202)
    notebook.wait_for(202, "failed")
    notebook.type(202, "2", over="oops")
    notebook.wait_for(202, "ready")
    expect(notebook.page.locator(".kl-indicator")).to_contain_text("nothing compiling")
    notebook.focus(101)
    assert notebook.wait_for(101, "ready").startswith("k25")
    notebook.run_all()
    assert notebook.output(201) == "{'memory'}\n"


def test_notebook_7(open_notebook, kernel, tmp_path):
    string = "cp.RawKernel('__global__ void k() { nothing; }', 'k')"
    notebook = open_notebook([SETUP, GOOD, string, ""], app="notebook", kernel=kernel)
    notebook.run(0)
    notebook.wait_for(2, "failed")
    assert notebook.underlined(2) == ["nothing"]
    expect(notebook.page.locator(".kl-indicator")).to_contain_text("CPU device")
    notebook.run_until(3, tmp_path / "go")
    notebook.type(1, "oops", over="1")
    notebook.wait_for(1, "failed")
    assert notebook.underlined(1) == ["oops"]
    (tmp_path / "go").touch()


def test_kernel_without_the_control_hook_is_answered_between_cells(open_notebook):
    # As a release of ipykernel would look that had renamed the private method.
    hide = """from ipykernel.kernelbase import Kernel
method = Kernel._publish_status
del Kernel._publish_status
%load_ext kernellab
Kernel._publish_status = method"""
    notebook = open_notebook([hide, BAD, "print('kernellab' in get_ipython().kernel.control_handlers)"])
    notebook.run(0)
    notebook.wait_for(1, "failed")
    assert notebook.run(2) == "False\n"
