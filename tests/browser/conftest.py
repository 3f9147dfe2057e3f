import sys
from collections import defaultdict

import pytest

from benchmarks.harness import launch_chromium, serve
from bertlab.engine import hub
from tests.browser.app_driver import AppDriver, open_tab
from tests.checkpoints import BASE, CHINESE, TINY


@pytest.fixture(scope="session")
def server():
    for name in (TINY, BASE, CHINESE):
        hub.resolve_checkpoint(name)
    with serve("--device", "cpu") as running:
        yield running


@pytest.fixture(scope="session")
def instrumented_server():
    command = [sys.executable, "-m", "tests.browser.instrumented_server"]
    with serve("--device", "cpu", command=command) as running:
        yield running


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def tab_pool():
    """Return idle tabs, keyed by context options. A reused tab loads Streamlit in half the time."""
    return defaultdict(list)


@pytest.fixture
def open_app(browser, tab_pool, server):
    """Yield a function that opens a page in a new session. Teardown fails on an error or external request."""
    drivers = []

    def open_app(path="embeddings", server=server, options=None, wait=True, **query):
        options = {"viewport": {"width": 1280, "height": 720}, "locale": "en-US"} | (options or {})
        idle_tabs = tab_pool[str(options)]
        driver = AppDriver(idle_tabs.pop() if idle_tabs else open_tab(browser.new_context(**options)), server)
        drivers.append((driver, idle_tabs))
        return driver.open(path, {"model": TINY} | query, wait)

    yield open_app
    for driver, idle_tabs in drivers:
        driver.tear_down()
        idle_tabs.append(driver.page)
