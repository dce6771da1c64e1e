"""The page in a real browser."""

import csv

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from otel_pi import clock
from otel_pi.text import dollars
from tests.kit import subagents
from tests.kit.browser import chromium
from tests.kit.chats import Chat
from tests.kit.home import eventually
from tests.kit.sessions import iso, now

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser(tmp_path):
    with chromium(tmp_path) as driver:
        yield driver


def show(browser, url, width, scheme):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get(url)


def text(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector).text


def follow(browser, act):
    before = browser.current_url
    act()
    eventually(lambda: browser.current_url != before)
    eventually(lambda: browser.execute_script("return document.readyState") == "complete")


def click(browser, selector, words=""):
    """The first match that has these words."""
    found = browser.find_elements(By.CSS_SELECTOR, selector)
    element = next(one for one in found if words in one.accessible_name + one.text)
    follow(browser, element.click)


def press(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()


@pytest.fixture
def doubled(home):
    """Two like weeks, but for one request of three days ago. Gives that one's session."""
    noon = now() // clock.DAY * clock.DAY + 12 * clock.HOUR
    for days in range(1, 16):
        for project in ("shop", "blog"):
            chat = Chat(home.session(at=noon - days * clock.DAY, cwd=f"/work/{project}"), 40_000)
            chat.run()
    session = home.session(at=noon - 3 * clock.DAY, cwd="/work/shop")
    session.entry("session_info", name="Import the catalogue")
    chat = Chat(session)
    chat.run()
    chat.prompt()
    chat.use("read", 350_000)
    chat.reply(output=1)
    chat.prompt(after=20 * clock.MINUTE)
    chat.use("bash", 2000, misses=True)
    chat.reply()
    chat.run()
    return session


def test_clicks_lead_from_a_doubled_week_to_its_call_by_the_commands_figures(
    home, doubled, browser, tmp_path
):
    def shows_total(*flags):
        return text(browser, "#total .value") == dollars(home.totals(*flags)["cost_usd"])

    show(browser, f"http://127.0.0.1:{home.serve().port}/", 1200, "light")
    assert shows_total("--since", "30d")
    click(browser, ".choices a", "7 days")
    why = home.json("why", "--since", "7d")
    change = why["change"]
    assert why["cost_usd"] > 2 * change["previous_usd"]
    assert shows_total("--since", "7d")
    assert f"+{dollars(change['change_usd'])} on the {dollars(change['previous_usd'])}" in text(
        browser, "#change"
    )
    assert why["advice"][0]["title"] in text(browser, "#advice")

    click(browser, "#change .name a", change["projects"][0]["name"])
    assert shows_total("--since", "7d", "--project", "shop")
    days = home.rows("day", "--since", "7d", "--project", "shop")
    day = max(days, key=lambda day: days[day]["cost_usd"])
    click(browser, "#trend .columns a", dollars(days[day]["cost_usd"]))
    that_day = "--since", day, "--until", day, "--project", "shop"
    assert shows_total(*that_day)

    click(browser, "#causes a", "Cache misses")
    missed = dollars(home.json("why", *that_day)["cache_misses"]["cost_usd"])
    assert text(browser, "#misses .value") == missed
    assert missed in text(browser, "#sessions tbody tr")
    click(browser, "#sessions a", "Import the catalogue")
    report = home.json("session", doubled.id)
    assert text(browser, "#total .value") == dollars(report["totals"]["cost_usd"])

    click(browser, "#by-request .columns a:has(.miss)")
    run = report["runs"][2]
    call = run["waterfall"][0]
    assert text(browser, "h1") == "Run 3 of 4"
    assert text(browser, "#total .value") == dollars(run["cost_usd"])
    assert text(browser, "#call .amount") == dollars(call["cost_usd"])
    assert f"missed the cache after a pause, for {missed} more" in text(browser, "#call")

    browser.find_element(By.LINK_TEXT, "CSV").click()
    saved = tmp_path / "otel-pi-run.csv"
    eventually(lambda: saved.exists() and saved.stat().st_size)
    assert (
        float(next(csv.DictReader(saved.read_text().splitlines()))["cost_usd"]) == call["cost_usd"]
    )
    for _ in range(3):
        follow(browser, browser.back)
    assert shows_total(*that_day)


def test_the_keyboard_alone_filters_and_narrows(home, doubled, browser):
    def tab_to(selector):
        for _ in range(40):
            press(browser, Keys.TAB)
            if browser.execute_script(
                "return document.activeElement.matches(arguments[0])", selector
            ):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    show(browser, f"http://127.0.0.1:{home.serve().port}/?since=7d", 1200, "light")
    tab_to("summary")
    press(browser, Keys.ENTER)
    tab_to("[name=project]")
    follow(browser, lambda: press(browser, "sh*", Keys.ENTER))
    tab_to(".columns a")
    follow(browser, lambda: press(browser, Keys.END, Keys.LEFT, Keys.LEFT, Keys.ENTER))
    day = iso(doubled.at)[:10]
    cost = home.totals("--since", day, "--until", day, "--project", "shop")["cost_usd"]
    assert (text(browser, "h1"), text(browser, "#total .value")) == (day, dollars(cost))


def test_now_stays_fresh_and_keeps_the_readers_place(home, browser):
    sessions = [home.session(at=now() - 60_000 + n) for n in range(20)]
    for session in sessions:
        session.run(cost=1)
    sidecar = home.serve()
    show(browser, f"http://127.0.0.1:{sidecar.port}/now", 1200, "light")
    link = browser.find_element(By.CSS_SELECTOR, f"#live a[href$='{sessions[0].id}']")
    browser.execute_script("arguments[0].focus(); arguments[0].scrollIntoView()", link)
    place = "return Math.round(arguments[0].getBoundingClientRect().top)"
    browser.execute_script("scrollBy(0, -200)")
    before = browser.execute_script(place, link)

    home.session(at=now() - 1000).run(cost=2)
    for _ in range(5):
        sessions[0].use("bash")
    eventually(
        lambda: "$22.00" in text(browser, "#hour") and "Tool loop" in text(browser, "#notices")
    )
    assert "Tool loop" in text(browser, "#live")
    assert text(browser, "#status") == "1 alert"
    assert browser.switch_to.active_element == link
    assert abs(browser.execute_script(place, link) - before) <= 2

    sidecar.stop()
    eventually(browser.find_element(By.ID, "stale").is_displayed)
    sidecar.start()
    eventually(lambda: not browser.find_element(By.ID, "stale").is_displayed())


def test_every_view_fits_any_window_keeps_names_as_text_and_loads_nothing(home, browser):
    session = home.session(at=now() - 5000, cwd=f"/work/{MARKUP}")
    session.entry("session_info", name=MARKUP * 5)
    session.run(100, 12.0, model="long" * 50)
    subagents.nicobailon(session, 10, 0.5)
    origin, backgrounds = f"http://127.0.0.1:{home.serve().port}", set()
    own = f"/sessions/{session.id}"

    for width, scheme in ((1200, "light"), (1200, "dark"), (375, "light")):
        for path in ("/?model=long*", "/now", own, f"{own}/runs/1", "/sessions/unknown"):
            show(browser, origin + path, width, scheme)
            assert MARKUP in browser.find_element(By.ID, "main").get_attribute("textContent")
            assert browser.find_elements(By.TAG_NAME, "img") == []
            loaded = browser.execute_script("return performance.getEntriesByType('resource')")
            assert {one["name"] for one in loaded} <= {f"{origin}/page.js", origin + path}
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        body = browser.find_element(By.TAG_NAME, "body")
        backgrounds.add(body.value_of_css_property("background-color"))
    assert len(backgrounds) == 2
    assert [line for line in browser.get_log("browser") if "404" not in line["message"]] == []
