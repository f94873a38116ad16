import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = (
        os.environ.get("DETEXPLAIN_CHROMIUM")
        or shutil.which("chromium")
        or shutil.which("google-chrome")
    )
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Chromium: set DETEXPLAIN_CHROMIUM"
        )
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a folder's report. Any console error or request then fails the test."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "blob:")) or problems.append(request.url),
    )

    def go(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield go
    page.close()
    assert problems == []
