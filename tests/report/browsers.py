"""Fixtures that drive a real browser."""

import os
import shutil

import pytest

# Elements whose text is cut off, or has a word on two lines though it would fit on one.
BROKEN_TEXT = """() => {
  const root = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  const faults = root.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    const parent = node.parentElement;
    if (!node.data.trim()) continue;
    if (!parent.checkVisibility() || parent.closest("svg, select, .unseen")) continue;
    let block = parent;
    const isInline = () => /^(inline|contents)$/.test(getComputedStyle(block).display);
    while (isInline()) block = block.parentElement;
    if (block.scrollWidth > block.clientWidth + 1) faults.push(`cut: ${node.data}`);
    for (const word of node.data.matchAll(/[\\p{L}]{2,14}/gu)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const whole = node.data.split(/\\s/).filter((part) => part.includes(word[0]));
      const fits = whole.every((part) => part.length < 18);
      if (range.getClientRects().length > 1 && fits) faults.push(`broken: ${word[0]}`);
    }
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    installed = shutil.which("chromium") or shutil.which("google-chrome")
    if not (path := os.environ.get("DETEXPLAIN_CHROMIUM") or installed):
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("no Chromium: set DETEXPLAIN_CHROMIUM")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a folder's report, or an address. Any console error or other request fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    problems, allowed = [], ["file:", "blob:", "data:"]

    def go(place):
        page = context.new_page()
        page.on(
            "console", lambda message: "status of" in message.text or problems.append(message.text)
        )
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda r: r.url.startswith(tuple(allowed)) or problems.append(r.url))
        if isinstance(place, str):
            allowed.append(place.partition("?")[0])
        page.goto(place if isinstance(place, str) else (place / "report.html").as_uri())
        return page

    yield go
    context.close()
    assert not problems, problems


def open_tab(page, name):
    page.locator("#tabs").get_by_text(name, exact=True).click()
    page.locator(f".tab[data-tab={name}]").wait_for()
    return page
