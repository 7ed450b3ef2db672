import os
import subprocess
import sys

import pytest

import kernellab as kl
from kernellab import doctor
from tests.processes import output_of

HEAVY = "{'IPython', 'cupy', 'torch', 'pandas', 'matplotlib', 'llvmlite', 'scipy'}"


def test_importing_loads_nothing_heavy_and_touches_no_driver():
    script = f"""
        import sys, kernellab
        print(sys.modules.keys() & {HEAVY}, "libcuda" in open("/proc/self/maps").read())
    """
    assert output_of(script) == "set() False\n"


def test_nor_does_a_launch_load_anything_heavy():
    script = f"""
        import sys, kernellab as kl
        kl.RawKernel("__global__ void k(int n) {{}}", "k")(1, 1, (1,))
        print(sys.modules.keys() & {HEAVY})
    """
    assert output_of(script) == "set()\n"


@pytest.mark.parametrize("name", kl.__all__)
def test_every_public_name_has_an_example(name):
    assert ">>>" in getattr(kl, name).__doc__


def run_doctor(**environment):
    command = [sys.executable, "-m", "kernellab", "doctor"]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})


def test_the_doctor_reports_each_part_and_runs_a_kernel():
    report = run_doctor()
    assert report.returncode == 0, report.stdout
    checked = [line.split()[1] for line in report.stdout.splitlines()[1:]]
    assert checked == ["driver", "NVRTC", "CuPy", "device", "extension", "cache", "kernel"]


def test_the_doctor_gives_remedies(tmp_path):
    (tmp_path / "file").touch()
    report = run_doctor(KERNELLAB_CACHE_DIR=str(tmp_path / "file" / "cache"), KERNELLAB_DEVICE="cuda:99")
    assert report.returncode == 1
    assert "Set KERNELLAB_CACHE_DIR" in report.stdout
    assert "KERNELLAB_DEVICE=cpu" in report.stdout


def test_on_macos_the_doctor_points_to_a_container(monkeypatch, capsys):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    assert not doctor.examine()
    assert "Linux container" in capsys.readouterr().out
