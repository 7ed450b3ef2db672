import pytest

from tests.browser.lab import KERNELS, Server, chromium


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("notebooks")) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture(scope="module", params=KERNELS)
def kernel(request):
    return request.param


@pytest.fixture
def open_notebook(server, browser):
    """Opens a new notebook in a page of its own, and ends both after the test."""
    page = browser.new_page()
    yield lambda cells, **where: server.open(page, cells, **where)
    page.close()
    server.end_sessions()
