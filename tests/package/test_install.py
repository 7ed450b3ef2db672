"""Installs the lab as users do: into a clean environment outside the checkout, with no Node."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(900)


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("repository")
    git = ("git", f"--git-dir={copy / '.git'}", f"--work-tree={ROOT}")
    run("git", "init", copy)
    run(*git, "add", "--all", cwd=ROOT)
    run(
        *git, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--message=All", cwd=ROOT
    )
    return copy


@pytest.fixture(scope="module")
def inside(tmp_path_factory):
    """Runs a program of a new environment. Its PATH has only git and the shell's tools."""
    home = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", home)
    for tool in ("git", "sh", "rm"):
        (home / "bin" / tool).symlink_to(shutil.which(tool))
    environment = {**os.environ, "PATH": str(home / "bin"), "PYTHONPATH": "", "JUPYTER_PATH": ""}
    yield lambda program, *args: run(home / "bin" / program, *args, env=environment, cwd=home)
    shutil.rmtree(home)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_first_notebook_runs_and_the_extension_is_found(route, repository, inside, tmp_path):
    source = f"git+{repository.as_uri()}"
    if route == "wheel":
        inside("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        (source,) = tmp_path.glob("*.whl")
    inside("pip", "uninstall", "--yes", "kernellab")
    inside("pip", "install", "--no-compile", source)

    assert "FAILED" not in inside("python", "-m", "kernellab", "doctor")
    listing = inside("jupyter", "labextension", "list")
    assert any("kernellab" in line and "enabled" in line and "OK" in line for line in listing.splitlines())
    inside("jupyter", "execute", shutil.copy(ROOT / "notebooks" / "01_first_kernel.ipynb", tmp_path))
