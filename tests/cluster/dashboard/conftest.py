import contextlib
import warnings

import pytest
from playwright.sync_api import expect

from tests.cluster.dashboard.browser import CHROMIUM, chromium
from tests.cluster.dashboard.stored import serving

PATIENCE = 120_000  # milliseconds; a first move may wait for a compiler


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        warnings.warn("The browser tests are skipped: there is no chromium on PATH.", stacklevel=1)
        pytest.skip("no chromium on PATH")
    expect.set_options(timeout=PATIENCE)
    with chromium() as started:
        yield started


@pytest.fixture
def open_tab(browser, tmp_path):
    """Opens a tab on a new dashboard. It must log no error and ask nothing of any other server."""
    problems = []
    with contextlib.ExitStack() as stack:

        def opened(storage=tmp_path, access=None, **options):
            url = stack.enter_context(serving(storage, access))
            page = stack.enter_context(browser.new_context(base_url=url, **options)).new_page()
            page.set_default_timeout(PATIENCE)
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on("request", lambda request: url in request.url or problems.append(request.url))
            page.problems = problems
            return page

        yield opened
    assert problems == []


@pytest.fixture
def page(open_tab):
    return open_tab()
