"""The main path of both pages in Firefox, which Playwright can drive only in its own build."""

import shutil

import pytest

import detexplain as dx
from detexplain.live.server import serve
from tests.report.browsers import BROKEN_TEXT
from tests.studies.diagnose import blobs

webdriver = pytest.importorskip("selenium.webdriver")
KEYS = webdriver.Keys


@pytest.fixture
def firefox():
    driver, binary = (
        shutil.which("geckodriver"),
        shutil.which("firefox") or shutil.which("firefox-esr"),
    )
    if not (driver and binary):
        pytest.skip("Firefox and geckodriver are not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1280, 900)
        browser.implicitly_wait(20)
        yield browser


def test_a_report_and_its_live_page(firefox, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def holding(text):
        return firefox.find_element("xpath", f"//dialog[@open]//*[contains(text(), '{text}')]")

    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(12))
    run = dx.diagnose(blobs.detector(least=20), **inputs, explain=1, trials="none")
    firefox.get((run.path / "report.html").as_uri())
    count = find(".strip a.boxes").text.removeprefix("See all ")
    assert firefox.execute_script(f"return ({BROKEN_TEXT})()") == []
    find(".strip a.boxes").click()
    find("#tiles button").send_keys(KEYS.ENTER)
    assert find("#count").get_attribute("textContent") == f"{count} boxes."
    width, address = find("#stage .box").size["width"], firefox.current_url
    webdriver.ActionChains(firefox).send_keys("+").perform()
    assert find("#stage .box").size["width"] == pytest.approx(1.3 * width, abs=2)
    webdriver.ActionChains(firefox).send_keys(KEYS.RIGHT).perform()
    assert firefox.current_url != address
    assert firefox.execute_script(f"return ({BROKEN_TEXT})()") == []

    with serve(run.path, blobs.detector(least=20)) as live:
        firefox.get(f"{live}#tab=Images")
        find("#image-tiles button").click()
        find("#scores td")
        firefox.execute_script("brush.value = 0.3")
        find("[data-tool=paint]").click()
        moves = webdriver.ActionChains(firefox).move_to_element(find("#easel .box.other"))
        moves.move_by_offset(-60, 0).click_and_hold().move_by_offset(120, 0).release().perform()
        find("#confirm").click()
        assert "in 8 of 8" in holding("Confirmed").text
        find("#explain").click()
        assert holding("Its box is enough").is_displayed()
        assert find("#trouble").get_attribute("textContent") == ""
