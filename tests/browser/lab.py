"""A real Jupyter server on loopback, and a real Chromium that drives it.

with Server(directory) as server, chromium() as browser:
    notebook = server.open(browser.new_page(), ["%load_ext kernellab", "%%cuda\\n..."])
    notebook.run(0)
    notebook.type(1, "__global__ void k() { x; }")
    notebook.wait_for(1, "failed")
    notebook.page.screenshot(path="error.png")
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

import kernellab

DEADLINE_SECONDS = 90
IPYKERNEL_6 = Path(sys.prefix, "ipykernel6")  # filled by the Makefile
KERNELS = {"python3": {}, "ipykernel6": {"PYTHONPATH": str(IPYKERNEL_6)}}
SETUP = "%load_ext kernellab\nimport kernellab as kl, numpy as np"
OVERRIDES = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}

expect.set_options(timeout=DEADLINE_SECONDS * 1000)


@contextlib.contextmanager
def chromium():
    """The system's browser, in a context of its own."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "The browser tests need chromium on PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        context = browser.new_context(viewport={"width": 1200, "height": 900})
        context.set_default_timeout(DEADLINE_SECONDS * 1000)
        yield context


class Server:
    """Serves `root` as JupyterLab and as Notebook 7, with none of the user's settings."""

    def __init__(self, root, **environment):
        self.root = Path(root)
        self._environment = environment
        self._token = secrets.token_hex(16)

    def __enter__(self):
        self._home = Path(tempfile.mkdtemp(prefix="kernellab-jupyter-"))
        self._furnish()
        places = (
            "JUPYTER_PATH",
            "JUPYTER_CONFIG_DIR",
            "JUPYTER_DATA_DIR",
            "JUPYTER_RUNTIME_DIR",
            "IPYTHONDIR",
        )
        options = [
            "--ip=127.0.0.1",
            "--port=0",
            "--no-browser",
            "--allow-root",
            f"--ServerApp.root_dir={self.root}",
            "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            "--LabApp.news_url=",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LabApp.expose_app_in_browser=True",
            "--JupyterNotebookApp.expose_app_in_browser=True",
        ]
        own = dict.fromkeys(places, str(self._home)) | {"JUPYTER_TOKEN": self._token}
        self.log = self._home / "server.log"
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                env=os.environ | own | self._environment,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = self._wait_until_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self._token}"}
        request = urllib.request.Request(f"{self.url}api/{path}", headers=headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def end_sessions(self):
        while sessions := self.api("sessions"):  # ending one ends all that share its kernel
            self.api(f"sessions/{sessions[0]['id']}", "DELETE")

    def write(self, cells, kernel="python3"):
        """A new notebook of code cells. Returns its name."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": kernel, "display_name": kernel, "language": "python"}
        notebook.metadata.language_info = {"name": "python", "codemirror_mode": {"name": "ipython"}}
        name = f"notebook-{secrets.token_hex(3)}.ipynb"
        nbformat.write(notebook, self.root / name)
        return name

    def open(self, page, notebook, *, app="lab", kernel="python3"):
        """Load `app` ("lab" or "notebook") on a notebook: a path under `root`, or a list of code cells."""
        name = notebook if isinstance(notebook, str) else self.write(notebook, kernel)
        place = f"lab/workspaces/{secrets.token_hex(3)}/tree" if app == "lab" else "notebooks"
        page.goto(f"{self.url}{place}/{name}?token={self._token}")
        return Notebook(page, name).ready()

    def _furnish(self):
        # The checkout's own bundle, ahead of the copy that was made at install time.
        (self._home / "labextensions").mkdir()
        bundle = Path(kernellab.__file__).with_name("labextension")
        (self._home / "labextensions" / "kernellab").symlink_to(bundle)
        files = {"labconfig/default_setting_overrides.json": OVERRIDES}
        for name, environment in KERNELS.items():
            argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            spec = {"argv": argv, "display_name": "Python 3", "language": "python", "env": environment}
            files[f"kernels/{name}/kernel.json"] = spec
        for name, content in files.items():
            (self._home / name).parent.mkdir(parents=True)
            (self._home / name).write_text(json.dumps(content))

    def _wait_until_up(self):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline and self._process.poll() is None:
            with contextlib.suppress(StopIteration, ValueError, OSError):
                self.url = json.loads(next(self._home.glob("jpserver-*.json")).read_text())["url"]
                self.api("status")
                return self.url
            time.sleep(0.1)
        raise RuntimeError(f"Jupyter did not start:\n{self.log.read_text()}")


class Notebook:
    """One open notebook. Cells go by their index, Markdown cells included."""

    _PANEL = """[...(window.jupyterapp?.shell.widgets('main') ?? [])].find(w => w.context?.path === name)"""

    def __init__(self, page, name):
        self.page, self.name = page, name

    def script(self, body, argument=None):
        """Run JavaScript that may use `app`, `panel`, `cells` (the widgets), `kernel` and `argument`."""
        return self.page.evaluate(
            f"""async ([name, argument]) => {{
                const app = window.jupyterapp, panel = {self._PANEL};
                const cells = panel.content.widgets, kernel = panel.sessionContext.session?.kernel;
                {body}
            }}""",
            [self.name, argument],
        )

    def ready(self):
        """Wait until the notebook shows and its kernel is connected."""
        connected = f"{self._PANEL}?.sessionContext.session?.kernel?.connectionStatus === 'connected'"
        self.page.wait_for_function(f"name => {connected}", arg=self.name)
        self._id = self.script("await app.restored; await panel.revealed; return panel.id;")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        return self

    def open_beside(self, name):
        """Another notebook, in the same JupyterLab page."""
        self.command("docmanager:open", path=name)
        return Notebook(self.page, name).ready()

    def reload(self):
        self.command("docmanager:save")
        self.page.reload()
        return self.ready()

    def command(self, name, **arguments):
        self.script(
            "app.shell.activateById(panel.id); await app.commands.execute(...argument);", [name, arguments]
        )

    def theme(self, name):
        """Switch to "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def focus(self, index):
        """Scroll to a cell, and put the cursor at its end."""
        self.script(
            """app.shell.activateById(panel.id);
            panel.content.activeCellIndex = argument;
            await panel.content.scrollToItem(argument);
            await cells[argument].ready;
            panel.content.mode = 'edit';
            const view = cells[argument].editor.editor;
            view.dispatch({selection: {anchor: view.state.doc.length}});
            view.focus();""",
            index,
        )

    def text(self, index):
        return self.script("return cells[argument].model.sharedModel.getSource();", index)

    def set(self, index, text):
        """Replace a cell's text in one edit, as pasting does."""
        self.script("cells[argument[0]].model.sharedModel.setSource(argument[1]);", [index, text])

    def type(self, index, text, over="", after=""):
        """Press keys at the end of a cell, or in place of `over`, or just behind `after`."""
        self.focus(index)
        if over or after:
            self.script(
                """const [index, after, over] = argument, view = cells[index].editor.editor;
                const anchor = view.state.doc.toString().indexOf(after + over) + after.length;
                view.dispatch({selection: {anchor, head: anchor + over.length}});""",
                [index, after, over],
            )
        self.page.keyboard.type(text)

    def run(self, index, *, wait=True):
        """Run a cell. Returns the text of its output."""
        self.script(
            """app.shell.activateById(panel.id);
            panel.content.deselectAll();
            panel.content.activeCellIndex = argument[0];
            const done = app.commands.execute('notebook:run-cell');
            if (argument[1]) await done;""",
            [index, wait],
        )
        return self.output(index)

    def run_until(self, index, file, work="time.sleep(0.05)"):
        """Have a cell keep the kernel busy until `file` exists."""
        self.set(index, f"import os, time\nprint('waiting')\nwhile not os.path.exists({str(file)!r}): {work}")
        self.run(index, wait=False)
        expect(self.cell(index).locator(".jp-OutputArea")).to_contain_text("waiting")

    def wait_until_idle(self):
        self.page.wait_for_function(
            f"name => {self._PANEL}.sessionContext.session.kernel.status === 'idle'", arg=self.name
        )

    def watch_statuses(self):
        self.script(
            """const seen = (window.statuses = []);
            kernel.iopubMessage.connect((_, { header, content }) => {
                if (header.msg_type === 'status') seen.push(content.execution_state);
            });"""
        )

    def statuses(self):
        """Each "busy" and "idle" that the kernel has sent since `watch_statuses`."""
        return self.page.evaluate("window.statuses")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def output(self, index):
        outputs = self.script("return cells[argument].model.outputs.toJSON();", index)
        parts = (o.get("text") or o.get("evalue") or o.get("data", {}).get("text/plain", "") for o in outputs)
        return "".join("".join(part) for part in parts)

    def cell(self, index):
        return self.page.locator(f'[id="{self._id}"] .jp-Cell[data-windowed-list-index="{index}"]')

    def summary(self, index):
        return self.cell(index).locator(".kl-summary")

    def wait_for(self, index, phase):
        """Wait until the line under a cell is in `phase`, for the text as it stands. Returns that line."""
        line = self.cell(index).locator(f'.kl-summary[data-phase="{phase}"][data-stale="false"]')
        try:
            line.wait_for(state="attached")
        except Exception as error:
            raise AssertionError(f"Not {phase}: {self.summary(index).all_text_contents()}") from error
        return line.text_content()

    def underlined(self, index, severity="error"):
        return self.cell(index).locator(f".cm-lintRange-{severity}").all_text_contents()
