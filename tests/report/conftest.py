import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def visit():
    """Open an address in a window of 640 px. The page has to fit, and to ask no other server."""
    if not shutil.which("chromium"):
        pytest.skip("it needs Chromium")

    @contextmanager
    def opened(address):
        asked, errors = [], []
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 640, "height": 1400})
            page.on("request", lambda request: asked.append(request.url))
            page.on("pageerror", errors.append)
            page.goto(address)
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") <= 640
        assert not errors
        assert all(url.startswith((address, "data:")) for url in asked)

    return opened
