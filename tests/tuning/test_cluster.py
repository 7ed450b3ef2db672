import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import kernellab as kl
from kernellab.tuning.cluster import check_address

ROOT = Path(__file__).parents[2]


def isolation():
    """A command that runs another with no network but loopback: a Ray head calls cloud metadata addresses."""
    for flags in (["--net"], ["--net", "--map-root-user"]):
        command = ["unshare", *flags]
        if shutil.which("unshare") and not subprocess.run([*command, "true"], capture_output=True).returncode:
            return command
    return pytest.skip("cannot make a network namespace")


@pytest.mark.timeout(600)
def test_a_ray_cluster_gives_the_same_rows_though_an_actor_and_a_node_are_lost(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}\n")
    environment = {
        **os.environ,
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONPATH": str(ROOT),
    }
    environment.pop("RAY_ADDRESS", None)
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths have a length limit
        command = [*isolation(), sys.executable, "-m", "tests.tuning.on_cluster"]
        run = subprocess.run(
            command, env={**environment, "RAY_TMPDIR": short}, capture_output=True, text=True
        )
    assert run.returncode == 0, run.stderr[-4000:]
    facts = json.loads(run.stdout.splitlines()[-1])
    assert "Cannot reach a Ray cluster at 127.0.0.1" in facts.pop("unreachable")
    assert facts == {
        "actor killed": True,
        "interrupted": ["ok"],
        "disconnected": True,
        "resumed": 48,
        "node lost": True,
        "checked": {"MODE": 1},
    }


@pytest.mark.parametrize("address", ["local", "", True, "localhost", "auto"])
def test_an_address_that_could_start_a_cluster_is_refused(address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(kl.ArgumentError, match="running Ray cluster"):
        check_address(address)
