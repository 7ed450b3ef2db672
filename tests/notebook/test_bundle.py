"""The front end is committed already built."""

import json
import runpy
from pathlib import Path

import kernellab

FRONTEND = Path(__file__).parents[2] / "frontend"
BUNDLE = Path(kernellab.__file__).with_name("labextension")


def test_bundle_was_built_from_this_source():
    source_hash = runpy.run_path(FRONTEND / "stamp.py")["source_hash"]
    built_from = (BUNDLE / "source.sha256").read_text().strip()
    assert built_from == source_hash(), "Run `npm ci && npm run build` in frontend/, and commit the result."


def test_bundle_holds_its_entry_point():
    build = json.loads((BUNDLE / "package.json").read_text())["jupyterlab"]["_build"]
    assert (BUNDLE / build["load"]).is_file()


def test_lock_file_records_no_download_address():
    packages = json.loads((FRONTEND / "package-lock.json").read_text())["packages"]
    assert not [name for name, package in packages.items() if "resolved" in package]
