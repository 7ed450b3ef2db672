import os
import shutil
import tempfile

import pytest

# Set before the lab is imported, and inherited by workers and notebooks: no test sees the user's files.
# Parallel test processes inherit the same directory, and so share one compile cache.
OWNS_HOME = "KERNELLAB_TEST_HOME" not in os.environ
HOME = os.environ["KERNELLAB_TEST_HOME"] = os.environ.get("KERNELLAB_TEST_HOME") or tempfile.mkdtemp()
os.environ["KERNELLAB_CACHE_DIR"] = os.path.join(HOME, "cache")
os.environ["KERNELLAB_DATA_DIR"] = os.path.join(HOME, "data")
os.environ["KERNELLAB_DEVICE"] = "cpu"


def pytest_unconfigure():
    if OWNS_HOME:
        shutil.rmtree(HOME, ignore_errors=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        from kernellab.devices.discovery import gpu_count

        if not gpu_count():
            pytest.skip("needs a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if os.environ.get("CI") and report.skipped and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Under CI only GPU tests may skip: {report.longrepr}"
    return report


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test on the CPU device, and again on the GPU where there is one."""
    import kernellab as kl

    yield kl.use(request.param)
    kl.use("cpu")
