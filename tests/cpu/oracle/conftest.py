import pytest


@pytest.fixture
def device(device):
    if int(device.arch.removeprefix("sm_")) < 80:
        pytest.skip("these cases use instructions of sm_80")
    return device
