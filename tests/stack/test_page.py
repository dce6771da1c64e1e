"""The landing page in a real browser."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.kit import subagents
from tests.kit.pi import PROGRAMS
from tests.kit.sessions import now

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = str(PROGRAMS / "bin/chromium")
    for flag in (*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        options, webdriver.ChromeService(str(PROGRAMS / "bin/chromedriver"))
    ) as driver:
        yield driver


def show(browser, url, width, scheme):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get(url)


def test_the_page_shows_the_reports_figures_in_any_window_and_loads_nothing(home, browser):
    session = home.session(at=now() - 5000, cwd=f"/work/{MARKUP}")
    session.run(100, 12.0, model="long" * 50)
    subagents.nicobailon(session, 10, 0.5)
    url, backgrounds = f"http://127.0.0.1:{home.serve().port}/", set()

    for width, scheme in ((1200, "light"), (1200, "dark"), (360, "light")):
        show(browser, url, width, scheme)
        assert browser.find_element(By.CSS_SELECTOR, "#hour .figure").text == "≥$12.50"
        assert "$12.50" in browser.find_element(By.ID, "live").text
        assert "Latest session: ≥$12.50 block" in browser.find_element(By.ID, "budgets").text
        assert len(browser.find_elements(By.CSS_SELECTOR, ".chart > div")) == 30
        assert MARKUP in browser.find_element(By.ID, "live").get_attribute("textContent")
        assert browser.find_elements(By.CSS_SELECTOR, "img, script") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        backgrounds.add(
            browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color")
        )
    assert len(backgrounds) == 2
