import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """IPython as in a terminal, with the extension loaded."""
    monkeypatch.chdir(tmp_path)
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    shell.run_cell("%load_ext kernellab\nimport kernellab as kl, numpy as np").raise_error()
    yield shell
    shell.run_cell("%unload_ext kernellab")
    shell.cleanup()
    InteractiveShell.clear_instance()
